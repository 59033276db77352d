import pMap from 'p-map';
import { summarizeHeader } from '../catalog/manifest.js';
import { listPins } from '../catalog/pin.js';
import { addressesOf } from '../chain/accounts.js';
import { messageOf } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';
import type { CheckpointProvider } from '../checkpoint/read/checkpoint-provider.js';
import { readActivity } from '../runner/activity.js';
import { highestBlock } from '../runner/history.js';
import { readPrunedHistory } from '../runner/pruned-history.js';
import { findRun } from '../runner/run.js';
import { partialOf } from '../state/account-state.js';
import type { Lag } from '../state/head-provider.js';
import type { Served } from '../state/provider.js';
import type { Store } from '../store/store.js';

const LISTED = 100;

const ageOf = (timestamp: number): number => Math.max(Date.now() / 1000 - timestamp, 0);

export interface Health extends Partial<Lag> {
  ok: boolean;
  problem: string | null;
  snapshot_id: string | null;
  block: number | null;
  /** The age of the served block. */
  lag_seconds: number | null;
}

/** `peek` gives the served state, or throws the reason that there is none. */
export function healthOf(peek: () => Served, trouble: string | undefined, maxLagMs = Number.POSITIVE_INFINITY): Health {
  try {
    const { snapshotId, header } = peek().view;
    const lag = ageOf(header.timestamp);
    const late = lag * 1000 > maxLagMs && `Block ${header.number} is ${Math.ceil(lag)} s old, which is past --max-lag.`;
    const problem = trouble ? redact(trouble) : late || null;
    return { ok: !problem, problem, snapshot_id: snapshotId, block: header.number, lag_seconds: Math.round(lag) };
  } catch (error) {
    return { ok: false, problem: redact(messageOf(error)), snapshot_id: null, block: null, lag_seconds: null };
  }
}

export function describeServed({ view, finality }: Served): object {
  return {
    snapshot_id: view.snapshotId,
    chain_id: view.chainId,
    header: summarizeHeader(view.header),
    finality,
    accounts: addressesOf(view.accounts),
    partial_accounts: addressesOf(partialOf(view.accounts)),
  };
}

/** The runs in the given databases, in the checkpoints' own, and in those that fed the served checkpoint. */
export async function readRuns(provider: CheckpointProvider, databases: readonly string[]) {
  const fed = (provider.head?.checkpoint.sources ?? []).flatMap((source) =>
    source.kind === 'run' ? source.database : [],
  );
  const names = [...new Set([provider.store.database, ...databases, ...fed])].sort();
  return (await pMap(names, (name) => readRun(provider.store.sibling(name)), { concurrency: 4 })).flat();
}

async function readRun(store: Store) {
  const run = await findRun(store);
  if (!run) return [];
  const activity = await readActivity(store);
  return {
    database: store.database,
    run_id: run.run_id,
    account_count: run.accounts.length,
    last_block: ((await highestBlock(store)) ?? (await readPrunedHistory(store)))?.number ?? null,
    // As the writer last recorded it, but with `lag_seconds` as of now.
    activity: activity ? { ...activity, lag_seconds: Math.round(ageOf(activity.last_block_time)) } : null,
  };
}

/** The database's part of the status. There may be thousands of checkpoints and leases, so the lists are cut short. */
export async function readProviderStatus(provider: CheckpointProvider, databases: readonly string[]): Promise<object> {
  const [runs, pins] = await Promise.all([readRuns(provider, databases), listPins(provider.store)]);
  const lastingFirst = pins.toReversed().sort((a, b) => Number(a.expires_at !== null) - Number(b.expires_at !== null));
  return {
    database: provider.store.database,
    runs,
    checkpoint_count: provider.index.all.length,
    checkpoints: provider.index.all.slice(0, LISTED),
    pin_count: pins.length,
    pins: lastingFirst.slice(0, LISTED),
  };
}
