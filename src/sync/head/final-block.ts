import type { BlockRef } from '../../chain/block-state.js';
import { UnreachableError, VerificationError } from '../../chain/errors.js';
import { claimedHashOf, type Rpc, readFinalized } from '../../net/rpc/rpc.js';
import type { LightClient } from '../../proofs/consensus/light-client.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';

/** The pause between two proofs of finality, since each costs about as much CPU as a block does. */
const PROVE_AGAIN_MS = { proven: 2000, failed: 500 };
/** The head goes on for so long while the node does not answer for the votes. */
const UNPROVEN_MS = 10_000;

/** Finds out which of the blocks in memory are final: by the light client if there is one, and else by the node's word. */
export class FinalBlock {
  /** The highest block that is known to be final, in memory or not. */
  number = -1;
  /** The light client's work, which no block waits for. It never rejects. */
  proving: Promise<void> | undefined;
  /** The final blocks that the head has yet to reach, lowest first. */
  #ahead: BlockRef[] = [];
  #proven: BlockRef | undefined;
  #proveAfter = 0;
  #failure: { error: unknown; since: number } | undefined;

  constructor(
    private readonly rpc: Rpc,
    private readonly blocks: RecentBlocks,
    private readonly confirmations: number | undefined,
    private readonly lightClient?: LightClient,
  ) {}

  /** Called for each block, and now and then while none comes. `mark` follows. */
  async ask(announced: number): Promise<void> {
    if (this.lightClient) {
      if (!this.proving && performance.now() >= this.#proveAfter) this.proving = this.#prove(this.lightClient);
    } else if (this.confirmations === undefined) {
      const { number, block } = await readFinalized(this.rpc, { patienceMs: 0 });
      this.#learn({ number, hash: claimedHashOf(block, 'finalized block') });
    } else this.number = announced - this.confirmations;
  }

  /** Throws if these blocks pass by the one that votes have proven, or while the node's votes are refused. */
  assertMayServe(path: readonly BlockRef[]): void {
    const [proven, failure] = [this.#proven, this.#failure];
    if (failure && (!(failure.error instanceof UnreachableError) || performance.now() - failure.since > UNPROVEN_MS))
      throw failure.error;
    if (proven && path.some(({ number, hash }) => number === proven.number && hash !== proven.hash))
      throw offTheFinalChain(proven);
  }

  /** Says whether another block has become final. If votes have finalized a rival, all that is not final goes, and it throws. */
  mark(): boolean {
    const { blocks } = this;
    const [before, top] = [blocks.final, blocks.head?.header.number ?? -1];
    const proven = this.#proven;
    if (proven && before && proven.number > before.header.number && proven.number <= top && !blocks.find(proven.hash)) {
      blocks.replaceFrom(before.header.number + 1);
      blocks.add(before);
      throw offTheFinalChain(proven);
    }
    const reached = this.confirmations === undefined ? this.#ahead.map(({ hash }) => hash) : [top - this.confirmations];
    for (const block of reached.flatMap((key) => blocks.find(key) ?? [])) blocks.markFinal(block);
    this.#ahead = this.#ahead.filter(({ number }) => number > top);
    return blocks.final !== before;
  }

  #learn(final: BlockRef): void {
    this.number = Math.max(this.number, final.number);
    // A head that stays a little behind would never reach the newest, so one older is kept too.
    this.#ahead = [...this.#ahead.slice(0, 1), final];
  }

  async #prove(lightClient: LightClient): Promise<void> {
    try {
      this.#proven = await lightClient.newestFinal();
      this.#learn(this.#proven);
      this.#failure = undefined;
    } catch (error) {
      this.#failure = { error, since: this.#failure?.since ?? performance.now() };
    }
    this.#proveAfter = performance.now() + PROVE_AGAIN_MS[this.#failure ? 'failed' : 'proven'];
    this.proving = undefined;
  }
}

const offTheFinalChain = ({ number, hash }: BlockRef): VerificationError =>
  new VerificationError(
    'wrong_block',
    `The node's newest blocks do not descend from block ${number} (${hash}), which the validators have finalized. Use another node.`,
  );
