import { createRequire } from 'node:module';
import { toBigInt } from '../../chain/hex.js';
import type { Rules } from '../../chain/rules/fork-rules.js';

export interface Precompile {
  gas(input: Buffer): number | bigint;
  /** Above this much gas it can take longer than a thread that serves may be held up. */
  quickGas?: number;
  /** Undefined for input that it refuses, which uses up the frame's gas. */
  run(input: Buffer, rules: Rules): Uint8Array | undefined;
}

/** For the libraries of curves, which take longer to load than most calls to run. The engine cannot wait for `import`. */
export const load: <Library>(name: string) => Library = createRequire(import.meta.url);

export const NOTHING = new Uint8Array();

/** `length` bytes from `start`, with zeros for those past the end. */
export const padded = (input: Buffer, start: number, length: number): Buffer =>
  Buffer.concat([input.subarray(start, start + length)], length);

export const numberAt = (input: Buffer, start: number, length = 32): bigint => toBigInt(padded(input, start, length));

export const bytesOf = (value: bigint, length = 32): Buffer =>
  Buffer.from(value.toString(16).padStart(2 * length, '0'), 'hex').subarray(0, length);

/** The input cut into items of one size, or nothing if it does not divide. */
export function itemsOf(input: Buffer, size: number): Buffer[] | undefined {
  if (input.length % size !== 0) return undefined;
  return Array.from({ length: input.length / size }, (_, at) => input.subarray(at * size, (at + 1) * size));
}

/** The libraries throw for a point or a signature that is not valid. */
export function unlessInvalid<Result>(compute: () => Result): Result | undefined {
  try {
    return compute();
  } catch {
    return undefined;
  }
}
