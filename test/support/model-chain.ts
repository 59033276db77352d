import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { ALL_KINDS, packBlockState } from '../../src/chain/block-state.js';
import { decodeHeader } from '../../src/chain/header.js';
import { EMPTY_CODE_HASH, EMPTY_ROOT, keccak, toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pageOf } from '../../src/checkpoint/read/page.js';
import { ingest } from '../../src/runner/ingest.js';
import { address, word } from './hex.mjs';

export { address, word };

export const CHAIN = { id: 1337, name: '1337', cancunTime: 0, parlia: false };

/** Slots `from` to `from + count - 1`, each holding `value(slot)`. */
export const slots = (count, from = 0, value = (slot) => slot + 1) =>
  Array.from({ length: count }, (_, at) => [from + at, value(from + at)]);

const hashedSlots = new Map();
export function hashedSlot(slot) {
  if (!hashedSlots.has(slot)) hashedSlots.set(slot, keccak(toBytes(slot)));
  return hashedSlots.get(slot);
}

/** A chain kept in plain maps, with real headers and proofs from @ethereumjs/trie: the oracle for the pipeline. */
export class ModelChain {
  blocks = [];
  headers = [];
  /** Of the blocks from now on. A node's trace is asked for only if it is not the empty root. */
  transactionsRoot = EMPTY_ROOT;
  #states = [];
  #stateTrie = new Trie({ useKeyHashing: true });
  #storageTrie = new Trie();

  get head() {
    return this.blocks.length - 1;
  }

