// The library's calls, which go to the engine without JSON in between.
import { InputError } from '../chain/errors.js';
import { type Address, type Hex, parseAddress, quote } from '../chain/hex.js';
import type { StateView } from '../state/state-view.js';
import { lesser } from './bigints.js';
import { type Call, GAS_CAP, NOBODY } from './call-params.js';
import { RevertError } from './errors.js';
import type { CallResult, Job } from './jobs.js';
import { type RunOptions, runJob } from './run.js';
import { ViewSource } from './view-source.js';

export interface CallRequest {
  to: string;
  data?: string;
  /** Default: the zero address. */
  from?: string;
  /** In wei. */
  value?: bigint | number;
  /** Default, and at most: 50,000,000. */
  gas?: bigint | number;
}

const FIELDS = ['to', 'data', 'from', 'value', 'gas'];
const HEX = /^0x[0-9a-fA-F]*$/;

/** Checking an address's checksum takes longer than a small call. */
const addresses = new Map<string, Address>();
const MOST_ADDRESSES = 10_000;

function addressOf(text: string): Address {
  const known = addresses.get(text);
  if (known) return known;
  if (typeof text !== 'string') throw new InputError('bad_input', "Give a call's `to` and `from` as addresses in hex.");
  if (addresses.size >= MOST_ADDRESSES) addresses.clear();
  const address = parseAddress(text);
  addresses.set(text, address);
  return address;
}

function amountOf(given: bigint | number, name: string): bigint {
  const amount = typeof given === 'bigint' || Number.isSafeInteger(given) ? BigInt(given) : -1n;
  if (amount >= 0n && amount < 2n ** 256n) return amount;
  throw new InputError('bad_input', `Give a call's \`${name}\` as a bigint of at least 0 and up to 256 bits.`);
}

function jobOf(request: CallRequest): Job<'call'> {
  if (typeof request !== 'object' || request === null)
    throw new InputError('bad_input', 'Give a call as an object, such as { to, data }.');
  for (const name in request) {
    if (FIELDS.includes(name)) continue;
    throw new InputError('unknown_option', `A call has no field ${quote(name)}. Its fields are ${FIELDS.join(', ')}.`);
  }
  const { to, data = '0x', from, value, gas } = request;
  if (typeof data !== 'string' || data.length % 2 !== 0 || !HEX.test(data))
    throw new InputError('bad_input', "Give a call's `data` as 0x and whole bytes of hex.");
  const input: Call = {
    from: from === undefined ? NOBODY : addressOf(from),
    to: addressOf(to),
    gas: gas === undefined ? GAS_CAP : lesser(amountOf(gas, 'gas'), GAS_CAP),
    feeCap: 0n,
    tip: 0n,
    value: value === undefined ? 0n : amountOf(value, 'value'),
    data: data as Hex,
  };
  return { name: 'call', input };
}

function unlessReverted(result: CallResult | Hex): CallResult {
  if (typeof result === 'string') throw new RevertError(result);
  return result;
}

export function callOn(view: StateView, request: CallRequest, options?: RunOptions): CallResult | Promise<CallResult> {
  const result = runJob(ViewSource.of(view), jobOf(request), options);
  return result instanceof Promise ? result.then(unlessReverted) : unlessReverted(result);
}

export async function callManyOn(
  view: StateView,
  requests: readonly CallRequest[],
  options?: RunOptions,
): Promise<CallResult[]> {
  if (!Array.isArray(requests)) throw new InputError('bad_input', '`callMany` takes an array of calls.');
  const { runMany } = await import('./run-many.js');
  return runMany(ViewSource.of(view), Array.from(requests, jobOf), unlessReverted, options);
}
