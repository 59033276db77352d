import * as z from 'zod';
import { type ErrorCode, hasCode, UnreachableError, VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import type { Hash, Hex } from '../../chain/hex.js';
import { bytesSchema, whenHot, wordSchema } from '../../chain/schemas.js';
import { isUnseen, parseReply, type Rpc, RpcError, readCanonicalHash, wordsOf } from '../../net/rpc/rpc.js';
import { MAX_PROOF_NODES, type ProvenLeaf, proveSlot } from '../../proofs/account-proof.js';
import { NodeSet } from '../../proofs/node-set.js';
import { requestProof } from '../../proofs/request-proof.js';
import { WindowMoved } from '../storage-fetcher.js';

/** geth takes 1,024, but a reply of this many is a megabyte already. */
const MOST_KEYS = 256;
/** Full batches in a row after which a larger one is tried again. */
const REGROW_AFTER = 32;
/** How geth, reth and Erigon say that a block's trie is gone. */
const TOO_OLD = /missing trie node|historical state|state.*(not available|unavailable)|proof window|pruned/i;
/** Failures that fewer keys may cure. HTTP 413 comes as `bad_reply`. */
export const MAYBE_TOO_MANY: ErrorCode[] = ['proof_refused', 'reply_too_large', 'bad_reply'];

const replySchema = whenHot(
  z.object({
    storageProof: z
      .array(z.object({ key: wordSchema, value: wordSchema, proof: z.array(bytesSchema).max(MAX_PROOF_NODES) }))
      .nullish(),
  }),
);

/** Those of `slots` that a reply proves, and the nodes on their paths by hash. A wrong proof or value is an error. */
export function checkSlots(account: ProvenLeaf, slots: readonly Hash[], reply: unknown) {
  const entries = parseReply(replySchema(), reply, `storage proof of ${account.address}`).storageProof ?? [];
  const asked = new Set(slots);
  const proven = new Set<Hash>();
  const nodes = new Set<Hex>();
  for (const { key, value, proof } of entries.filter((entry) => asked.has(entry.key))) {
    const shown = proveSlot(account, key, new NodeSet(proof));
    if (shown.value !== value) {
      throw new VerificationError(
        'proof_contradicted',
        `The node gives slot ${key} of ${account.address} as ${value}, but its own proof says ${shown.value}. Use another node.`,
      );
    }
    proven.add(key);
    for (const node of shown.proof) nodes.add(node);
  }
  return { proven, nodes: new Map<Hex, Hex>(new NodeSet().add(nodes).map(({ hash, rlp }) => [hash, rlp])) };
}

/** Gets checked storage proofs from a node, in batches of the size that it accepts. */
export class Prober {
  /** Calls of eth_getProof so far. */
  requests = 0;
  keysPerRequest = MOST_KEYS;
  #fullBatches = 0;

  constructor(private readonly rpc: Rpc) {}

  /**
   * The nodes on the paths of the slots in `proven`. The other slots should be asked for again: `keysPerRequest` has
   * then shrunk, and a slot that fails alone is an error.
   */
  async prove(header: Header, account: ProvenLeaf, slots: readonly Hash[]) {
    const reply = await this.#request(header, account, slots);
    let checked: ReturnType<typeof checkSlots>;
    try {
      checked = checkSlots(account, slots, reply);
    } catch (cause) {
      if (!(cause instanceof VerificationError)) throw cause;
      // Proofs are asked for by height, and a block that has only confirmations can be replaced.
      const hash = await readCanonicalHash(this.rpc, header.number).catch(() => undefined);
      if (hash === undefined || hash === header.hash) throw cause;
      throw new WindowMoved(`The node has replaced block ${header.number}. Try again.`, { cause });
    }
    const asked = new Set(slots).size;
    if (checked.proven.size === 0 && asked === 1) {
      throw new VerificationError(
        'proof_withheld',
        `The node leaves the proof of slot ${slots[0]} of ${account.address} out of its reply. Use another node.`,
      );
    }
    this.#adapt(asked, checked.proven.size);
    return checked;
  }

  #adapt(asked: number, proven: number): void {
    if (proven < asked) {
      this.keysPerRequest = Math.min(this.keysPerRequest, proven || Math.floor(asked / 2));
      this.#fullBatches = 0;
    } else if (asked >= this.keysPerRequest && ++this.#fullBatches >= REGROW_AFTER) {
      this.keysPerRequest = Math.min(2 * this.keysPerRequest, MOST_KEYS);
      this.#fullBatches = 0;
    }
  }

  /** A batch that may have been too large gives a reply without proofs. */
  async #request(header: Header, { address }: ProvenLeaf, slots: readonly Hash[]): Promise<unknown> {
    const ask = (keys: readonly Hash[]): Promise<unknown> => {
      this.requests++;
      return requestProof(this.rpc, header, address, keys);
    };
    const moved = (error: unknown): never => {
      throw hasCode(error, ['proof_refused']) ? new WindowMoved(error.message, { cause: error }) : error;
    };
    try {
      return await ask(slots);
    } catch (error) {
      if (!hasCode(error, MAYBE_TOO_MANY)) throw error;
      const { cause } = error;
      if (cause instanceof RpcError && (TOO_OLD.test(cause.text) || isUnseen(cause))) moved(error);
      // Nodes word their refusals freely. A call without keys tells whether the block or the keys were at fault.
      await ask([]).catch(moved);
      if (slots.length > 1) return {};
      if (error.code !== 'proof_refused') throw error;
      throw new UnreachableError(
        'slot_refused',
        `The node proves ${address} at block ${header.number}, but not its slot ${slots[0]}${wordsOf(cause)}. Use another node.`,
        { cause },
      );
    }
  }
}
