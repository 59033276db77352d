import pMap from 'p-map';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_CODE_HASH, type Hash, type Hex } from '../chain/hex.js';
import { blockWrites } from '../chain/rules/fork-reads.js';
import { abortScope } from '../chain/scope.js';
import type { Rpc } from '../net/rpc/rpc.js';
import { joinCode, type ProvenAccount, type ProvenLeaf, proveAccount } from './account-proof.js';
import { checkReply, ProofRefused, requestCode } from './request-proof.js';
import { SparseTrie } from './sparse-trie.js';

/** Gets an account's eth_getProof reply, unchecked, as `requestProof` does. */
export type ProofRequest = (rpc: Rpc, header: Header, address: Address) => Promise<unknown>;

/** Enough open calls to keep a client's batches full. */
const AT_ONCE = { concurrency: 400 };

/** Proves accounts at one block after another, and asks the node only for the nodes and the code that are new. */
export class AccountProver {
  readonly trie = new SparseTrie<Address>();
  #codes = new Map<Hash, Hex>();

  constructor(private readonly rpc: Rpc) {}

  /** Takes accounts that have been verified, at any block. */
  remember(accounts: readonly ProvenAccount[]): void {
    for (const { address, proof, codeHash, code } of accounts) {
      this.trie.remember(address, proof);
      this.#codes.set(codeHash, code);
    }
  }

  /** Gets the nodes that prove these accounts, those of the `likely` ones first. If it throws, all that have come are kept. */
  fetchNodes(
    header: Header,
    addresses: readonly Address[],
    request: ProofRequest,
    likely: Address[] = [],
  ): Promise<void> {
    const ask = async (asked: Address[]): Promise<void> => {
      const replies = new Map<Address, unknown>();
      try {
        await this.#each(asked, async (rpc, address) => replies.set(address, await request(rpc, header, address)));
      } finally {
        // The node's proof window is closing, so nothing is checked while proofs are still to come.
        for (const [address, reply] of replies) this.trie.nodes.add(checkReply(header, address, reply).proof);
      }
    };
    const written = blockWrites(header).filter((address) => addresses.includes(address));
    return this.trie.prove(header.stateRoot, addresses, ask, [...written, ...likely]);
  }

  /** The accounts whose nodes `fetchNodes` has got, with their code. All others are forgotten. */
  async accounts(header: Header, addresses: readonly Address[]): Promise<ProvenAccount[]> {
    const leaves = addresses.map((address) => proveAccount(header.stateRoot, address, this.trie));
    const codes = this.#codes.set(EMPTY_CODE_HASH, '0x');
    // Accounts with the same code hash, such as a factory's children, share one request.
    const owners = new Map<Hash, ProvenLeaf>();
    for (const leaf of leaves) owners.set(leaf.codeHash, leaf);
    const lacking = [...owners.values()].filter(({ codeHash }) => !codes.has(codeHash));
    await this.#each(lacking, async (rpc, leaf) => codes.set(leaf.codeHash, await requestCode(rpc, header, leaf)));
    this.trie.keepOnly(addresses);
    this.#codes = new Map(Array.from(owners.keys(), (hash) => [hash, codes.get(hash) as Hex]));
    return leaves.map((leaf) => joinCode(leaf, codes.get(leaf.codeHash) as Hex));
  }

  /**
   * A failure withdraws the calls that still wait their turn: under a rate limit, they would use up the next window.
   * After a refusal, those that have been sent are waited for, since their answers are worth keeping.
   */
  async #each<Item>(items: Iterable<Item>, work: (rpc: Rpc, item: Item) => Promise<unknown>): Promise<void> {
    const { signal, end } = abortScope();
    const rpc: Rpc = { request: (method, params) => this.rpc.request(method, params, signal) };
    const endIfRefused = (error: unknown) => (error instanceof ProofRefused ? end(error) : Promise.reject(error));
    try {
      await pMap(items, (item) => signal.aborted || work(rpc, item).catch(endIfRefused), AT_ONCE);
      signal.throwIfAborted();
    } finally {
      end();
    }
  }
}
