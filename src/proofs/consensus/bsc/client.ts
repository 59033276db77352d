import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { RefusedError, UnreachableError, VerificationError } from '../../../chain/errors.js';
import type { Header } from '../../../chain/header.js';
import type { Hash } from '../../../chain/hex.js';
import { type Progress, SILENT } from '../../../chain/progress.js';
import type { LightClient, LightClientOptions } from '../light-client.js';
import { attestationsFor, CARRIER_DISTANCE, nextTrustedSet, replacedBlock, sourceOf } from './epochs.js';
import { type Attestation, readExtraData } from './extra-data.js';
import { NodeHeaders } from './node-headers.js';
import { finalizes, nextEpoch, nextSwitch } from './rules.js';
import { assertRecent, type TrustedSet, trustFrom } from './trusted-set.js';
import { assertVotes } from './votes.js';

/** Epochs whose headers are asked for together, and that are saved together. */
const EPOCHS_AT_ONCE = 32;
/** Without a new set, the state is saved once it has gained this much time. */
const SAVE_EVERY_SECONDS = 600;
/** How far past a block that the node calls final its votes are looked for. */
const SEARCHED_HEADERS = 64;
/** A block below those that votes can prove is reached by parent hashes, at a request each. */
const LONGEST_DESCENT = 10_000;

type Options = LightClientOptions<TrustedSet> & { progress: Progress };

export const openBscClient = ({ progress = SILENT, ...options }: LightClientOptions): LightClient =>
  new BscClient({ ...(options as LightClientOptions<TrustedSet>), progress });

/** Verifies one signature for each block that it proves, and one for each epoch on the way. */
class BscClient implements LightClient {
  readonly chainId: number;
  readonly #node: NodeHeaders;
  readonly #turns = new PQueue({ concurrency: 1 });
  readonly #proven = new LRUCache<Hash, Header>({ max: 256 });
  #trusted: TrustedSet | undefined;
  #saved: TrustedSet | undefined;
  #newest: Header | undefined;

  constructor(private readonly options: Options) {
    this.chainId = options.chainId;
    this.#node = new NodeHeaders(options.rpc, options.signal);
    this.#trusted = this.#saved = options.state;
  }

  newestFinal(): Promise<Header> {
    return this.#turns.add(async () => {
      const before = this.#trusted?.set;
      let { newest, claimed } = await this.#node.tip();
      const { set, floor } = await this.#reach(claimed);
      // That may have taken longer than the node proves a block.
      if (set !== before) ({ newest, claimed } = await this.#node.tip());
      const lowest = Math.max(floor, this.options.lowest ?? 0, this.#newest?.number ?? 0);
      const votes = newest && readExtraData(this.chainId, newest).attestation;
      // A node also counts votes that no header holds yet, so it is often one block ahead.
      if (votes && finalizes(votes) && votes.source.number >= Math.max(lowest, claimed - 1)) return this.#accept(votes);
      if (this.#newest && this.#newest.number >= Math.max(lowest, claimed)) return this.#newest;
      return this.#proveFrom(Math.max(lowest, claimed), claimed);
    });
  }

  async assertFinal(header: Header): Promise<void> {
    if (this.#proven.has(header.hash)) return;
    await this.#turns.add(async () => {
      const { floor } = await this.#reach(header.number);
      if (floor - header.number > LONGEST_DESCENT) {
        throw new RefusedError(
          'before_trusted_block',
          `Block ${header.number} lies more than ${LONGEST_DESCENT} blocks before the trusted one. Give an earlier --trusted-hash, or the block's own hash as --expected-hash instead.`,
        );
      }
      const { claimed } = await this.#node.tip();
      const above = await this.#proveFrom(Math.max(floor, header.number), claimed);
      const final = await this.#node.ancestorOf(above, header.number);
      if (final.hash !== header.hash) throw replacedBlock(header, final);
      this.#proven.set(header.hash, header);
    });
  }

  /** The first block from `wanted` on that the node's headers finalize. `claimed` is what the node calls final. */
  async #proveFrom(wanted: number, claimed: number): Promise<Header> {
    let hasSeenVotes = false;
    const last = Math.max(wanted, claimed) + SEARCHED_HEADERS;
    for await (const votes of attestationsFor(this.chainId, this.#node, wanted, last)) {
      if (finalizes(votes) && votes.source.number >= wanted) return this.#accept(votes);
      hasSeenVotes = true;
    }
    if (claimed < wanted && !hasSeenVotes) {
      throw new UnreachableError(
        'node_behind',
        `The node is behind: its final block is ${claimed}, and block ${wanted} at least is needed. Wait for it to catch up, or use another node.`,
      );
    }
    const found = hasSeenVotes ? 'the votes after it only justify blocks, and finalize none' : 'no votes follow it';
    throw new VerificationError(
      'unproven_finality',
      `The node does not prove block ${wanted} final: ${found}. Try again, or use another node. If BSC has changed its rules of voting, upgrade evm-state.`,
    );
  }

  /** The source of finalizing votes, at or above the floor. */
  async #accept(votes: Attestation): Promise<Header> {
    const known = this.#proven.get(votes.source.hash);
    if (known?.number === votes.source.number) return known;
    const trusted = await this.#reach(votes.source.number);
    await assertVotes(votes, trusted.set);
    const header = await sourceOf(votes, this.#node);
    this.#trusted = { ...trusted, time: Math.max(trusted.time, header.timestamp) };
    await this.#save();
    this.#proven.set(header.hash, header);
    if (header.number >= (this.#newest?.number ?? 0)) this.#newest = header;
    return header;
  }

  /** Goes on to the set whose votes finalize this block, unless it is past that already. */
  async #reach(number: number): Promise<TrustedSet> {
    const { chainId } = this;
    this.#trusted ??= await trustFrom(this.options, this.#node, number);
    assertRecent(this.#trusted.time, 'The last verified block');
    const from = this.#trusted.set.number;
    for (let count = 0; nextSwitch(chainId, this.#trusted.set) <= number + 1; count++) {
      if (count % EPOCHS_AT_ONCE === 0) {
        await this.#save();
        this.#fetchEpochs(this.#trusted, number);
      }
      this.#trusted = await nextTrustedSet(chainId, this.#node, this.#trusted);
      const done = this.#trusted.set.number - from;
      if (count > 0)
        this.options.progress.step({ task: 'Verifying votes', unit: 'blocks', done, total: number - from });
    }
    await this.#save();
    return this.#trusted;
  }

  #fetchEpochs({ set }: TrustedSet, last: number): void {
    const numbers: number[] = [];
    for (let { number } = set; numbers.length < 2 * EPOCHS_AT_ONCE; numbers.push(number, number + CARRIER_DISTANCE)) {
      number = nextEpoch(this.chainId, { ...set, number });
      if (number > last) break;
    }
    this.#node.fetchAhead(numbers);
  }

  async #save(): Promise<void> {
    const [trusted, saved] = [this.#trusted, this.#saved];
    if (!trusted || (trusted.set === saved?.set && trusted.time - saved.time < SAVE_EVERY_SECONDS)) return;
    await this.options.save?.(trusted);
    this.#saved = trusted;
  }
}