  /** Adds a block. Each change is `{ address, deleted?, storage?: [[slot, value]], balance?, nonce?, code? }`. */
  async mine(...changes) {
    const state = new Map(this.#states.at(-1));
    const lists = { storage: [], balances: [], nonces: [], codes: [], deleted: [] };
    if (state.size === 0) changes.push({ address: address(0xfee), balance: 1 });
    this.#stateTrie.root(toBytes(this.headers.at(-1)?.stateRoot ?? EMPTY_ROOT));
    for (const { address, deleted, storage, balance, nonce, code } of changes) {
      if (deleted) {
        lists.deleted.push(address);
        state.delete(address);
        await this.#stateTrie.del(toBytes(address));
        if ([storage, balance, nonce, code].every((field) => field === undefined)) continue;
      }
      const account = {
        balance: 0n,
        nonce: 0n,
        code: '0x',
        storageRoot: EMPTY_ROOT,
        storage: new Map(),
        ...state.get(address),
      };
      if (balance !== undefined) lists.balances.push({ address, balance: BigInt(balance) });
      if (nonce !== undefined) lists.nonces.push({ address, nonce: BigInt(nonce) });
      if (code !== undefined) lists.codes.push({ address, code });
      Object.assign(account, {
        balance: BigInt(balance ?? account.balance),
        nonce: BigInt(nonce ?? account.nonce),
        code: code ?? account.code,
      });
      if (storage) await this.#write(address, account, storage, lists);
      state.set(address, account);
      const leaf = [account.nonce, account.balance, account.storageRoot, keccak(toBytes(account.code))];
      await this.#stateTrie.put(toBytes(address), RLP.encode(leaf));
    }
    const number = this.blocks.length;
    const [parent, root] = [this.headers.at(-1)?.hash ?? ZERO_HASH, this.#stateTrie.root()];
    const opening = [parent, ZERO_HASH, address(0), root, this.transactionsRoot, EMPTY_ROOT, new Uint8Array(256), 1];
    const { timestamp, extraData } = this.sealOf(number);
    const header = decodeHeader(
      toHex(RLP.encode([...opening, number, 30_000_000, 0, timestamp, extraData, ZERO_HASH, new Uint8Array(8)])),
    );
    this.headers.push(header);
    this.#states.push(state);
    this.blocks.push({ header, lists });
    return number;
  }

  /** What consensus puts into the next header. */
  sealOf(number) {
    return { timestamp: 1_600_000_000 + number, extraData: '0x' };
  }

  async #write(address, account, writes, lists) {
    account.storage = new Map(account.storage);
    this.#storageTrie.root(toBytes(account.storageRoot));
    for (const [slot, value] of new Map(writes.map(([slot, value]) => [word(slot), word(value)]))) {
      lists.storage.push({ address, slot, value });
      const key = toBytes(hashedSlot(slot));
      if (value === ZERO_HASH) account.storage.delete(slot);
      else account.storage.set(slot, value);
      await (value === ZERO_HASH ? this.#storageTrie.del(key) : this.#storageTrie.put(key, RLP.encode(BigInt(value))));
    }
    account.storageRoot = toHex(this.#storageTrie.root());
  }

  async mineEmpty(count) {
    for (let at = 0; at < count; at++) await this.mine();
  }

  /** Forgets the blocks above `number`, so that others can take their place. */
  reorganize(number) {
    for (const list of [this.blocks, this.headers, this.#states]) list.length = number + 1;
  }

  /** An account's storage as pages give it. */
  entries(account, number = this.head) {
    return [...(this.#states[number].get(account)?.storage ?? [])]
      .map(([slot, value]) => ({ hashed_slot: hashedSlot(slot), slot, value }))
      .sort((a, b) => (a.hashed_slot < b.hashed_slot ? -1 : 1));
  }

  async bundle(accounts, number = this.head) {
    const header = this.headers[number];
    this.#stateTrie.root(toBytes(header.stateRoot));
    const proven = [];
    for (const address of accounts.toSorted()) {
      const account = this.#states[number].get(address);
      const { nonce = 0n, balance = 0n, code = '0x', storageRoot = EMPTY_ROOT } = account ?? {};
      const proof = (await this.#stateTrie.createProof(toBytes(address))).map((node) => toHex(node));
      const codeHash = account ? keccak(toBytes(code)) : EMPTY_CODE_HASH;
      proven.push({ address, exists: account !== undefined, nonce, balance, codeHash, storageRoot, code, proof });
    }
    return { chainId: CHAIN.id, header, headerTrust: 'provider', finality: 'finalized', accounts: proven };
  }

  /** The `storageProof` of an eth_getProof reply. */
  async storageProofs(account, keys, number = this.head) {
    const { storageRoot = EMPTY_ROOT, storage = new Map() } = this.#states[number].get(account) ?? {};
    const trie = this.#storageTrie.shallowCopy();
    trie.root(toBytes(storageRoot));
    const entries = [];
    for (const key of keys) {
      const proof = (await trie.createProof(toBytes(hashedSlot(key)))).map((node) => toHex(node));
      entries.push({ key, value: storage.get(key) ?? ZERO_HASH, proof });
    }
    return entries;
  }

  /** One block as a source gives it for these accounts. `alter` may change the lists first. */
  blockState(number, accounts, { complete = ALL_KINDS, alter = (_lists, _number) => {} } = {}) {
    const { header, lists } = this.blocks[number];
    const chosen = (list) => list.filter((entry) => accounts.includes(entry.address ?? entry));
    const own = Object.fromEntries(Object.entries(lists).map(([name, list]) => [name, chosen(list)]));
    alter(own, number);
    return packBlockState(header, complete, own);
  }

  /** A source of this chain. `order` turns the requested block numbers into those that are delivered. */
  source({ order = (numbers) => numbers, name = 'files', ...options } = {}) {
    const chain = this;
    return {
      name,
      finality: 'finalized',
      async *blocks({ accounts, startBlock, stopBlock = Number.POSITIVE_INFINITY }) {
        const numbers = [...chain.blocks.keys()].filter((number) => number >= startBlock && number < stopBlock);
        for (const number of order(numbers)) yield chain.blockState(number, accounts, options);
      },
    };
  }

  ingest(store, accounts, options = {}) {
    return ingest(store, {
      chain: CHAIN,
      accounts: accounts.toSorted(),
      startBlock: 0,
      source: this.source(),
      ...options,
    });
  }

  /** Ingests up to the head and publishes a checkpoint there. */
  async checkpoint(store, accounts, options = {}) {
    await this.ingest(store, accounts);
    return createCheckpoint(store, { bundle: await this.bundle(accounts), ...options });
  }
}

/** All of an account's storage in a checkpoint, page by page. */
export async function pageOut(store, checkpoint, account, limit = 100_000) {
  const entries = [];
  for (let cursor; cursor !== null; ) {
    const page = await pageOf(store, checkpoint, { address: account, limit, cursor });
    entries.push(...page.storage);
    cursor = page.next_cursor;
  }
  return entries;
}
