import { randomBytes } from 'node:crypto';
import { type Hash, hashAt } from '../chain/hex.js';
import { startWasm } from '../disk/assets.js';
import { HASHES_TOGETHER } from './kernel.js';

/** A bounded piece of a search. */
export interface Slice {
  /** Up to 15 nibbles each, as lower-case hex digits. */
  prefixes: string[];
  hashes: number;
  /** As for the kernel: three hashes at once, which pays on x64 only. */
  together?: boolean;
}

export interface SliceOutcome {
  found: [prefix: string, slot: Hash][];
  hashes: number;
}

interface Exports {
  memory: { buffer: ArrayBuffer };
  reserve(targets: number): number;
  search(seed: number, targets: number, hashes: number, together: boolean): number;
}

// The layouts of assembly/miner.ts.
const TARGET = { bytes: 16, counter: 8 };
const SLOT_COUNTER = 28;

let wasm: Exports | undefined;

/** The pool's entry. Every slice has a random seed, so no two threads or processes repeat each other's work. */
export default function searchSlice({ prefixes, hashes, together = HASHES_TOGETHER }: Slice): SliceOutcome {
  wasm ??= startWasm<Exports>('dist/trie/miner.wasm');
  const start = wasm.reserve(prefixes.length);
  const seed = randomBytes(32);
  const targets = Buffer.from(wasm.memory.buffer, start + 32, prefixes.length * TARGET.bytes).fill(0);
  new Uint8Array(wasm.memory.buffer).set(seed, start);
  for (const [at, prefix] of prefixes.entries()) targets.writeBigUInt64LE(BigInt(`0x1${prefix}`), at * TARGET.bytes);

  const outcome: SliceOutcome = { found: [], hashes: wasm.search(start, prefixes.length, hashes, together) };
  for (const [at, prefix] of prefixes.entries()) {
    const counter = targets.readUInt32LE(at * TARGET.bytes + TARGET.counter);
    if (counter === 0) continue;
    seed.writeUInt32LE(counter, SLOT_COUNTER);
    outcome.found.push([prefix, hashAt(seed)]);
  }
  return outcome;
}
