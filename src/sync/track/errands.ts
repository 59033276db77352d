import { addressesOf } from '../../chain/accounts.js';
import { messageOf } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { partialOf } from '../../state/account-state.js';
import { Background } from '../background.js';
import type { ChainSync } from '../chain-sync.js';
import { completion, EFFORTS, type Errand, errandFor } from './errand.js';
import { Mailbox } from './mailbox.js';

/** Each completion restarts the run, so those of one stretch go together. */
const COMPLETE_EVERY_MS = 10_000;
const RETRY_MS = 600_000;

interface Running {
  errand: Errand<object>;
  preparing: Background;
  /** Told of the result or the failure. */
  end(outcome: unknown): Promise<void> | void;
}

/** A follower's work besides advancing: one request and one completion of partial accounts at a time, each in the background. */
export class Errands {
  /** The follower holds its checkpoint database too, so a request may come by either name. */
  readonly #mailboxes: Mailbox[];
  readonly #running: { request?: Running; completion?: Running } = {};
  /** The last effort that a partial account has had. */
  readonly #tried = new Map<Address, keyof typeof EFFORTS>();
  #completeAfter = 0;

  constructor(
    private readonly chainSync: ChainSync,
    private readonly beforeReply?: () => Promise<void>,
  ) {
    const { store, destination } = chainSync.context;
    const stores = destination.database === store.database ? [store] : [store, destination];
    this.#mailboxes = stores.map((one) => new Mailbox(one));
  }

  get hasRequest(): boolean {
    return this.#running.request !== undefined;
  }

  /** Starts what is due, and finishes one errand that is prepared. An errand's failure is its own, and is never thrown. */
  async step(): Promise<void> {
    const running = this.#running;
    running.request ??= await this.#nextRequest();
    running.completion ??= this.#nextCompletion();
    const kind = (['request', 'completion'] as const).find((kind) => running[kind]?.preparing.isSettled);
    const due = kind && running[kind];
    if (!kind || !due) return;
    const outcome = await due.preparing.done.then(due.errand.finish).catch((error: unknown) => error);
    // The request stays, for the next follower or for the command that has sent it.
    this.chainSync.context.signal.throwIfAborted();
    running[kind] = outcome === undefined ? start(due.errand, due.end) : undefined;
    if (outcome === undefined) return;
    await due.errand.close();
    await due.end(outcome);
  }

  /** Ends the background work, once the sync's signal is aborted. */
  async close(): Promise<void> {
    for (const one of Object.values(this.#running)) await one?.preparing.done.catch(() => {}).then(one.errand.close);
  }

  async #nextRequest(): Promise<Running | undefined> {
    for (const mailbox of this.#mailboxes) {
      const next = await mailbox.next();
      if (!next) continue;
      return start(errandFor(this.chainSync, next.request), async (outcome) => {
        await this.beforeReply?.();
        await mailbox.answer(next.id, outcome);
      });
    }
  }

  #nextCompletion(): Running | undefined {
    if (performance.now() < this.#completeAfter) return undefined;
    const { chainSync } = this;
    const partial = addressesOf(partialOf(chainSync.latest?.accounts ?? []));
    const still = new Set(partial);
    for (const address of this.#tried.keys()) if (!still.has(address)) this.#tried.delete(address);
    const fresh = partial.filter((address) => !this.#tried.has(address));
    const effort = fresh.length > 0 ? 'quick' : 'thorough';
    const accounts = fresh.length > 0 ? fresh : partial.filter((address) => this.#tried.get(address) === 'quick');
    const onboarding = completion(chainSync, accounts, { effort: EFFORTS[effort], name: 'background' });
    const end = (outcome: unknown): void => {
      const hasFailed = outcome instanceof Error;
      const hasJoined = (onboarding?.accounts.length ?? 0) > 0;
      this.#completeAfter = performance.now() + (hasFailed ? RETRY_MS : hasJoined ? COMPLETE_EVERY_MS : 0);
      if (hasFailed) chainSync.context.progress.note(`Partial accounts stay partial for now. ${messageOf(outcome)}`);
      else for (const address of accounts) this.#tried.set(address, effort);
    };
    if (!onboarding) return void (accounts.length > 0 && end({}));
    const errand: Errand<object> = {
      prepare: () => onboarding.prepare(),
      async finish() {
        const published = onboarding.accounts.length === 0 ? {} : await chainSync.publishOrGiveUp([onboarding]);
        if (published) await onboarding.close(true);
        return published;
      },
      close: () => onboarding.close(false),
    };
    return start(errand, end);
  }
}

function start(errand: Errand<object>, end: Running['end']): Running {
  return { errand, end, preparing: new Background(errand.prepare()) };
}
