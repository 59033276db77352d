// Blocks of any chain and fork, and short programs to run on them.
import { RLP } from '@ethereumjs/rlp';
import { decodeHeader } from '../../src/chain/header.js';
import { EMPTY_ROOT, keccak, toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { standardPrecompiles } from '../../src/chain/rules/forks.js';
import { ethCall } from '../../src/evm/eth-call.js';
import { UntrackedError } from '../../src/state/untracked.js';
import { address, word } from '../support/model-chain.js';

export const TARGET = address(0xc0de00);
export const [BSC_PRAGUE, BSC_OSAKA, BSC_JENNER] = [1742436600, 1777343400, 1796697000];
const APPENDED = [0, EMPTY_ROOT, 0, 0, ZERO_HASH, ZERO_HASH, ZERO_HASH, 9];

/** `appended` counts the header's items from the base fee on. */
export function headerOf({ number = 90_000_000, time = BSC_OSAKA, appended = 6, ...rest } = {}) {
  const { difficulty = 2, excess = 0, gasLimit = 30_000_000, mixHash = word(750) } = rest;
  const { parentHash = word(1), stateRoot = EMPTY_ROOT, miner = address(0) } = rest;
  const roots = [parentHash, ZERO_HASH, miner, stateRoot, EMPTY_ROOT, EMPTY_ROOT, new Uint8Array(256)];
  const later = APPENDED.with(3, excess).slice(0, appended);
  const items = [...roots, difficulty, number, gasLimit, 0, time, '0x', mixHash, new Uint8Array(8), ...later];
  return decodeHeader(toHex(RLP.encode(items)));
}

/** A view that has a header, no storage, and only the accounts in `codes`. */
export function bareView({ chainId = 56, cancunTime, fork, nodeForks, codes = {}, ...block } = {}) {
  const untracked = (account) => Promise.reject(new UntrackedError(account, 'bare'));
  const account = async (at) => {
    const code = codes[at] ?? (await untracked(at));
    return { nonce: 0n, balance: 0n, code, codeHash: keccak(toBytes(code)), storageRoot: EMPTY_ROOT };
  };
  const header = headerOf(block);
  const cold = { accounts: [], cachedAccount() {}, cachedStorageAt() {} };
  return { snapshotId: 'bare', chainId, cancunTime, fork, nodeForks, header, account, storageAt: untracked, ...cold };
}

/** A fork as a bundle stores it, with the precompiles of `fork` and `more`. */
export const nodeFork = (fork, { more = [], ...fields } = {}) => ({
  activation_time: 0,
  precompiles: [...Object.keys(standardPrecompiles(fork)), ...more.map(address)],
  ...fields,
});

export const runCode = (view, code, options) =>
  ethCall(view, { to: TARGET }, { [TARGET]: { code: `0x${code}` } }, options);
/** Code that returns the word which `opcodes` leave on the stack. */
export const returning = (opcodes) => `0x${opcodes}60005260206000f3`;
export const evaluate = async (view, opcodes) => BigInt(await runCode(view, returning(opcodes).slice(2)));

const CALLS = { CALL: 'f1', CALLCODE: 'f2', DELEGATECALL: 'f4', STATICCALL: 'fa' };
export const CALL_OPCODES = Object.keys(CALLS);
/** Leaves whether a call with no input and 60,000 gas succeeded. Its first word of output goes to memory. */
export const calling = (to, opcode = 'STATICCALL') =>
  `602060008080${opcode.startsWith('CALL') ? '80' : ''}73${address(to).slice(2)}61ea60${CALLS[opcode]}`;
/** Leaves the first word that such a call returned. */
export const outputOf = (to) => `${calling(to)}50600051`;
/** Leaves the gas that such a call took. */
export const gasOfCalling = (to, opcode = 'STATICCALL') => `5a${calling(to, opcode)}505a9003`;
export const CLZ = '60ff1e';
