import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { keccak_256 } from '@noble/hashes/sha3.js';
import fc from 'fast-check';
import { expect } from 'vitest';
import { hashAt, toBytes, toHex, toWord } from '../../src/chain/hex.js';
import { LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';

export const word = (value) => toBytes(toWord(BigInt(value)));
/** A key that begins with these hex digits. */
export const keyOf = (digits) => Buffer.from(digits.padEnd(64, '0'), 'hex');
export const sorted = (leaves) => leaves.toSorted((a, b) => Buffer.compare(a.key, b.key));

export function pack(leaves) {
  const records = Buffer.alloc(leaves.length * LEAF_BYTES);
  leaves.forEach(({ key, value, slot, known = slot ? 1 : 0 }, index) => {
    const record = records.subarray(index * LEAF_BYTES);
    record.set(key, LEAF.key);
    record.set(word(value), LEAF.value);
    if (slot) record.set(slot, LEAF.slot);
    record[LEAF.known] = known;
  });
  return records;
}

/** Sorted leaves for slots 0 to count - 1; every seventh slot is unknown. */
export const hashedLeaves = (count) =>
  sorted(
    Array.from({ length: count }, (_, index) => ({
      key: keccak_256(word(index)),
      value: BigInt(index + 1) ** BigInt(1 + (index % 12)),
      slot: index % 7 === 6 ? undefined : word(index),
    })),
  );

export async function oracleRoot(entries) {
  const trie = new Trie();
  for (const { key, value } of entries) await trie.put(Uint8Array.from(key), value);
  return toHex(trie.root());
}

export const storageEntries = (leaves) => leaves.map(({ key, value }) => ({ key, value: RLP.encode(BigInt(value)) }));

const digits = (length) =>
  fc.string({ unit: fc.constantFrom(...'0123456789abcdef'), minLength: length, maxLength: length });

/** Keys that leave a few common stems at any nibble, above all the first and last few. */
export const keys = fc
  .tuple(
    fc.array(digits(64), { minLength: 1, maxLength: 3 }),
    fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(5), fc.nat(63), fc.integer({ min: 56, max: 63 })), digits(64)), {
      maxLength: 40,
      size: 'max',
    }),
  )
  .map(([stems, forks]) => forks.map(([stem, at, rest]) => stems[stem % stems.length].slice(0, at) + rest.slice(at)))
  .map((all) => [...new Set(all)].sort().map(keyOf));

const value = fc.oneof(
  fc.constantFrom(1n, 0x7fn, 0x80n, 0xffn, 0x100n),
  fc.integer({ min: 1, max: 256 }).map((bits) => (1n << BigInt(bits)) - 1n),
  fc.bigInt({ min: 1n, max: 2n ** 256n - 1n }),
);

export const leafSets = fc
  .tuple(keys, fc.array(value, { minLength: 1, maxLength: 8 }))
  .map(([all, values]) => all.map((key, index) => ({ key, value: values[index % values.length] })));

/** Many records made quickly: the first four bytes of key N are N times `step`. */
export function countingLeaves(count, step) {
  const records = Buffer.alloc(count * LEAF_BYTES);
  for (let index = 0; index < count; index++) {
    records.writeUInt32BE(index * step, index * LEAF_BYTES);
    records.writeUInt32BE(index + 1, index * LEAF_BYTES + LEAF.value + 28);
  }
  return records;
}

/** Matches a VerificationError with this code that names the key. */
export const refusal = (code, key?) =>
  expect.objectContaining({
    name: 'VerificationError',
    code,
    message: expect.stringContaining(key ? hashAt(key) : ''),
  });
