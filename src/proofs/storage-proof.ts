import { keccak_256 } from '@noble/hashes/sha3.js';
import { VerificationError } from '../chain/errors.js';
import { type Hash, type Hex, toBytes, ZERO_HASH } from '../chain/hex.js';
import { storageWord } from '../trie/decode-node.js';
import type { ProvenLeaf } from './account-proof.js';
import type { NodeSet } from './node-set.js';

export interface ProvenSlot {
  value: Hash;
  /** The trie nodes from the storage root to the leaf, or to where the path ends. */
  proof: Hex[];
}

/** Reads a slot's value, or its absence, out of the nodes under a proven account's storage root. */
export function proveSlot(account: ProvenLeaf, slot: Hash, nodes: NodeSet): ProvenSlot {
  try {
    const { value, proof } = nodes.lookUp(account.storageRoot, keccak_256(toBytes(slot)));
    return { value: value ? storageWord(value) : ZERO_HASH, proof };
  } catch (cause) {
    throw new VerificationError(
      'bad_storage_proof',
      `The proof of slot ${slot} of ${account.address} does not verify against storage root ${account.storageRoot}: ` +
        'it is altered, cut short, or from another block. Capture the proofs again, from another node if this repeats.',
      { cause },
    );
  }
}
