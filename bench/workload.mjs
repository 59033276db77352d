// A seeded chain for benchmarks: one token-like account of a chosen size, with overwrites and clears, and 63 small ones.
import { createCipheriv, createHash } from 'node:crypto';
import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { ALL_KINDS } from '../dist/chain/block-state.js';
import { decodeHeader } from '../dist/chain/header.js';
import { EMPTY_CODE_HASH, EMPTY_ROOT, toBytes, toHex, toWord, ZERO_HASH } from '../dist/chain/hex.js';
import { LEAF, LEAF_BYTES, subtreeDepth } from '../dist/trie/leaves.js';
import { fillHashedSlots, hashSubtrees, summarizeSubtrees } from '../dist/trie/storage-root.js';
import { address } from '../test/support/hex.mjs';

export const CHAIN = { id: 1337, name: '1337', cancunTime: 0, parlia: false };

export const LARGE = address(0xb16);
const SMALL = Array.from({ length: 63 }, (_, n) => address(0x1000 + n));
export const ACCOUNTS = [LARGE, ...SMALL];

const NONE = new Uint8Array();
/** The lists of a block that changes nothing. */
export const NO_CHANGES = {
  complete: ALL_KINDS,
  storage: NONE,
  balances: NONE,
  nonces: NONE,
  codes: [],
  deleted: NONE,
  unobserved: NONE,
};

const SMALL_SLOTS = 50;
/** Each block adds eleven slots, overwrites three earlier ones and clears one, so ten more are live after it. */
const NEW_PER_BLOCK = 11;

/** A function that returns the next `size` bytes of the stream that `label` seeds. */
export function randomStream(label) {
  const cipher = createCipheriv('aes-256-ctr', createHash('sha256').update(label).digest(), Buffer.alloc(16));
  let pool = Buffer.alloc(0);
  return (size) => {
    if (pool.length < size) pool = cipher.update(Buffer.alloc(Math.max(size, 1 << 20)));
    const bytes = pool.subarray(0, size);
    pool = pool.subarray(size);
    return bytes;
  };
}

/** Leaves in trie order, without the cleared ones. */
function sortedLeaves(leaves) {
  const count = leaves.length / LEAF_BYTES;
  const zero = Buffer.alloc(32);
  // The first 40 bits of the key above a 24-bit index sort natively; the few ties are put right afterwards.
  const order = new BigUint64Array(count).map(
    (_, at) => ((leaves.readBigUInt64BE(at * LEAF_BYTES) >> 24n) << 24n) | BigInt(at),
  );
  const sorted = Buffer.allocUnsafe(leaves.length);
  let size = 0;
  for (const entry of order.sort()) {
    const from = Number(entry & 0xffffffn) * LEAF_BYTES;
    if (zero.compare(leaves, from + LEAF.value, from + LEAF.value + 32) === 0) continue;
    let to = size;
    while (to > 0 && sorted.compare(leaves, from, from + 32, to - LEAF_BYTES, to - LEAF_BYTES + 32) > 0)
      to -= LEAF_BYTES;
    sorted.copyWithin(to + LEAF_BYTES, to, size);
    size += leaves.copy(sorted, to, from, from + LEAF_BYTES);
  }
  return sorted.subarray(0, size);
}

function replaceLeaf(sorted, leaf) {
  let [low, high] = [0, sorted.length / LEAF_BYTES - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted.compare(leaf, 0, 32, middle * LEAF_BYTES, middle * LEAF_BYTES + 32) < 0) low = middle + 1;
    else high = middle;
  }
  leaf.copy(sorted, low * LEAF_BYTES, 0, LEAF_BYTES);
}

export class Workload {
  /** The last block that has been generated. */
  head = -1;
  #random = randomStream('evm-state workload');
  #parent = ZERO_HASH;
  #leaves = new Map();
  /** Once asked for, an account's leaves in trie order. Overwrites keep them current. */
  #sorted = new Map();
  /** The roots of accounts that have not been written since they were hashed. */
  #roots = new Map();
  #blocks;

