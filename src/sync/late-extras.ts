import { addressesOf } from '../chain/accounts.js';
import type { LateParts, PublishOptions } from '../checkpoint/build/publish.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { type Capturer, unlessUnreachable } from '../proofs/capture.js';
import { describeMissingExtras, mayGainExtras } from '../proofs/capture-extras.js';
import { askForTransactions } from '../proofs/transactions.js';
import type { SyncContext } from './context.js';

export type Captured = Pick<PublishOptions, 'bundle'> & LateParts;

/** A publication's extras and transactions. They come last, so that they cannot use up the node's proof window. */
export class LateExtras {
  #isLacking = false;
  #ahead: Promise<Captured> | undefined;

  constructor(
    private readonly context: SyncContext,
    private readonly capturer: Capturer,
    private readonly follows: boolean,
  ) {}

  /** Begins on those of a block, beside other work. */
  fetchAhead(block: ProofBundle): void {
    this.#ahead = this.#add(block);
    this.#ahead.catch(() => {});
  }

  /** If the window ends before the extras do, everything goes on at a newer block. */
  async addTo(
    reached: ProofBundle,
    capture: () => Promise<ProofBundle>,
    reach: (from: ProofBundle) => Promise<ProofBundle>,
  ): Promise<Captured> {
    const { rpc, progress } = this.context;
    let captured = await this.#add(reached, await this.#ahead);
    for (let before: ProofBundle | undefined; await mayGainExtras(rpc, captured.bundle, before); ) {
      before = captured.bundle;
      const newer = await capture().catch(unlessUnreachable);
      if (newer && newer.header.number > before.header.number) captured = await this.#add(await reach(newer));
    }
    // A follower says so once, until the node has proven them all again.
    const note = describeMissingExtras(captured.bundle);
    if (note && !this.#isLacking) progress.note(note);
    this.#isLacking = note !== undefined;
    return captured;
  }

  async #add(bundle: ProofBundle, earlier?: Captured): Promise<Captured> {
    const { header, accounts } = bundle;
    const asked = earlier?.bundle.header.hash === header.hash ? earlier.transactions : undefined;
    return {
      transactions: asked ?? (await askForTransactions(this.context.rpc, header, this.follows)),
      bundle: { ...bundle, ...(await this.capturer.extras.prove(header, addressesOf(accounts))) },
    };
  }
}
