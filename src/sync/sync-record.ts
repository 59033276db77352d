import PQueue from 'p-queue';
import type { Checkpoint } from '../catalog/manifest.js';
import { addressesOf } from '../chain/accounts.js';
import type { Address } from '../chain/hex.js';
import { partialOf } from '../state/account-state.js';
import type { Store } from '../store/store.js';
import type { RememberedCall } from './track/tracked-call.js';

/** Accounts that were asked for over HTTP, and how their onboarding stands. */
export interface Job {
  job_id: string;
  accounts: Address[];
  start_block: number | null;
  state: 'running' | 'done' | 'failed';
  error: string | null;
  /** The first checkpoint that holds the accounts. */
  snapshot_id: string | null;
  submitted_at: string;
  finished_at: string | null;
}

/** What sync remembers between restarts. */
export interface SyncRecord {
  version: 1;
  /** Accounts that `track` or a finished job added, and that are kept besides those of `--accounts`. */
  added: Address[];
  /** The calls that `track` was given. */
  calls?: RememberedCall[];
  /** The accounts that the server's clients have needed, each with the Unix time in milliseconds of its last use. */
  learned?: Record<Address, number>;
  /** The complete accounts that nobody has named. Each stays only while a call or a client needs it. */
  unnamed?: Address[];
  /** The newest import that a sync has met, and those of its partial accounts that stay with all their slots, though no call reaches them. */
  imported?: { snapshot_id: string; accounts: Address[] };
  /** Set from a `--logs` until a `--no-logs`, with the `--keep-logs` that came with it. */
  logs?: { keep_blocks?: number };
  /** The latest job. */
  job: Job | null;
  /** Databases that sync made for replays, and may drop. */
  replay_databases: string[];
  /** The last run that sync began. It continues a checkpoint, so it may be replaced even once that is gone. */
  run_id?: string;
}

/** The record, kept in memory by the one process that may change it. Changes are written in order. */
export class SyncMemory {
  #record: SyncRecord;
  readonly #writes = new PQueue({ concurrency: 1 });

  private constructor(
    private readonly store: Store,
    record: SyncRecord,
  ) {
    this.#record = record;
  }

  static async load(store: Store): Promise<SyncMemory> {
    const stored = await store.readRecord<SyncRecord>('sync');
    return new SyncMemory(store, stored ?? { version: 1, added: [], job: null, replay_databases: [] });
  }

  get record(): Readonly<SyncRecord> {
    return this.#record;
  }

  /** An export has partial accounts, but not the calls that need them. Without this, the next checkpoint would leave them out. */
  async adoptImport(latest: Checkpoint | undefined): Promise<void> {
    if (latest?.sources[0]?.kind !== 'import' || latest.snapshot_id === this.#record.imported?.snapshot_id) return;
    const accounts = addressesOf(partialOf(latest.accounts));
    if (accounts.length > 0) await this.update(() => ({ imported: { snapshot_id: latest.snapshot_id, accounts } }));
  }

  /** `change` sees the record as all earlier changes left it. Its result counts only once it is durable. */
  update(change: (record: Readonly<SyncRecord>) => Partial<SyncRecord>): Promise<void> {
    return this.#writes.add(async () => {
      const next = { ...this.#record, ...change(this.#record) };
      await this.store.writeRecord('sync', next);
      this.#record = next;
    });
  }
}
