// Sorts any number of storage changes in bounded memory: first in runs, which go to a file, then range by range across them.
import { pMapIterable } from 'p-map';
import { type Address, asBuffer } from '../../chain/hex.js';
import { ScratchFile } from '../../disk/scratch-file.js';
import { CHANGE_BYTES, indexOf, OWNER_BYTES, placeAt } from '../../trie/changes.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import { runAnywhere } from '../../trie/pool.js';
import type { AddLeaves } from './layer-writer.js';

export interface Netting {
  /** The home whose disk takes what memory cannot. */
  home: string;
  /** The list that the records' owners refer to. */
  accounts: readonly Address[];
  /** Whether the keys of known slots are still to be computed. */
  fillsKeys: boolean;
  /** How many records are sorted at once. */
  runRecords?: number;
}

/** A run notes the place of one record in so many. */
const SAMPLE = 64;
const AT_ONCE = { concurrency: 3 };

interface Run {
  /** Where it begins in the file. */
  position: number;
  count: number;
  samples: number[];
  /** How many of its records have been read again. */
  taken: number;
}

/** Takes change records, oldest first, and adds the last of each slot: account by account, and in trie order. */
export async function addNetChanges(
  { home, accounts, fillsKeys, runRecords = 65_536 }: Netting,
  chunks: AsyncIterable<Uint8Array>,
  add: AddLeaves,
): Promise<void> {
  const spare: Buffer[] = [];
  const allocate = (bytes: number): Buffer => {
    const memory = spare.pop();
    return memory && memory.length >= bytes ? memory : Buffer.allocUnsafeSlow(Math.ceil(1.2 * bytes));
  };
  const net = async (input: Buffer, fillKeys: boolean, isLast: boolean): Promise<Buffer> =>
    asBuffer(await runAnywhere({ entry: 'netChanges', fillKeys, isLast }, input as Buffer<ArrayBuffer>));
  const runs: Run[] = [];
  let file: ScratchFile | undefined;
  try {
    const batches = inBatches(chunks, runRecords * CHANGE_BYTES, allocate);
    const sort = async ({ records, isOnly }: Batch) => ({ isOnly, sorted: await net(records, fillsKeys, isOnly) });
    for await (const { isOnly, sorted } of pMapIterable(batches, sort, AT_ONCE)) {
      if (isOnly) return await addByAccount(sorted, accounts, add);
      file ??= new ScratchFile(home);
      runs.push(writeRun(file, sorted));
      spare.push(Buffer.from(sorted.buffer));
    }
    const samples = Float64Array.from(runs.flatMap((run) => run.samples)).sort();
    const step = Math.max(Math.ceil(runRecords / SAMPLE), runs.length);
    const bounds = [...samples.filter((_, at) => at % step === step - 1), Number.POSITIVE_INFINITY];
    const merge = (bound: number) => net(takeBelow(bound, file as ScratchFile, runs, allocate), false, true);
    for await (const sorted of pMapIterable(bounds, merge, AT_ONCE)) {
      await addByAccount(sorted, accounts, add);
      spare.push(Buffer.from(sorted.buffer));
    }
  } finally {
    file?.close();
  }
}

type Allocate = (bytes: number) => Buffer;

interface Batch {
  records: Buffer;
  isOnly: boolean;
}

/** Regroups chunks of records. A batch's memory grows to its `size`, so a few changes take little. */
async function* inBatches(chunks: AsyncIterable<Uint8Array>, size: number, allocate: Allocate): AsyncGenerator<Batch> {
  let [memory, filled, isOnly] = [allocate(0), 0, true];
  for await (const chunk of chunks) {
    for (let rest = chunk; rest.length > 0; ) {
      if (filled === size) {
        yield { records: memory.subarray(0, size), isOnly: false };
        [memory, filled, isOnly] = [allocate(size), 0, false];
      }
      const part = rest.subarray(0, size - filled);
      if (filled + part.length > memory.length) {
        const larger = allocate(Math.min(2 * (filled + part.length), size));
        memory.copy(larger, 0, 0, filled);
        memory = larger;
      }
      memory.set(part, filled);
      [filled, rest] = [filled + part.length, rest.subarray(part.length)];
    }
  }
  yield { records: memory.subarray(0, filled), isOnly };
}

function writeRun(file: ScratchFile, records: Buffer): Run {
  const count = records.length / CHANGE_BYTES;
  const samples = Array.from({ length: Math.ceil(count / SAMPLE) }, (_, at) => placeAt(records, at * SAMPLE));
  return { position: file.append(records), count, samples, taken: 0 };
}

/** The next records of every run, as far as their places are below `bound`. */
function takeBelow(bound: number, file: ScratchFile, runs: readonly Run[], allocate: Allocate): Buffer {
  const mostOf = ({ samples, count, taken }: Run): number =>
    Math.min(SAMPLE * countWhile(samples.length, (at) => (samples[at] as number) < bound), count) - taken;
  const memory = allocate(runs.reduce((sum, run) => sum + mostOf(run), 0) * CHANGE_BYTES);
  let filled = 0;
  for (const run of runs) {
    const records = memory.subarray(filled, filled + mostOf(run) * CHANGE_BYTES);
    if (records.length > 0) file.read(records, run.position + run.taken * CHANGE_BYTES);
    const count = countWhile(records.length / CHANGE_BYTES, (at) => placeAt(records, at) < bound);
    run.taken += count;
    filled += count * CHANGE_BYTES;
  }
  return memory.subarray(0, filled);
}

/** `sorted` has the leaves, and after them their owners. */
async function addByAccount(sorted: Buffer, accounts: readonly Address[], add: AddLeaves): Promise<void> {
  const count = sorted.length / CHANGE_BYTES;
  const ownerAt = (at: number): number => sorted.readUInt32BE(count * LEAF_BYTES + at * OWNER_BYTES);
  for (let [first, end] = [0, 0]; first < count; first = end) {
    const owner = ownerAt(first);
    end = countWhile(count, (at) => ownerAt(at) <= owner);
    await add(accounts[indexOf(owner)] as Address, sorted.subarray(first * LEAF_BYTES, end * LEAF_BYTES));
  }
}

/** How many of the first `length` indexes pass a test that, once it fails, fails for all later ones. */
function countWhile(length: number, passes: (at: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
