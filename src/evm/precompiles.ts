import { Common, Mainnet } from '@ethereumjs/common';
import { EVMError, type EVMOpts, type ExecResult, getActivePrecompiles, paramsEVM } from '@ethereumjs/evm';
import { type Address, toBytes, toWord } from '../chain/hex.js';
import { millisecondsOf, type Rules } from '../chain/rules/fork-rules.js';
import { P256_ADDRESS, standardPrecompiles } from '../chain/rules/forks.js';
import type { Overrides } from './call-params.js';
import { unsupportedPrecompile } from './errors.js';

type Custom = NonNullable<EVMOpts['customPrecompiles']>[number];
type Run = Extract<Custom, { function: unknown }>['function'];

/** EIP-7951 doubled the 3,450 gas of RIP-7212. */
const P256_DISCOUNT = 3450n;
const MILLISECONDS_GAS = 20n;

/** Ends a frame as a failure that uses up its gas. */
export const failure = (reason: string, gasLimit: bigint): ExecResult => ({
  returnValue: new Uint8Array(),
  executionGasUsed: gasLimit,
  exceptionError: new EVMError(reason as EVMError['error']),
});

/** Those that @ethereumjs/evm lacks and that run here, by name. */
const OWN: Record<string, (rules: Rules) => Run> = {
  P256VERIFY_RIP7212: () => async (input) => {
    const common = new Common({ chain: Mainnet, hardfork: 'osaka', params: paramsEVM });
    const verify = getActivePrecompiles(common).get(P256_ADDRESS.slice(2));
    if (!verify) throw new Error('@ethereumjs/evm has no P256VERIFY.');
    const result = await verify({ ...input, common, gasLimit: input.gasLimit + P256_DISCOUNT });
    return { ...result, executionGasUsed: result.executionGasUsed - P256_DISCOUNT };
  },
  BLOCK_MILLISECONDS:
    ({ header }) =>
    ({ gasLimit }) =>
      gasLimit < MILLISECONDS_GAS
        ? failure(EVMError.errorMessages.OUT_OF_GAS, gasLimit)
        : { returnValue: toBytes(toWord(millisecondsOf(header))), executionGasUsed: MILLISECONDS_GAS },
};

/** The changes that make @ethereumjs/evm's precompiles match the block's. */
export function customPrecompiles(rules: Rules, overrides: Overrides): Custom[] {
  const standard = standardPrecompiles(rules.fork);
  return (Object.entries(rules.precompiles) as [Address, string][]).flatMap(([address, name]): Custom[] => {
    // As in geth, any override of a precompile makes it an ordinary account.
    if (overrides[address]) return [{ address }];
    if (address in standard && name !== 'KZG_POINT_EVALUATION') return [];
    const missing = (): never => {
      throw unsupportedPrecompile(address, `the precompile ${name}, which is not implemented here`);
    };
    return [{ address, function: OWN[name]?.(rules) ?? missing }];
  });
}
