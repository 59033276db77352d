import { keccak_256 } from '@noble/hashes/sha3.js';
import { type Address, addressAt } from '../../chain/hex.js';
import { bytesOf, load, NOTHING, numberAt, type Precompile, padded, unlessInvalid } from './precompile.js';

/** EIP-2 allows only the lower of a signature's two values of s, except in the precompile. */
export function recoverAddress(
  digest: Uint8Array,
  parity: bigint,
  r: bigint,
  s: bigint,
  { lowS }: { lowS: boolean },
): Address | undefined {
  const { secp256k1 } = load<typeof import('@noble/curves/secp256k1.js')>('@noble/curves/secp256k1.js');
  if (parity !== 0n && parity !== 1n) return undefined;
  return unlessInvalid(() => {
    const signature = new secp256k1.Signature(r, s, Number(parity));
    if (lowS && signature.hasHighS()) return undefined;
    return addressAt(keccak_256(signature.recoverPublicKey(digest).toBytes(false).subarray(1)), 12);
  });
}

export const ECREC: Precompile = {
  gas: () => 3000,
  run(input) {
    const [v, r, s] = [numberAt(input, 32), numberAt(input, 64), numberAt(input, 96)];
    const address = recoverAddress(padded(input, 0, 32), v - 27n, r, s, { lowS: false });
    return address ? bytesOf(BigInt(address)) : NOTHING;
  },
};

/** RIP-7212 and EIP-7951, which differ only in their price. */
export const p256Verify = (gas: number): Precompile => ({
  gas: () => gas,
  run(input) {
    const { p256 } = load<typeof import('@noble/curves/nist.js')>('@noble/curves/nist.js');
    const key = Buffer.concat([Uint8Array.of(4), input.subarray(96)]);
    const verify = () =>
      p256.verify(input.subarray(32, 96), input.subarray(0, 32), key, { prehash: false, lowS: false });
    return input.length === 160 && unlessInvalid(verify) ? bytesOf(1n) : NOTHING;
  },
});
