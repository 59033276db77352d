// Searches for slots whose hashes begin with given nibbles. A candidate is a seed with a counter in its last 4 bytes.
import { growMemoryTo, hashThree, padWordBlocks, setTogether, wordBlock } from './nodes';
import { copyWord } from './words';

/** A target is a tag (8), which is its nibbles behind a 1 bit, then the counter that hit it (4) or 0, then padding. */
const TARGET_BYTES = 16;
const TARGET_COUNTER = 8;
const SLOT_COUNTER = 28;

const DIGESTS = memory.data(3 * 32, 16);
/** How many targets of each length are still open. */
const OPEN = memory.data(16 * 4, 16);

/** Bit n is set while a target of n nibbles is open. */
let lengths: u32 = 0;
/** An open-addressed table of pointers to the targets, at most an eighth full, so that most misses take one load. */
let table: usize = 0;
let mask: u32 = 0;

/** Makes room for the seed (32) and the targets after it, and returns where the seed goes. */
export function reserve(targets: i32): usize {
  const start = (__heap_base + 15) & ~15;
  mask = <u32>-1 >> clz<u32>(max(8 * targets, 1024));
  table = start + 32 + targets * TARGET_BYTES;
  growMemoryTo(table + 4 * (mask + 1));
  return start;
}

/** Fibonacci hashing, since the short tags are dense and would form one long run. */
function placeOf(tag: u64): u32 {
  return (<u32>tag * 0x9e3779b9) >> clz(mask);
}

function add(target: usize): void {
  const tag = load<u64>(target);
  const length = <u32>(63 - clz(tag)) / 4;
  let place = placeOf(tag);
  while (load<u32>(table + 4 * place)) place = (place + 1) & mask;
  store<u32>(table + 4 * place, <u32>target);
  store<u32>(OPEN + 4 * length, load<u32>(OPEN + 4 * length) + 1);
  lengths |= 1 << length;
}

function match(digest: usize, counter: u32): void {
  const tagged = (bswap(load<u64>(digest)) >> 4) | ((<u64>1) << 60);
  for (let rest = lengths; rest; rest &= rest - 1) {
    const length = ctz(rest);
    const tag = tagged >> (60 - 4 * length);
    for (let place = placeOf(tag); ; place = (place + 1) & mask) {
      const target = <usize>load<u32>(table + 4 * place);
      if (!target) break;
      if (load<u64>(target) !== tag || load<u32>(target, TARGET_COUNTER)) continue;
      store<u32>(target, counter, TARGET_COUNTER);
      const open = load<u32>(OPEN + 4 * length) - 1;
      store<u32>(OPEN + 4 * length, open);
      if (!open) lengths &= ~(1 << length);
    }
  }
}

/** Tries the counters from 1 until every target is hit or `hashes` are done. Returns how many it tried. */
export function search(seed: usize, targets: i32, hashes: u32, together: bool): u32 {
  setTogether(together);
  memory.fill(table, 0, 4 * (mask + 1));
  memory.fill(OPEN, 0, 16 * 4);
  lengths = 0;
  for (let at = 0; at < targets; at++) add(seed + 32 + at * TARGET_BYTES);
  padWordBlocks();
  for (let at = 0; at < 3; at++) copyWord(wordBlock(at), seed);

  let done: u32 = 0;
  for (; lengths && done < hashes; done += 3) {
    for (let at = 0; at < 3; at++) store<u32>(wordBlock(at), done + 1 + at, SLOT_COUNTER);
    hashThree(wordBlock(0), wordBlock(1), wordBlock(2), 1, DIGESTS, DIGESTS + 32, DIGESTS + 64);
    for (let at = 0; at < 3 && done + at < hashes; at++) match(DIGESTS + 32 * at, done + 1 + at);
  }
  return min(done, hashes);
}
