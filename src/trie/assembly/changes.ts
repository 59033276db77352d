// Sorts change records, whose layout is in ../changes.ts, and keeps the last of each key.
import { growMemoryTo } from './nodes';
import { ascends, copyLoosely, copyWord, isZero, KEY_NIBBLES, sharedNibbles } from './words';

export const CHANGE_BYTES = 101;
export const CHANGE_KEY = 4;
const CHANGE_VALUE = 36;
const CHANGE_SLOT = 68;
const CHANGE_KNOWN = 100;

/** What is sorted: a record's first eight bytes, and then its address. */
const ENTRY_BYTES = 16;
const STARTS = memory.data(256 * 4, 16);

const recordOf = (entry: usize): usize => load<u32>(entry, 8);

/** One stable pass by the entries' byte at `digit`. It moves nothing, and says so, if all have the same byte there. */
function distribute(from: usize, to: usize, bytes: usize, digit: usize): bool {
  memory.fill(STARTS, 0, 256 * 4);
  for (let entry = from; entry < from + bytes; entry += ENTRY_BYTES) {
    const counter = STARTS + 4 * <usize>load<u8>(entry + digit);
    store<u32>(counter, load<u32>(counter) + ENTRY_BYTES);
  }
  for (let counter = STARTS, start = to; counter < STARTS + 256 * 4; counter += 4) {
    const share = <usize>load<u32>(counter);
    if (share === bytes) return false;
    store<u32>(counter, start);
    start += share;
  }
  for (let entry = from; entry < from + bytes; entry += ENTRY_BYTES) {
    const counter = STARTS + 4 * <usize>load<u8>(entry + digit);
    const target = <usize>load<u32>(counter);
    v128.store(target, v128.load(entry));
    store<u32>(counter, target + ENTRY_BYTES);
  }
  return true;
}

/** Orders the entries that tie by their whole keys, and lets each replace an earlier one of its key. Returns the new end. */
function settleTies(start: usize, end: usize): usize {
  let top = start;
  for (let entry = start; entry < end; entry += ENTRY_BYTES) {
    const moved = v128.load(entry);
    const place = load<u64>(entry);
    const record = recordOf(entry);
    let at = top;
    let replaces = false;
    for (; at > start && load<u64>(at - ENTRY_BYTES) === place; at -= ENTRY_BYTES) {
      const earlier = recordOf(at - ENTRY_BYTES);
      const shared = sharedNibbles(earlier + CHANGE_KEY, record + CHANGE_KEY);
      replaces = shared === KEY_NIBBLES;
      if (replaces && !load<u8>(record, CHANGE_KNOWN)) {
        copyWord(record + CHANGE_SLOT, earlier + CHANGE_SLOT);
        store<u8>(record, load<u8>(earlier, CHANGE_KNOWN), CHANGE_KNOWN);
      }
      if (replaces || ascends(earlier + CHANGE_KEY, record + CHANGE_KEY, shared)) break;
    }
    if (replaces) {
      v128.store(at - ENTRY_BYTES, moved);
      continue;
    }
    if (at < top) memory.copy(at + ENTRY_BYTES, at, top - at);
    v128.store(at, moved);
    top += ENTRY_BYTES;
  }
  return top;
}

/** Writes the net records at `end`, and returns their length. If `isLast`, it writes their leaves and then their owners. */
export function netRecords(start: usize, end: usize, isLast: bool): i32 {
  const bytes = ((end - start) / CHANGE_BYTES) * ENTRY_BYTES;
  let entries = (end + (end - start) + 64) & ~15;
  let spare = entries + bytes;
  growMemoryTo(spare + bytes);
  for (let record = start, entry = entries; record < end; record += CHANGE_BYTES, entry += ENTRY_BYTES) {
    store<u64>(entry, load<u64>(record));
    store<u32>(entry, record, 8);
  }
  for (let digit = 7; digit >= 0; digit--) {
    if (!distribute(entries, spare, bytes, digit)) continue;
    const sorted = spare;
    spare = entries;
    entries = sorted;
  }
  const top = settleTies(entries, entries + bytes);

  const skipped = isLast ? CHANGE_KEY : 0;
  let output = end;
  let owner = spare;
  for (let entry = entries; entry < top; entry += ENTRY_BYTES) {
    const record = recordOf(entry);
    if (isLast) {
      const inherits = load<u8>(record, CHANGE_KEY - 1) & 1;
      if (!inherits && isZero(record + CHANGE_VALUE)) continue;
      store<u32>(owner, load<u32>(record));
      owner += CHANGE_KEY;
    }
    output = copyLoosely(output, record + skipped, CHANGE_BYTES - skipped);
  }
  memory.copy(output, spare, owner - spare);
  return <i32>(output - end + owner - spare);
}
