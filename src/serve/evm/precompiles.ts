import { Common, Mainnet } from '@ethereumjs/common';
import { type EVMOpts, getActivePrecompiles, paramsEVM } from '@ethereumjs/evm';
import { describeChain } from '../../chain/chains.js';
import { RefusedError } from '../../chain/errors.js';
import { type Address, toAddress } from '../../chain/hex.js';
import { type Rules, reaches } from '../../proofs/fork-rules.js';
import type { Overrides } from './call-params.js';

type Custom = NonNullable<EVMOpts['customPrecompiles']>[number];

const KZG = 0x0a;
const FIRST_UNASSIGNED = 0x12;
const P256 = 0x100;
/** EIP-7951 doubled the 3,450 gas of RIP-7212. */
const P256_DISCOUNT = 3450n;

const refusal = (what: string): RefusedError =>
  new RefusedError('unsupported_precompile', `The call reaches ${what}. Make it on a node, or override that address.`);

function missing(number: number, name: string): Custom {
  return {
    address: toAddress(number),
    function: () => {
      throw refusal(`${toAddress(number)}, ${name}, which is not implemented here`);
    },
  };
}

function earlyP256(): Custom {
  return {
    address: toAddress(P256),
    async function(input) {
      const common = new Common({ chain: Mainnet, hardfork: 'osaka', params: paramsEVM });
      const verify = getActivePrecompiles(common).get(toAddress(P256).slice(2));
      if (!verify) throw new Error('@ethereumjs/evm has no P256VERIFY.');
      const result = await verify({ ...input, common, gasLimit: input.gasLimit + P256_DISCOUNT });
      return { ...result, executionGasUsed: result.executionGasUsed - P256_DISCOUNT };
    },
  };
}

/** Every precompile's address in this block, and the changes that make @ethereumjs/evm's set match them. */
export function precompilesOf(
  rules: Rules,
  common: Common,
  overrides: Overrides,
): { addresses: Set<Address>; custom: Custom[] } {
  const added = [
    ...rules.parliaPrecompiles.map((number) => missing(number, 'a precompile that only BSC has')),
    ...(reaches(rules.fork, 'cancun') ? [missing(KZG, 'the KZG point evaluation precompile')] : []),
    ...(rules.earlyP256 ? [earlyP256()] : []),
  ];
  const addresses = new Set([...getActivePrecompiles(common, added).keys()].map((key) => `0x${key}` as Address));
  // As in geth, any override of a precompile makes it an ordinary account.
  const removed = [...addresses].filter((address) => overrides[address]).map((address) => ({ address }));
  return { addresses, custom: [...added, ...removed] };
}

/** Whether a chain that is not built in could have a precompile of its own here. */
export function mayBePrecompile(rules: Rules, address: Address): boolean {
  const last = reaches(rules.fork, 'osaka') ? P256 - 1 : P256;
  return rules.inferred && address >= toAddress(FIRST_UNASSIGNED) && address <= toAddress(last);
}

export function unknownPrecompile(rules: Rules, address: Address): RefusedError {
  return refusal(`${address}, which has no code and may be a precompile of chain ${describeChain(rules.chainId)}`);
}
