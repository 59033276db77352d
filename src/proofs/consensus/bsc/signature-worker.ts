import { bls12_381 } from '@noble/curves/bls12-381.js';
import { LRUCache } from 'lru-cache';
import { getOrAdd } from '../../../chain/collections.js';
import { type Hex, toBytes } from '../../../chain/hex.js';

export interface Signed {
  keys: readonly Hex[];
  message: Hex;
  signature: Hex;
}

const { G1, longSignatures } = bls12_381;
type Point = typeof G1.Point.BASE;
/** The scheme with proofs of possession. The library's default is another. */
const TAG = 'BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_';

/** Decoding a set's keys takes longer than verifying a signature. */
const points = new LRUCache<Hex, Point>({ max: 512 });

/** The thread's entry: whether the owners of all the keys signed. A key or a signature that is no point of its group fails. */
export default function isSigned({ keys, message, signature }: Signed): boolean {
  try {
    const voters = keys.map((key) => getOrAdd<Hex, Point>(points, key, () => G1.Point.fromBytes(toBytes(key))));
    const sum = voters.reduce((total, point) => total.add(point));
    if (sum.is0() || voters.some((point) => point.is0())) return false;
    return longSignatures.verify(toBytes(signature), longSignatures.hash(toBytes(message), TAG), sum);
  } catch {
    return false;
  }
}
