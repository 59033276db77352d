import { hasCode } from '../../chain/errors.js';
import { type Address, type Hash, type Hex, toWord } from '../../chain/hex.js';
import type { ProofRequest } from '../../proofs/account-prover.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { Capturer } from '../../proofs/capture.js';
import { trieKey } from '../../proofs/node-set.js';
import { checkReply, requestProof } from '../../proofs/request-proof.js';
import { checkSlots, MAYBE_TOO_MANY } from './prober.js';
import type { NodesByHash } from './trie-walk.js';

/** Hex digits of nodes that are held. Beyond that, the crawl asks for them again. */
const MOST_DIGITS = 64_000_000;

/** The first slot under each child of a trie's root. Their proofs show most of a small trie. */
function coveringSlots(): Hash[] {
  const byNibble = new Map<string, Hash>();
  for (let number = 0n; byNibble.size < 16; number++) {
    const nibble = trieKey(toWord(number)).charAt(2);
    if (!byNibble.has(nibble)) byNibble.set(nibble, toWord(number));
  }
  return [...byNibble.values()];
}

/** The storage nodes that have come before a crawl begins. They are known by hash, so they may be of any block. */
export class StorageSamples {
  readonly #slots = coveringSlots();
  readonly #nodes = new Map<Address, Map<Hex, Hex>>();
  #digits = 0;
  #isRefused = false;

  of(address: Address): NodesByHash | undefined {
    return this.#nodes.get(address);
  }

  add(address: Address, nodes: NodesByHash): void {
    if (this.#digits > MOST_DIGITS) return;
    this.#nodes.set(address, new Map([...(this.#nodes.get(address) ?? []), ...nodes]));
    for (const rlp of nodes.values()) this.#digits += rlp.length;
  }

  /** Captures accounts. The first proof of each also brings a sample of its storage, unless the node refuses that. */
  async capture(capturer: Capturer, accounts: readonly Address[]): Promise<ProofBundle> {
    try {
      return await capturer.capture(accounts, this.#request);
    } catch (error) {
      if (this.#isRefused || !hasCode(error, MAYBE_TOO_MANY)) throw error;
      this.#isRefused = true;
      return capturer.capture(accounts);
    }
  }

  readonly #request: ProofRequest = async (rpc, header, address) => {
    if (this.#isRefused || this.#digits > MOST_DIGITS || this.#nodes.has(address))
      return requestProof(rpc, header, address);
    const reply = await requestProof(rpc, header, address, this.#slots);
    const leaf = checkReply(header, address, reply);
    this.add(address, checkSlots(leaf, this.#slots, reply).nodes);
    return { accountProof: leaf.proof };
  };
}
