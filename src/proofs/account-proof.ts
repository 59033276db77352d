import { Cache } from '../chain/cache.js';
import { type ErrorCode, RefusedError, VerificationError } from '../chain/errors.js';
import { type Address, EMPTY_CODE_HASH, EMPTY_ROOT, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { avalancheKin } from '../chain/rules/unprovable.js';
import { type Leaf, storageWord } from '../trie/decode-node.js';
import { payloadOf, type RlpItem, rlpItems } from '../trie/hex-rlp.js';
import { hashHex } from '../trie/kernel.js';
import type { ProofSource } from './node-set.js';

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
  /** Only a partial account has these: the slots that are proven of it, in ascending order. */
  slots?: ReadonlyMap<Hash, ProvenSlot>;
}

/** What an account proof alone establishes. */
export type ProvenLeaf = Omit<ProvenAccount, 'code' | 'slots'>;

/** Over all partial accounts of a checkpoint. */
export const MAX_PARTIAL_SLOTS = 20_000;

/** A path of 64 nibbles passes at most this many nodes. */
export const MAX_PROOF_NODES = 65;

const ABSENT = { exists: false, nonce: 0n, balance: 0n, codeHash: EMPTY_CODE_HASH, storageRoot: EMPTY_ROOT };

const CAPTURE_AGAIN = 'Capture the proofs again, from another node if this repeats.';

function unproven(code: ErrorCode, what: string, root: string, cause: unknown): VerificationError {
  const problem = `The proof of ${what} does not verify against ${root}: it is altered, cut short, or from another block.`;
  return new VerificationError(code, `${problem} ${CAPTURE_AGAIN}`, { cause });
}

/** Reads an account's leaf, or its absence, out of the nodes under a state root. It keeps only those on the path. */
export function proveAccount(stateRoot: Hash, address: Address, nodes: ProofSource): ProvenLeaf {
  try {
    const { leaf, proof } = nodes.proofOf(stateRoot, address);
    const { exists, nonce, balance, codeHash, storageRoot } = leaf ? accountIn(leaf) : ABSENT;
    return { address, exists, nonce, balance, codeHash, storageRoot, proof };
  } catch (cause) {
    if (cause instanceof RefusedError) throw cause;
    throw unproven('bad_account_proof', `account ${address}`, `state root ${stateRoot}`, cause);
  }
}

/** A leaf that did not change is the same object at the next block. */
const decodedAccounts = new WeakMap<Leaf, typeof ABSENT>();

function accountIn(leaf: Leaf): typeof ABSENT {
  let account = decodedAccounts.get(leaf);
  if (!account) {
    account = decodeAccount(leaf.value);
    decodedAccounts.set(leaf, account);
  }
  return account;
}

const numberIn = (hex: Hex): bigint => (hex === '0x' ? 0n : BigInt(hex));

function decodeAccount(rlp: Hex): typeof ABSENT {
  const items = rlpItems(rlp);
  if (items.length === 4 && !items.some(({ isList }) => isList)) {
    const field = (at: number) => payloadOf(rlp, items[at] as RlpItem) as Hash;
    const storageRoot = field(2);
    const codeHash = field(3);
    if (storageRoot.length === 66 && codeHash.length === 66)
      return { exists: true, nonce: numberIn(field(0)), balance: numberIn(field(1)), codeHash, storageRoot };
  }
  // The fifth item is Avalanche's multi-coin flag.
  if (items.length === 5) throw avalancheKin();
  throw new Error('The leaf is not an account.');
}

/** Code by its hash, so that each block's proofs need not hash it, or hold it, again. */
const codes = new Cache<Hex>((code) => code.length + 200, 32);

/** Code with this hash, if the process has checked some lately. */
export const knownCode = (hash: Hash): Hex | undefined => (hash === EMPTY_CODE_HASH ? '0x' : codes.get(hash));

/** For code that is known to have the leaf's hash. A spread takes many times as long. */
export function joinCode(leaf: ProvenLeaf, code: Hex): ProvenAccount {
  const { address, exists, nonce, balance, codeHash, storageRoot, proof } = leaf;
  return { address, exists, nonce, balance, codeHash, storageRoot, proof, code };
}

/** Completes a proven leaf with its code, which must hash to the leaf's code hash. */
export function withCode(leaf: ProvenLeaf, code: Hex): ProvenAccount {
  const known = knownCode(leaf.codeHash);
  if (known === code) return joinCode(leaf, known);
  const hash = hashHex(code);
  if (hash !== leaf.codeHash) {
    throw new VerificationError(
      'code_mismatch',
      `The code of account ${leaf.address} hashes to ${hash}, but its proof says ${leaf.codeHash}. ${CAPTURE_AGAIN}`,
    );
  }
  codes.set(hash, code);
  return joinCode(leaf, code);
}

export interface ProvenSlot {
  value: Hash;
  /** The trie nodes from the storage root to the leaf, or to where the path ends. */
  proof: Hex[];
}

/** Reads a slot's value, or its absence, out of the nodes under a proven account's storage root. */
export function proveSlot(account: ProvenLeaf, slot: Hash, nodes: ProofSource): ProvenSlot {
  try {
    const { leaf, proof } = nodes.proofOf(account.storageRoot, slot);
    return { value: leaf ? storageWord(leaf.value) : ZERO_HASH, proof };
  } catch (cause) {
    throw unproven(
      'bad_storage_proof',
      `slot ${slot} of ${account.address}`,
      `storage root ${account.storageRoot}`,
      cause,
    );
  }
}

export function proveSlots(account: ProvenLeaf, slots: readonly Hash[], nodes: ProofSource): Map<Hash, ProvenSlot> {
  return new Map(slots.map((slot) => [slot, proveSlot(account, slot, nodes)]));
}

/** The nodes that prove these slots, each once. */
export const nodesOfSlots = (slots: ReadonlyMap<Hash, ProvenSlot>): Hex[] => [
  ...new Set([...slots.values()].flatMap(({ proof }) => proof)),
];
