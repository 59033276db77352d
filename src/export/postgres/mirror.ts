import { setTimeout as sleep } from 'node:timers/promises';
import { findCheckpoint, readCheckpoints } from '../../catalog/catalog.js';
import { readStamp } from '../../catalog/entry-index.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { type ErrorCode, hasCode } from '../../chain/errors.js';
import type { Progress } from '../../chain/progress.js';
import { openCheckpointView } from '../../checkpoint/read/checkpoint-view.js';
import { lease } from '../../checkpoint/read/hold.js';
import { SuccessiveProofs } from '../../checkpoint/read/successive-proofs.js';
import { type Verified, verified } from '../../checkpoint/read/verify.js';
import type { StateView } from '../../state/state-view.js';
import { databaseUuid } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import { Session } from './session.js';
import { surveyAccounts, writeStep } from './step.js';
import { assertSameOrigin, readPosition, takeTurn, writePosition } from './tables.js';

const POLL_MS = 200;
const OUTAGE_POLL_MS = 1000;
const ATTEMPTS = 3;
const GONE: ErrorCode[] = ['pruned', 'being_pruned', 'lease_ended'];
const PASSING: ErrorCode[] = [...GONE, 'postgres_unreachable', 'database_unreachable'];

export interface MirrorOptions {
  url: string;
  /** Default: the first of the user's search path. */
  schema?: string;
  /** In the first step, compare every row, and take over tables that mirror another database. */
  resync?: boolean;
  progress: Progress;
}

export interface Mirrored extends Verified {
  schema: string;
  /** The checkpoint that the tables held before the step. */
  previous_snapshot_id: string | null;
  /** Rows of `storage` that the step wrote or deleted. */
  changed_slots: number;
}

interface Leased {
  checkpoint: Checkpoint;
  view: StateView;
  release(): Promise<void>;
}

/**
 * Keeps tables of PostgreSQL equal to a database's newest checkpoint. Each step is one transaction, which begins by
 * asking the tables where they are. So there is no progress to lose, and any number of mirrors can take turns.
 */
export class Mirror {
  readonly #proofs = new SuccessiveProofs();
  #session: Session | undefined;
  /** What this process wrote last. Its lease keeps it as the base of the next step. */
  #last: Leased | undefined;
  #hasStepped = false;

  constructor(
    private readonly store: Store,
    private readonly options: MirrorOptions,
  ) {}

  /** One step, to the newest checkpoint. */
  async step(): Promise<Mirrored> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#step();
      } catch (error) {
        await this.#disconnect();
        if (attempt === ATTEMPTS || !hasCode(error, GONE)) throw error;
      }
    }
  }

  /** Steps to each new checkpoint until `signal` is aborted, which undoes an open step. Gives the last one that was made. */
  async follow(signal: AbortSignal): Promise<Mirrored | undefined> {
    const { progress } = this.options;
    signal.addEventListener('abort', () => void this.#session?.close());
    let mirrored: Mirrored | undefined;
    let seen: string | undefined;
    let trouble: ErrorCode | undefined;
    let done = 0;
    do {
      try {
        const stamp = await readStamp(this.store, signal);
        if (stamp === seen) continue;
        const previous = mirrored;
        mirrored = await this.step();
        const block = `block ${mirrored.header.number}`;
        if (!previous || trouble) progress.note(`PostgreSQL is at ${block}. Waiting for new checkpoints.`);
        if (mirrored.snapshot_id !== previous?.snapshot_id)
          progress.step({ task: 'Following', unit: 'checkpoints', done: ++done, detail: block });
        [seen, trouble] = [stamp, undefined];
      } catch (error) {
        if (signal.aborted) break;
        // A server that has never answered is more likely mistyped than down.
        if (!hasCode(error, mirrored ? [...PASSING, 'no_checkpoint'] : ['no_checkpoint'])) throw error;
        if (error.code !== trouble) progress.note(`Still trying. ${error.message}`);
        trouble = error.code;
      }
    } while (await sleep(trouble ? OUTAGE_POLL_MS : POLL_MS, true, { signal }).catch(() => false));
    return mirrored;
  }

  async close(): Promise<void> {
    await Promise.all([this.#disconnect(), this.#last?.release()]);
  }

  async #disconnect(): Promise<void> {
    await this.#session?.close();
    this.#session = undefined;
  }

  async #step(): Promise<Mirrored> {
    const { store, options } = this;
    const { progress } = options;
    const resync = options.resync && !this.#hasStepped;
    this.#session ??= await Session.open(options.url);
    const session = this.#session;
    const onWait = (): void =>
      this.#hasStepped ? undefined : progress.note('Waiting for another mirror to end its step.');
    const { schema, wereThere } = await takeTurn(session, options.schema, onWait);
    // Only now, so that a mirror which has waited does not take the tables back.
    const checkpoint = await findCheckpoint(store, 'latest');
    const origin = { source_database: store.database, source_uuid: await databaseUuid(store) };
    const position = await readPosition(session);
    if (position && !resync) assertSameOrigin(position, origin, checkpoint);

    const opened = new Set(this.#last ? [this.#last] : []);
    const open = async (wanted: Checkpoint): Promise<Leased> => {
      const known = [...opened].find((leased) => leased.checkpoint.snapshot_id === wanted.snapshot_id);
      const leased = known ?? (await this.#lease(wanted));
      opened.add(leased);
      return leased;
    };
    try {
      const [kept] = position && !resync ? await readCheckpoints(store, [position.snapshot_id]) : [];
      const base =
        kept && (await open(kept).catch((error) => (hasCode(error, GONE) ? undefined : Promise.reject(error))));
      const to = await open(checkpoint);
      // Rows are counted once, since that takes a scan. From then on, the tables are as a mirror left them.
      const held = this.#hasStepped && wereThere ? base?.view.accounts : undefined;
      const changed_slots = await writeStep(session, {
        to: to.view,
        base: base?.view,
        held: held ?? (await surveyAccounts(session)),
        doubts: resync || !position ? 'rows' : held ? 'nothing' : 'counts',
        progress,
      });
      if (resync || position?.snapshot_id !== checkpoint.snapshot_id) await writePosition(session, origin, checkpoint);
      await session.rows('COMMIT');
      [this.#last, this.#hasStepped] = [to, true];
      return { ...verified(checkpoint), schema, previous_snapshot_id: position?.snapshot_id ?? null, changed_slots };
    } finally {
      await Promise.all([...opened].map((leased) => leased !== this.#last && leased.release()));
    }
  }

  async #lease(checkpoint: Checkpoint): Promise<Leased> {
    const { release } = await lease(this.store, checkpoint, 'mirror');
    try {
      const proofs = await this.#proofs.open(this.store, checkpoint);
      return { checkpoint, view: await openCheckpointView(this.store, checkpoint, proofs), release };
    } catch (error) {
      await release();
      throw error;
    }
  }
}
