// The genesis of a Parlia chain with one validator, and with every fork of the pinned client active from block 0.
import { readFile } from 'node:fs/promises';
import { address, quantity, word } from './hex.mjs';
import { compileSolidity } from './solidity.mjs';

/** System transactions write its storage and balance in each block that earned fees. */
export const VALIDATOR_SET = address(0x1000);
/** Gets a share of those fees. */
export const SYSTEM_REWARD = address(0x1002);
const STAKE_HUB = address(0x2002);
/** EIP-2935's contract, which a system call writes in every block. */
export const BLOCK_HISTORY = '0x0000f90827f1c53a10cb7a02335b175320002935';
const BLOCK_HISTORY_CODE =
  '0x3373fffffffffffffffffffffffffffffffffffffffe14604657602036036042575f35600143038111604257611fff81430311604257611fff9006545f5260205ff35b5f5ffd5b5f35611fff60014303065500';

const FORKS = {
  Block: `homestead eip150 eip155 eip158 byzantium constantinople petersburg istanbul muirGlacier ramanujan niels
    mirrorSync bruno euler nano moran gibbs planck luban plato berlin london hertz hertzfix`,
  Time: 'shanghai kepler feynman feynmanFix cancun haber haberFix bohr pascal prague lorentz maxwell fermi osaka mendel pasteur',
};
const BLOBS = { target: 3, max: 6, baseFeeUpdateFraction: 3_338_477 };

/** Compiles a file beside this one, with these lines appended. The function that it gives makes a contract's account. */
export async function compileWith(file, constants) {
  const content = `${await readFile(new URL(file, import.meta.url), 'utf8')}
    ${constants}`;
  const output = compileSolidity('system', content, ['evm.deployedBytecode.object']);
  return (name) => ({ code: `0x${output.contracts.system[name].evm.deployedBytecode.object}` });
}

/** How an epoch's header lists `{ address, voteKey }` validators, as hex digits. */
export const entriesOf = (validators) =>
  validators.map(({ address, voteKey }) => address.slice(2) + voteKey.slice(2)).sort();

/** The part of an epoch's extraData between the vanity bytes and the votes, as hex digits. */
export const epochPart = (validators, turnLength) =>
  [word(validators.length).slice(-2), ...entriesOf(validators), word(turnLength).slice(-2)].join('');

export const extraDataOf = (digits) => `0x${'00'.repeat(32)}${digits}${'00'.repeat(65)}`;

async function systemContracts(validator, voteKey) {
  const deployed = await compileWith(
    'BscSystem.sol',
    `bytes constant VALIDATOR = hex"${validator.slice(2)}";
    bytes constant VOTE_KEY = hex"${voteKey.slice(2)}";`,
  );
  return {
    [VALIDATOR_SET]: deployed('ValidatorSet'),
    [STAKE_HUB]: deployed('StakeHub'),
    // The client installs it only where Prague begins after the genesis.
    [BLOCK_HISTORY]: { code: BLOCK_HISTORY_CODE, nonce: 1 },
  };
}

const allocated = ({ balance = 0, nonce = 0, code, storage = [] }) => ({
  balance: quantity(balance),
  nonce: quantity(nonce),
  code,
  storage: Object.fromEntries([...storage].map(([slot, value]) => [word(slot), word(value)])),
});

export async function bscGenesis({ chainId, validator, voteKey, alloc, config, gasLimit = 100_000_000 }) {
  const forks = Object.entries(FORKS).flatMap(([unit, names]) => names.split(/\s+/).map((name) => [name + unit, 0]));
  const accounts = Object.entries({ ...(await systemContracts(validator, voteKey)), ...alloc });
  const blobSchedule = { cancun: BLOBS, prague: BLOBS, osaka: BLOBS };
  return {
    config: { chainId, ...Object.fromEntries(forks), parlia: {}, blobSchedule, ...config },
    difficulty: '0x1',
    gasLimit: quantity(gasLimit),
    timestamp: quantity(Math.floor(Date.now() / 1000)),
    extraData: extraDataOf(epochPart([{ address: validator, voteKey }], 1)),
    alloc: Object.fromEntries(accounts.map(([account, fields]) => [account, allocated(fields)])),
  };
}
