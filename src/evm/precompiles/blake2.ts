// EIP-152: BLAKE2b's compression (RFC 7693, 3.2) with any number of rounds, which no hashing library offers.
import type { Precompile } from './precompile.js';

const INPUT_BYTES = 213;

/** RFC 7693, 2.6 and 2.7. Each row of the schedule is sixteen indexes, as hex digits. */
const IV = BigUint64Array.of(
  ...[0x6a09e667f3bcc908n, 0xbb67ae8584caa73bn, 0x3c6ef372fe94f82bn, 0xa54ff53a5f1d36f1n],
  ...[0x510e527fade682d1n, 0x9b05688c2b3e6c1fn, 0x1f83d9abfb41bd6bn, 0x5be0cd19137e2179n],
);
const SIGMA = [
  ...['0123456789abcdef', 'ea489fd61c02b753', 'b8c052fdae367194', '7931dcbe265a40f8', '905724afe1bc683d'],
  ...['2c6a0b834d75fe19', 'c51fed4a0763928b', 'db7ec13950f4862a', '6fe9b308c2d714a5', 'a2847615fb9e3cd0'],
].flatMap((row) => [...row].map((digit) => Number.parseInt(digit, 16)));

/** Half of the mixing function G. A typed array keeps only the low 64 bits of what it is given. */
function mix(
  v: BigUint64Array,
  a: number,
  b: number,
  c: number,
  d: number,
  word: bigint,
  first: bigint,
  second: bigint,
) {
  v[a] = (v[a] as bigint) + (v[b] as bigint) + word;
  const x = (v[d] as bigint) ^ (v[a] as bigint);
  v[d] = (x >> first) | (x << (64n - first));
  v[c] = (v[c] as bigint) + (v[d] as bigint);
  const y = (v[b] as bigint) ^ (v[c] as bigint);
  v[b] = (y >> second) | (y << (64n - second));
}

export const BLAKE2F: Precompile = {
  quickGas: 1000,
  gas: (input) => (input.length === INPUT_BYTES ? input.readUInt32BE(0) : 0),
  run(input) {
    if (input.length !== INPUT_BYTES || (input.at(-1) as number) > 1) return undefined;
    const words = (start: number, count: number) =>
      BigUint64Array.from({ length: count }, (_, at) => input.readBigUInt64LE(start + 8 * at));
    const [state, message] = [words(4, 8), words(68, 16)];
    const tweaks = [0n, 0n, 0n, 0n, ...words(196, 2), input.at(-1) ? -1n : 0n, 0n];
    const v = BigUint64Array.of(...state, ...IV.map((word, at) => word ^ (tweaks[at] as bigint)));
    for (let round = 0, rounds = input.readUInt32BE(0); round < rounds; round++) {
      for (let step = 0; step < 8; step++) {
        // The first four steps take the columns of a 4 by 4 grid, and the rest its diagonals.
        const [a, slant, at] = [step & 3, step >> 2, 16 * (round % 10) + 2 * step];
        const [b, c, d] = [4 + ((a + slant) & 3), 8 + ((a + 2 * slant) & 3), 12 + ((a + 3 * slant) & 3)];
        mix(v, a, b, c, d, message[SIGMA[at] as number] as bigint, 32n, 24n);
        mix(v, a, b, c, d, message[SIGMA[at + 1] as number] as bigint, 16n, 63n);
      }
    }
    return new Uint8Array(state.map((word, at) => word ^ (v[at] as bigint) ^ (v[at + 8] as bigint)).buffer);
  },
};
