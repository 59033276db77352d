// Made-up validators of BSC and their votes, with real signatures.
import { RLP } from '@ethereumjs/rlp';
import { bls12_381 } from '@noble/curves/bls12-381.js';
import { keccak256 as keccak, toBytes, toHex } from 'viem';
import { address, word } from './hex.mjs';

const { G1, fields, longSignatures } = bls12_381;
const TAG = 'BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_';

const pointOf = (secret) => G1.Point.BASE.multiply(secret);

/** Validators in the order of these numbers, from which their addresses and keys are made. */
export const validators = (...numbers) =>
  numbers.map((number) => {
    const secret = BigInt(keccak(toBytes(word(number)))) % fields.Fr.ORDER;
    return { address: address(number), secret, voteKey: toHex(pointOf(secret).toBytes()) };
  });

/** A validator whose key makes the sum of all keys its own, so that it alone signs for them. It needs none of their secrets. */
export function canceller(number, others) {
  const [{ address, secret }] = validators(number);
  const point = others.reduce(
    (sum, { voteKey }) => sum.subtract(G1.Point.fromBytes(toBytes(voteKey))),
    pointOf(secret),
  );
  return { address, secret, voteKey: toHex(point.toBytes()) };
}

/** Votes as a header holds them, in hex digits. `voters` are indexes of the set, and `signers` the validators who sign. */
export function attestation(source, target, voters, signers) {
  const data = [source.number, source.hash, target.number, target.hash];
  const secret = signers.reduce((sum, signer) => fields.Fr.add(sum, signer.secret), 0n);
  const signature = longSignatures.hash(toBytes(keccak(RLP.encode(data))), TAG).multiplyUnsafe(secret);
  const bits = voters.reduce((sum, at) => sum + (1n << BigInt(at)), 0n);
  return toHex(RLP.encode([bits, signature.toBytes(), data, ''])).slice(2);
}
