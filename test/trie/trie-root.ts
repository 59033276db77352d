import { EMPTY_ROOT, type Hash, hashAt } from '../../src/chain/hex.js';
import { resultOf } from '../../src/trie/faults.js';
import { threadKernel } from '../../src/trie/kernel.js';

export interface TrieEntry {
  /** 32 bytes, already hashed. */
  key: Uint8Array;
  /** Any bytes but none, such as an account's RLP. */
  value: Uint8Array;
}

/** The root of a trie that fits in memory, such as a genesis state. The entries may be in any order. */
export function trieRoot(entries: readonly TrieEntry[], kernel = threadKernel()): Hash {
  if (entries.length === 0) return EMPTY_ROOT;
  const packed = entries
    .toSorted((a, b) => Buffer.compare(a.key, b.key))
    .flatMap(({ key, value }) => {
      if (key.length !== 32) throw new RangeError(`A trie key must be 32 bytes long, not ${key.length}.`);
      const length = Buffer.alloc(4);
      length.writeUInt32LE(value.length);
      return [key, length, value];
    });
  return hashAt(resultOf(kernel.run({ entry: 'rootOfEntries' }, Buffer.concat(packed))));
}
