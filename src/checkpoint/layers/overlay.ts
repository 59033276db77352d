import { VerificationError } from '../../chain/errors.js';
import { hashAt } from '../../chain/hex.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';

/** A layer's row as read: a leaf record, then the place of its layer in the stack. */
export const ROW_BYTES = LEAF_BYTES + 1;

function sameKey(view: DataView, a: number, b: number): boolean {
  for (let at = 0; at < 32; at += 4) if (view.getInt32(a + at) !== view.getInt32(b + at)) return false;
  return true;
}

function isCleared(view: DataView, row: number): boolean {
  for (let at = 28; at >= 0; at -= 4) if (view.getInt32(row + LEAF.value + at) !== 0) return false;
  return true;
}

/**
 * Turns rows in key order into leaves, in place: the highest layer gives the value, any layer may give the slot,
 * and a zero is applied before it is left out. It stays if the result `inherits` from further layers.
 */
export function overlay(rows: Buffer, inherits = false): Buffer {
  if (rows.length % ROW_BYTES !== 0) {
    throw new VerificationError('damaged_layer', "The database's reply ends inside a row. Run the command again.");
  }
  const view = new DataView(rows.buffer, rows.byteOffset, rows.length);
  let size = 0;
  for (let first = 0, next = 0; first < rows.length; first = next) {
    let top = first;
    let named = first;
    for (next = first + ROW_BYTES; next < rows.length && sameKey(view, first, next); next += ROW_BYTES) {
      const height = view.getUint8(next + LEAF_BYTES) - view.getUint8(top + LEAF_BYTES);
      if (height === 0) {
        throw new VerificationError(
          'damaged_layer',
          `A stored layer holds the hashed slot ${hashAt(rows, first)} twice.`,
        );
      }
      if (height > 0) top = next;
      if (rows[next + LEAF.known]) named = next;
    }
    if (!inherits && isCleared(view, top)) continue;
    if (named !== top && !rows[top + LEAF.known])
      rows.copyWithin(top + LEAF.slot, named + LEAF.slot, named + LEAF_BYTES);
    rows.copyWithin(size, top, top + LEAF_BYTES);
    size += LEAF_BYTES;
  }
  return rows.subarray(0, size);
}
