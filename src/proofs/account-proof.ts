import { RLP } from '@ethereumjs/rlp';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { Cache } from '../chain/cache.js';
import { type ErrorCode, RefusedError, VerificationError } from '../chain/errors.js';
import {
  type Address,
  EMPTY_CODE_HASH,
  EMPTY_ROOT,
  type Hash,
  type Hex,
  hashAt,
  toBigInt,
  toBytes,
  ZERO_HASH,
} from '../chain/hex.js';
import { avalancheKin } from '../chain/rules/unprovable.js';
import { storageWord } from '../trie/decode-node.js';
import { hashBytes } from '../trie/kernel.js';
import type { NodeSet } from './node-set.js';

/** An account as its leaf in the state trie has it. An absent one has zeros, EMPTY_CODE_HASH and EMPTY_ROOT. */
export interface ProvenAccount {
  address: Address;
  exists: boolean;
  nonce: bigint;
  balance: bigint;
  codeHash: Hash;
  storageRoot: Hash;
  code: Hex;
  /** The trie nodes from the state root to the leaf, or to where the path ends. */
  proof: Hex[];
}

/** What an account proof alone establishes: all but the code. */
export type ProvenLeaf = Omit<ProvenAccount, 'code'>;

/** A path of 64 nibbles passes at most this many nodes. */
export const MAX_PROOF_NODES = 65;

const ABSENT = { exists: false, nonce: 0n, balance: 0n, codeHash: EMPTY_CODE_HASH, storageRoot: EMPTY_ROOT };

const CAPTURE_AGAIN = 'Capture the proofs again, from another node if this repeats.';

function unproven(code: ErrorCode, what: string, root: string, cause: unknown): VerificationError {
  const problem = `The proof of ${what} does not verify against ${root}: it is altered, cut short, or from another block.`;
  return new VerificationError(code, `${problem} ${CAPTURE_AGAIN}`, { cause });
}

/** Reads an account's leaf, or its absence, out of the nodes under a state root. It keeps only those on the path. */
export function proveAccount(stateRoot: Hash, address: Address, nodes: NodeSet): ProvenLeaf {
  try {
    const { value, proof } = nodes.lookUp(stateRoot, keccak_256(toBytes(address)));
    return { address, ...(value ? decodeAccount(value) : ABSENT), proof };
  } catch (cause) {
    if (cause instanceof RefusedError) throw cause;
    throw unproven('bad_account_proof', `account ${address}`, `state root ${stateRoot}`, cause);
  }
}

function decodeAccount(leaf: Uint8Array): typeof ABSENT {
  const items = RLP.decode(leaf);
  if (Array.isArray(items) && items.length === 4 && items.every((item) => item instanceof Uint8Array)) {
    const [nonce, balance, storageRoot, codeHash] = items;
    if (nonce && balance && storageRoot?.length === 32 && codeHash?.length === 32) {
      const hashes = { codeHash: hashAt(codeHash), storageRoot: hashAt(storageRoot) };
      return { exists: true, nonce: toBigInt(nonce), balance: toBigInt(balance), ...hashes };
    }
  }
  // The fifth item is Avalanche's multi-coin flag.
  if (Array.isArray(items) && items.length === 5) throw avalancheKin();
  throw new Error('The leaf is not an account.');
}

/** Code by its hash, so that each block's proofs need not hash it, or hold it, again. */
const codes = new Cache<Hex>((code) => code.length + 200, 32);

/** Code with this hash, if the process has checked some lately. */
export const knownCode = (hash: Hash): Hex | undefined => (hash === EMPTY_CODE_HASH ? '0x' : codes.get(hash));

/** Completes a proven leaf with its code, which must hash to the leaf's code hash. */
export function withCode(leaf: ProvenLeaf, code: Hex): ProvenAccount {
  const known = knownCode(leaf.codeHash);
  if (known === code) return { ...leaf, code: known };
  const hash = hashBytes(toBytes(code));
  if (hash !== leaf.codeHash) {
    throw new VerificationError(
      'code_mismatch',
      `The code of account ${leaf.address} hashes to ${hash}, but its proof says ${leaf.codeHash}. ${CAPTURE_AGAIN}`,
    );
  }
  codes.set(hash, code);
  return { ...leaf, code };
}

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
    throw unproven(
      'bad_storage_proof',
      `slot ${slot} of ${account.address}`,
      `storage root ${account.storageRoot}`,
      cause,
    );
  }
}
