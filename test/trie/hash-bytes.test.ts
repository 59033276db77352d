import { expect, test } from 'vitest';
import { hashAt, keccak, toHex } from '../../src/chain/hex.js';
import { Kernel } from '../../src/trie/kernel.js';

test('the kernel hashes bytes of any length as @noble/hashes does', () => {
  const kernel = new Kernel();
  for (const length of [100_000, ...Array(300).keys()]) {
    const bytes = Uint8Array.from({ length }, (_, at) => 31 * at + length);
    expect(hashAt(kernel.run({ entry: 'hashBytes' }, bytes).bytes)).toBe(keccak(bytes));
  }
});

test('it hashes hex the same, also once its memory has grown', () => {
  const kernel = new Kernel();
  for (const length of [0, 1, 135, 136, 137, 3_000_000, 32]) {
    const bytes = Buffer.alloc(length, `${length}`);
    expect(kernel.hashHex(toHex(bytes))).toBe(keccak(bytes));
  }
});
