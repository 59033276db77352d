import pMap from 'p-map';
import { inPieces } from '../../chain/collections.js';
import { hasCode } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, type Hex, toQuantity } from '../../chain/hex.js';
import { bytesSchema } from '../../chain/schemas.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { joinCode, knownCode, type ProvenAccount, proveSlots, withCode } from '../../proofs/account-proof.js';
import { checkReply, requestCode, requestProof } from '../../proofs/request-proof.js';
import { SlotTries } from '../../proofs/sparse-trie.js';
import { SAMPLE } from '../crawl/estimate.js';
import { checkSlots, MAYBE_TOO_MANY, Prober } from '../crawl/prober.js';
import type { StorageSamples } from '../crawl/samples.js';

/** So few slots go in one call, which is cheaper than finding out level by level which of their paths have changed. */
const FEW_SLOTS = 16;
/** The most slots that an account's first proof brings along. */
const FIRST_SLOTS = 64;
const CALLS_AT_ONCE = 8;

/** Proves chosen slots of accounts at one block after another, and asks the node only for the trie nodes that are new. */
export class PartialProver {
  readonly #tries = new SlotTries();
  readonly #prober: Prober;

  /** With `samples`, an account's first proof also shows its size, and all storage nodes are kept there for a crawl. */
  constructor(
    private readonly rpc: Rpc,
    private readonly samples?: StorageSamples,
  ) {
    this.#prober = new Prober(rpc);
  }

  /** Takes the slots of accounts that have been verified, at any block. */
  remember(accounts: readonly ProvenAccount[]): void {
    for (const { address, slots } of accounts) this.#tries.remember(address, slots ?? []);
  }

  keepOnly(addresses: readonly Address[]): void {
    const kept = new Set(addresses);
    for (const address of this.#tries.keys()) if (!kept.has(address)) this.#tries.delete(address);
  }

  /** An account that is new here, with the nodes of some slots. Its proof and its code are asked for side by side. */
  async fetch(header: Header, address: Address, slots: readonly Hash[]): Promise<ProvenAccount> {
    const first = [...new Set([...slots.slice(0, FIRST_SLOTS), ...(this.samples ? SAMPLE : [])])];
    const code = this.rpc.request('eth_getCode', [address, toQuantity(header.number)]).catch(() => undefined);
    const reply = await requestProof(this.rpc, header, address, first).catch((error) =>
      hasCode(error, MAYBE_TOO_MANY) ? requestProof(this.rpc, header, address) : Promise.reject(error),
    );
    const leaf = checkReply(header, address, reply);
    this.#keep(address, checkSlots(leaf, first, reply).nodes);
    try {
      return withCode(leaf, knownCode(leaf.codeHash) ?? bytesSchema.parse(await code));
    } catch {
      return joinCode(leaf, await requestCode(this.rpc, header, leaf));
    }
  }

  /** The account as a partial one, with exactly these slots. Throws `WindowMoved` if the node no longer proves the block. */
  async prove(header: Header, account: ProvenAccount, slots: readonly Hash[]): Promise<ProvenAccount> {
    const trie = this.#tries.of(account.address);
    // An empty trie proves every slot already.
    const sorted = account.storageRoot === EMPTY_ROOT ? [] : slots.toSorted();
    const ask = async (asked: Hash[]): Promise<void> => {
      const rest = await pMap(
        inPieces(asked, this.#prober.keysPerRequest),
        async (piece) => {
          const { proven, nodes } = await this.#prober.prove(header, account, piece);
          this.#keep(account.address, nodes);
          return piece.filter((slot) => !proven.has(slot));
        },
        { concurrency: CALLS_AT_ONCE },
      );
      if (rest.some(({ length }) => length > 0)) await ask(rest.flat());
    };
    await trie.prove(account.storageRoot, sorted, ask, sorted.length <= FEW_SLOTS ? sorted : []);
    trie.keepOnly(sorted);
    return { ...account, slots: proveSlots(account, sorted, trie.nodes) };
  }

  #keep(address: Address, nodes: ReadonlyMap<Hex, Hex>): void {
    this.#tries.of(address).nodes.add(nodes.values());
    this.samples?.add(address, nodes);
  }
}
