import { UnreachableError, VerificationError } from '../../../chain/errors.js';
import type { Header } from '../../../chain/header.js';
import type { Hash } from '../../../chain/hex.js';
import { headerFromBlock } from '../../../net/rpc/block-header.js';
import { blockCall, isUnseen, type Rpc, readFinalized, requestPatiently } from '../../../net/rpc/rpc.js';
import { requestAncestors } from '../../ancestors.js';
import { EPOCH_GRID } from './rules.js';

/** Several block times, for a block that is yet to be sealed. */
const NEXT_BLOCK_MS = 3000;

export const missingHeader = (block: number | Hash): UnreachableError =>
  new UnreachableError(
    'missing_block',
    `The node does not have block ${block}, which the proof of finality needs. Use a node that has it, or give a newer --trusted-hash.`,
  );

/** Headers as the node gives them. Each has the hash or the number that was asked for, and nothing else is known of it. */
export class NodeHeaders {
  #ahead = new Map<number, Promise<Header | undefined>>();

  constructor(
    private readonly rpc: Rpc,
    private readonly signal?: AbortSignal,
  ) {}

  /** The node's newest header, and the number that it calls finalized. */
  async tip(): Promise<{ newest: Header | undefined; claimed: number }> {
    const [newest, final] = await Promise.all([
      this.#request(...blockCall('latest')),
      readFinalized(this.rpc, { signal: this.signal }),
    ]);
    return { newest, claimed: final.number };
  }

  async withHash(hash: Hash): Promise<Header | undefined> {
    const header = await this.#request('eth_getBlockByHash', [hash, false]);
    if (header && header.hash !== hash) throw wrongBlock(hash, header.hash);
    return header;
  }

  /** It waits a little for a block that the node does not have yet. */
  async at(number: number): Promise<Header | undefined> {
    const asked = this.#ahead.get(number);
    this.#ahead.delete(number);
    const header = (await asked) ?? (await this.#request(...blockCall(number), NEXT_BLOCK_MS));
    if (header && header.number !== number) throw wrongBlock(number, header.number);
    return header;
  }

  /** Asks at once for blocks that `at` is about to need, in place of any earlier such list. */
  fetchAhead(numbers: readonly number[]): void {
    this.#ahead = new Map(numbers.map((number) => [number, this.#request(...blockCall(number), 0)]));
    void Promise.allSettled(this.#ahead.values());
  }

  /** The ancestors of a header down to block `last`, parent first, each proven by the hash in its child. */
  async *before(header: Header, last = 0): AsyncGenerator<Header> {
    for (let child = header; child.number > last; ) {
      const end = Math.max(child.number - 1 - ((child.number - 1) % EPOCH_GRID), last);
      for await (const parent of requestAncestors(this.rpc, child, child.number - end, [])) {
        if (parent.number !== child.number - 1) throw wrongBlock(child.number - 1, parent.number);
        child = parent;
        yield parent;
      }
      if (child.number > end) throw missingHeader(child.number - 1);
    }
  }

  /** The header itself, or its ancestor, at this height. */
  async ancestorOf(header: Header, number: number): Promise<Header> {
    let found = header;
    for await (const parent of this.before(header, number)) found = parent;
    return found;
  }

  async #request(method: string, params: unknown[], patienceMs?: number): Promise<Header | undefined> {
    const block = await requestPatiently(this.rpc, method, params, { patienceMs, signal: this.signal }).catch(
      (error) => (isUnseen(error) ? null : Promise.reject(error)),
    );
    return block === null ? undefined : headerFromBlock(block);
  }
}

const wrongBlock = (wanted: number | Hash, sent: number | Hash): VerificationError =>
  new VerificationError(
    'wrong_block',
    `The node was asked for block ${wanted} and sent block ${sent}. Use another node.`,
  );
