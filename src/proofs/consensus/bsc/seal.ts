import { RLP } from '@ethereumjs/rlp';
import { secp256k1 } from '@noble/curves/secp256k1.js';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { type Header, headerFields, ITEMS, ORIGINAL_COUNT } from '../../../chain/header.js';
import { addressAt, toBytes } from '../../../chain/hex.js';
import { DESCRIPTIONS } from '../../../chain/rules/descriptions.js';
import { SEAL_BYTES } from './extra-data.js';

const EXTRA_DATA = ITEMS.findIndex(([name]) => name === 'extraData');

/** The chain for which the block's miner sealed it. Unlike a vote, a seal signs the chain id. A genesis has none. */
export function sealedFor(header: Header): number | undefined {
  const { extraData, miner, parentBeaconBlockRoot } = headerFields(header.rlp);
  const extra = toBytes(extraData);
  const items = RLP.decode(toBytes(header.rlp)) as Uint8Array[];
  items[EXTRA_DATA] = extra.subarray(0, -SEAL_BYTES);
  // BEP-402 brought the appended fields under the seal.
  const signed = parentBeaconBlockRoot ? items : items.slice(0, ORIGINAL_COUNT);
  const isSealedFor = (chainId: number): boolean => {
    try {
      const signature = secp256k1.Signature.fromBytes(extra.subarray(-SEAL_BYTES, -1)).addRecoveryBit(
        extra.at(-1) ?? 0,
      );
      const key = signature.recoverPublicKey(keccak_256(RLP.encode([chainId, ...signed])));
      return addressAt(keccak_256(key.toBytes(false).subarray(1)), 12) === miner;
    } catch {
      return false;
    }
  };
  return DESCRIPTIONS.find(({ id, parlia }) => parlia && isSealedFor(id))?.id;
}
