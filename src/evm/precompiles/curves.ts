// What BN254 and BLS12-381 have in common: points as bytes, and the check of a pairing.
import type { BlsCurvePair } from '@noble/curves/abstract/bls.js';
import type { Fp2 } from '@noble/curves/abstract/tower.js';
import type { WeierstrassPoint, WeierstrassPointCons } from '@noble/curves/abstract/weierstrass.js';
import { bytesOf, numberAt } from './precompile.js';

/** One group of a curve, with the bytes of its field's elements. */
export interface Group<Element> {
  Point: WeierstrassPointCons<Element>;
  /** The bytes of one coordinate. */
  size: number;
  read(bytes: Buffer): Element;
  write(element: Element): Buffer;
}

/** Numbers take `size` bytes. EIP-197 writes the imaginary part of a pair first, and EIP-2537 last. */
export function groupsOf(curve: BlsCurvePair, size: number, isImaginaryFirst: boolean): [Group<bigint>, Group<Fp2>] {
  const read = (bytes: Buffer): bigint => {
    const element = numberAt(bytes, 0, size);
    if (element >= curve.fields.Fp.ORDER) throw new RangeError('The number is not in the field.');
    return element;
  };
  const write = (element: bigint): Buffer => bytesOf(element, size);
  const [real, imaginary] = isImaginaryFirst ? [size, 0] : [0, size];
  return [
    { Point: curve.G1.Point, size, read, write },
    {
      Point: curve.G2.Point,
      size: 2 * size,
      read: (bytes) => ({ c0: read(bytes.subarray(real)), c1: read(bytes.subarray(imaginary)) }),
      write: ({ c0, c1 }) => Buffer.concat((isImaginaryFirst ? [c1, c0] : [c0, c1]).map(write)),
    },
  ];
}

/** Throws unless the point is on the curve and, with `inSubgroup`, in the group of prime order. All zeros are infinity. */
export function readPoint<Element>(
  group: Group<Element>,
  bytes: Buffer,
  inSubgroup: boolean,
): WeierstrassPoint<Element> {
  const { Point, size, read } = group;
  const { Fp } = Point;
  const [x, y] = [read(bytes), read(bytes.subarray(size))];
  if (Fp.is0(x) && Fp.is0(y)) return Point.ZERO;
  if (!Fp.eql(Fp.sqr(y), Fp.add(Fp.mul(Fp.sqr(x), x), Point.CURVE().b)))
    throw new RangeError('The point is off the curve.');
  const point = Point.fromAffine({ x, y });
  if (inSubgroup) point.assertValidity();
  return point;
}

export function writePoint<Element>({ write }: Group<Element>, point: WeierstrassPoint<Element>): Buffer {
  const { x, y } = point.toAffine();
  return Buffer.concat([write(x), write(y)]);
}

export function multiplyPoint<Element>(group: Group<Element>, bytes: Buffer): WeierstrassPoint<Element> {
  const scalar = numberAt(bytes, 2 * group.size) % group.Point.Fn.ORDER;
  return readPoint(group, bytes, true).multiplyUnsafe(scalar);
}

/** Whether the product of the pairings is one, as a word. Each item is a point of the first group, then one of the second. */
export function checkPairing(
  curve: BlsCurvePair,
  [first, second]: [Group<bigint>, Group<Fp2>],
  items: Buffer[],
): Buffer {
  const pairs = items
    .map((item) => ({ g1: readPoint(first, item, true), g2: readPoint(second, item.subarray(2 * first.size), true) }))
    .filter(({ g1, g2 }) => !g1.is0() && !g2.is0());
  const { Fp12 } = curve.fields;
  return bytesOf(pairs.length === 0 || Fp12.eql(curve.pairingBatch(pairs), Fp12.ONE) ? 1n : 0n);
}
