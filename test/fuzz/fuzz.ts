import { createCipheriv, createHash } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { expect, vi } from 'vitest';
import { EvmStateError } from '../../src/chain/errors.js';

/** FUZZ_SCALE=20 tries twenty times as many cases. The first ones stay the same. FUZZ_LOG names a file for the counts. */
export const SCALE = Number(process.env.FUZZ_SCALE ?? 1);
if (SCALE > 1) vi.setConfig({ testTimeout: 180_000 * SCALE });

/** Random choices that repeat for a seed, and come fast enough to fill large inputs. */
export function randomSource(seed) {
  const stream = createCipheriv('aes-256-ctr', createHash('sha256').update(seed).digest(), Buffer.alloc(16));
  const bytes = (length) => stream.update(Buffer.alloc(length));
  const below = (limit) => bytes(6).readUIntBE(0, 6) % limit;
  const list = (length, make) => Array.from({ length }, (_, at) => make(at));
  return { bytes, below, list, pick: (items) => items[below(items.length)] };
}

/** Lengths and counts at their limits, as bytes, big-endian integers and varints. */
const EXTREMES = ['00', '7f', '80', 'ff', 'ffff', '00000000', '7fffffff', 'ffffffff0f', 'ffffffffffffffffff01'];

/** A copy with a few bytes changed, lost, added or repeated, or with its end cut off. */
export function damaged(random, original) {
  const { below, pick, bytes } = random;
  let result = Buffer.from(original);
  for (let edits = pick([1, 1, 1, 2, 4]); edits > 0; edits--) {
    // Headers are short and come first.
    const at = below(1 + (below(4) === 0 ? Math.min(result.length, 24) : result.length));
    const from = below(result.length + 1);
    const extreme = Buffer.from(pick(EXTREMES), 'hex');
    const flipped = Uint8Array.of(result[at] ^ (1 << below(8)));
    const [removed, added] = pick([
      [1, flipped],
      [1, flipped],
      [1, bytes(1)],
      [1, extreme],
      [extreme.length, extreme],
      [1 + below(40), bytes(0)],
      [0, bytes(1 + below(8))],
      [0, result.subarray(from, from + below(200))],
      [result.length, bytes(0)],
    ]);
    result = Buffer.concat([result.subarray(0, at), added, result.subarray(at + removed)]);
  }
  return result;
}

// biome-ignore format: a list
const ODD_WORDS = [
  '', '0', '0x', '0x0', '-1', '../x', '\u0000', '\ud800', '\ufeff', '__proto__', 'constructor', '1e400', '9'.repeat(90),
  ...[15, 16, 17, 40, 64, 65].map((digits) => `0x${'f'.repeat(digits)}`),
];
const ODD_VALUES = [null, true, -1, 0, 1, 1.5, 2 ** 53, 1e308, [], {}, [[]], { toString: 0 }, ...ODD_WORDS];
const MARKS = [...'"\',;:.#()[]{}\\ \t\r\n', '/*', '//', '[]', '[0]', '""', '\u00a0', '\u202e'];

/** A copy of a text with a few words, marks or bytes changed. Now and then, a part of it is repeated many times. */
export function damagedText(random, original) {
  const { below, pick } = random;
  if (below(4) === 0) return damaged(random, Buffer.from(original)).toString();
  const tokens = original.match(/\w+|\W/g);
  for (let edits = pick([1, 1, 2, 3]); edits > 0; edits--) {
    const added = pick(pick([MARKS, ODD_WORDS, tokens, ['']])) ?? '';
    tokens.splice(below(tokens.length + 1), below(2), added.repeat(below(50) === 0 ? 2000 : 1));
  }
  return tokens.join('');
}

/** A copy of a JSON value with one part of it replaced, removed, repeated or slightly changed. */
export function damagedJson(random, original) {
  const { below, pick } = random;
  const root = { value: structuredClone(original) };
  const places = (holder) =>
    Object.entries(holder).flatMap(([key, part]) => [[holder, key], ...(part instanceof Object ? places(part) : [])]);
  const all = places(root);
  const [[holder, key], [donor, donorKey]] = [pick(all), pick(all)];
  const part = holder[key];
  const edit = below(5);
  if (edit === 0) holder[key] = structuredClone(pick(ODD_VALUES));
  else if (edit === 1) holder[key] = structuredClone(donor[donorKey]);
  else if (Array.isArray(holder) && edit === 2) holder.splice(Number(key), 1, ...pick([[], [part, part]]));
  else if (typeof part === 'number') holder[key] += pick([-1, 1, 2 ** 32]);
  else if (typeof part === 'string') {
    const at = below(part.length + 1);
    holder[key] = part.slice(0, at) + pick(['', '0', '1', 'f', '00']) + part.slice(at + below(3));
  } else delete holder[key];
  return root.value ?? null;
}

/** `{ value }`, or `{ refusal }` with the name of an EvmStateError. Any other error fails the test. */
export async function attempt(parse) {
  try {
    return { value: await parse() };
  } catch (error) {
    if (!(error instanceof EvmStateError)) throw error;
    expect(error.code).toMatch(/^[a-z]+(_[a-z0-9]+)*$/);
    return { refusal: error.code };
  }
}

/** Runs `count` cases, each with its own seed. A case returns an `attempt`; the result is the outcomes that were seen. */
export async function fuzz(name, count, run) {
  const outcomes = {};
  const current = new Int32Array(new SharedArrayBuffer(4));
  const watchdog = new Worker(new URL('watchdog.cjs', import.meta.url), { workerData: { name, current } });
  try {
    for (let index = 0; index < count * SCALE; index++) {
      Atomics.store(current, 0, index);
      const { refusal = 'accepted' } = (await run(randomSource(`${name} ${index}`))) ?? {};
      outcomes[refusal] = (outcomes[refusal] ?? 0) + 1;
    }
  } catch (cause) {
    throw new Error(`The case "${name} ${current[0]}" failed: ${cause.message}`, { cause });
  } finally {
    await watchdog.terminate();
  }
  const { FUZZ_LOG: log } = process.env;
  if (log) appendFileSync(log, `${name}\t${count * SCALE}\t${JSON.stringify(outcomes)}\n`);
  return Object.keys(outcomes).sort();
}