  /** `size` is the large account's live slots, up to 15 million. */
  static async create(size) {
    const workload = new Workload();
    workload.#blocks = Math.ceil(size / 10);
    for (const account of ACCOUNTS) {
      const leaves = Buffer.alloc((account === LARGE ? workload.#blocks * NEW_PER_BLOCK : SMALL_SLOTS) * LEAF_BYTES);
      for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
        workload.#random(32).copy(leaves, at + LEAF.slot);
        leaves[at + LEAF.known] = 1;
      }
      await fillHashedSlots(leaves);
      workload.#leaves.set(account, leaves);
    }
    return workload;
  }

  /** An account's current leaves, in trie order. */
  leaves(account = LARGE) {
    if (!this.#sorted.has(account)) this.#sorted.set(account, sortedLeaves(this.#leaves.get(account)));
    return this.#sorted.get(account);
  }

  async storageRoot(account = LARGE) {
    if (!this.#roots.has(account)) {
      const leaves = this.leaves(account);
      const depth = subtreeDepth(leaves.length / LEAF_BYTES);
      this.#roots.set(account, summarizeSubtrees(await hashSubtrees([leaves], { depth, checkSlots: false })).root);
    }
    return this.#roots.get(account);
  }

  /** Applies `[account, index, cleared]` writes and returns them as a block's packed storage. */
  #apply(writes) {
    const storage = Buffer.allocUnsafe(writes.length * 84);
    for (const [at, [account, index, cleared]] of writes.entries()) {
      const leaves = this.#leaves.get(account);
      const value = index * LEAF_BYTES + LEAF.value;
      leaves.fill(0, value, value + 32);
      if (!cleared) {
        // Token balances are 6 to 10 bytes long.
        const random = this.#random(11);
        const length = 6 + (random[10] % 5);
        random.copy(leaves, value + 32 - length, 0, length);
        leaves[value + 31] |= 1;
      }
      this.#roots.delete(account);
      if (this.#sorted.has(account)) replaceLeaf(this.#sorted.get(account), leaves.subarray(index * LEAF_BYTES));
      storage.write(account.slice(2), at * 84, 'hex');
      leaves.copy(storage, at * 84 + 20, value + 32, value + 64);
      leaves.copy(storage, at * 84 + 52, value, value + 32);
    }
    return storage;
  }

  /** `count` different slots of the large account that stay live, from those written by the first `blocks` blocks. */
  #overwrites(count, blocks) {
    const picked = new Set();
    while (picked.size < Math.min(count, blocks * 10)) {
      const live = this.#random(4).readUInt32LE() % (blocks * 10);
      picked.add(live + Math.floor(live / 10));
    }
    return [...picked].map((index) => [LARGE, index]);
  }

  #block(storage, header) {
    const number = ++this.head;
    const { hash = toWord(BigInt(number + 1)), stateRoot = ZERO_HASH } = header ?? {};
    const identity = { number, hash, parentHash: this.#parent, stateRoot, timestamp: 1_600_000_000 + number };
    this.#parent = hash;
    return { ...identity, ...NO_CHANGES, storage };
  }

  /** The blocks that build the state. */
  *history() {
    for (let n = 0; n < this.#blocks; n++) {
      const added = Array.from({ length: NEW_PER_BLOCK }, (_, at) => [LARGE, n * NEW_PER_BLOCK + at]);
      const cleared = n > 0 ? [[LARGE, n * NEW_PER_BLOCK - 1, true]] : [];
      const small = n < SMALL_SLOTS ? SMALL.map((account) => [account, n]) : [];
      yield this.#block(this.#apply([...added, ...this.#overwrites(3, n), ...cleared, ...small]));
    }
    yield this.#block(this.#apply([[LARGE, this.#blocks * NEW_PER_BLOCK - 1, true]]));
  }

  /** Blocks that overwrite `count` slots of the large account. */
  *changes(count) {
    const writes = this.#overwrites(count, this.#blocks);
    for (let at = 0; at < writes.length; at += 20) yield this.#block(this.#apply(writes.slice(at, at + 20)));
  }

  /** An empty block with a real header over the current state, and the proofs for it. */
  async seal() {
    const trie = new Trie({ useKeyHashing: true });
    const accounts = [];
    for (const account of ACCOUNTS) {
      const root = await this.storageRoot(account);
      await trie.put(toBytes(account), RLP.encode([1, 0, root, EMPTY_CODE_HASH]));
      accounts.push({
        address: account,
        exists: true,
        nonce: 1n,
        balance: 0n,
        codeHash: EMPTY_CODE_HASH,
        storageRoot: root,
        code: '0x',
      });
    }
    for (const account of accounts)
      account.proof = (await trie.createProof(toBytes(account.address))).map((node) => toHex(node));
    const number = this.head + 1;
    const opening = [this.#parent, ZERO_HASH, address(0), trie.root(), EMPTY_ROOT, EMPTY_ROOT, new Uint8Array(256), 1];
    const header = decodeHeader(
      toHex(RLP.encode([...opening, number, 0, 0, 1_600_000_000 + number, '0x', ZERO_HASH, new Uint8Array(8)])),
    );
    const bundle = { chainId: CHAIN.id, header, headerTrust: 'provider', finality: 'finalized', accounts };
    return { block: this.#block(NONE, header), bundle };
  }
}
