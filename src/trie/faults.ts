import { VerificationError } from '../chain/errors.js';
import { hashAt } from '../chain/hex.js';
import type { Outcome } from './kernel.js';
import { MAX_BUCKET_LEAVES } from './leaves.js';

/** The kernel reports a fault by its place in this list, counted from 1. The last is found outside it. */
const FAULTS = {
  unordered_keys: 'is out of order',
  repeated_key: 'appears twice',
  zero_value: 'has a zero or empty value, which a trie never holds',
  bad_slot_flag: 'has a slot-known flag other than 0 or 1',
  stray_slot: 'has a slot although its slot is marked unknown',
  wrong_slot: 'is not the hash of the slot given with it',
  bad_subtree: 'begins a malformed subtree record',
  overlapping_subtrees: 'begins a subtree record that overlaps the one before it',
  bucket_too_large: `begins a bucket of over ${MAX_BUCKET_LEAVES} leaves, too many for evenly spread hashes`,
} as const;

type Fault = keyof typeof FAULTS;

const NEXT_STEP = 'The data is damaged or was altered: get it again from its source.';

export function faultAt(fault: Fault, key: Uint8Array): VerificationError {
  return new VerificationError(fault, `Trie key ${hashAt(key)} ${FAULTS[fault]}. ${NEXT_STEP}`);
}

export function resultOf({ fault, bytes }: Outcome): Uint8Array {
  if (fault !== 0) throw faultAt(Object.keys(FAULTS)[fault - 1] as Fault, bytes);
  return bytes;
}

export function countRecords(records: Uint8Array, size: number, kind: 'leaf' | 'subtree'): number {
  if (records.length % size !== 0) {
    const problem = `${records.length} bytes are not a whole number of ${size}-byte ${kind} records`;
    throw new VerificationError('partial_record', `${problem}. ${NEXT_STEP}`);
  }
  return records.length / size;
}
