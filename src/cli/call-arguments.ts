// A call as `call` and `track` take it, and its result as they show it.

import { type Command, InvalidArgumentError } from 'commander';
import { InputError } from '../chain/errors.js';
import { type Address, type Hex, parseAddress, toQuantity } from '../chain/hex.js';
import { abiCall } from '../evm/abi/call.js';
import { AbiCatalog } from '../evm/abi/catalog.js';
import { RevertError } from '../evm/errors.js';
import { ListOption } from './options/repeats.js';
import { isWholeNumber } from './options/values.js';
import { inert } from './print.js';

export interface CallFlags {
  from?: Address;
  value?: Hex;
  abi?: string[];
}

function wei(text: string): Hex {
  if (isWholeNumber(text) && BigInt(text) < 2n ** 256n) return toQuantity(BigInt(text));
  throw new InvalidArgumentError('Expected a whole number of wei, of up to 256 bits.');
}

/** A reason is the contract's text, so it is escaped. Without one, the data is all there is to show. */
export function explainRevert(error: unknown, abi: AbiCatalog): never {
  if (!(error instanceof RevertError)) throw error;
  const custom = error.reason === undefined ? abi.error(error.data) : undefined;
  if (custom) throw new InputError(error.code, inert(`${error.message}: ${custom}`));
  const data = error.data === '0x' ? ' with no data' : ` with the data ${error.data}`;
  throw new InputError(error.code, inert(error.message) + (error.reason === undefined ? data : ''));
}

export function addCallFlags(command: Command): Command {
  return command
    .option('--from <address>', 'the sender (default: the zero address)', parseAddress)
    .option('--value <wei>', 'the amount to send', wei)
    .addOption(new ListOption('--abi <file>', 'a JSON ABI that names errors, and calls and logs in a trace'));
}

export async function readCall(to: string, signature: string, args: readonly string[], flags: CallFlags) {
  const { data, declared, decode } = abiCall(signature, args);
  const read = async (path: string) => (await import('../evm/abi/file.js')).readAbi(path);
  const abi = new AbiCatalog([...(await Promise.all((flags.abi ?? []).map(read))).flat(), ...declared]);
  return { call: { to: parseAddress(to), from: flags.from, value: flags.value, data }, abi, decode };
}

export const shownResult = (result: unknown): unknown =>
  Array.isArray(result) ? JSON.stringify(result) : (result ?? undefined);
