import { setTimeout as sleep } from 'node:timers/promises';
import { latestCheckpoint } from '../../catalog/catalog.js';
import { normalizeAccounts } from '../../chain/accounts.js';
import { codeOf, InputError } from '../../chain/errors.js';
import { parseAddress } from '../../chain/hex.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import { checkpointStore } from '../../checkpoint/read/checkpoint-store.js';
import { isLocked, withLock } from '../../store/lock.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import type { SyncOptions } from '../options.js';
import { SyncMemory } from '../sync-record.js';
import { withChainSync } from '../with-chain-sync.js';
import { type Request, type Tracked, trackErrand } from './errand.js';
import { Mailbox } from './mailbox.js';
import { termsOf } from './terms.js';
import { parseCalls } from './tracked-call.js';
import { type Untracked, untrackIn } from './untrack.js';

export interface TrackOptions extends Omit<SyncOptions, 'accounts' | 'rpc' | 'dropUnlisted' | 'logs' | 'keepLogs'> {
  /** Accounts to hold complete. */
  accounts?: readonly string[];
  /** Calls as eth_call takes them. All that each needs is tracked, now and as the chain moves. */
  calls?: readonly { to: string; data?: string; from?: string; value?: string | bigint; gas?: string | bigint }[];
  /** Not needed while a follower runs, which then does the work with its own node. */
  rpc?: string;
}

const POLL_MS = 50;

/**
 * Adds accounts, or all that some calls need, and publishes a checkpoint that has them.
 * @example const { results } = await track(store, { rpc, calls: [{ to: quoter, data }] });
 */
export async function track(
  store: Store,
  { accounts = [], calls = [], rpc, ...options }: TrackOptions,
): Promise<Tracked> {
  const request = {
    accounts: accounts.length > 0 || calls.length === 0 ? normalizeAccounts(accounts) : [],
    calls: calls.length > 0 ? parseCalls(calls, 'The list of calls') : [],
  };
  const toPost = async () => ({ ...request, terms: await termsOf({ ...options, rpc }) });
  return hereOrInFollower(store, toPost, options, () => {
    if (rpc === undefined)
      throw new InputError(
        'no_endpoint',
        'No follower runs, so this needs a JSON-RPC endpoint. Give --rpc or set RPC_URL.',
      );
    return withChainSync(store, { ...options, rpc }, 'track', async (chainSync) => {
      const errand = trackErrand(chainSync, request, chainSync.roster.wanted);
      try {
        for (;;) {
          await errand.prepare();
          const tracked = await errand.finish();
          if (!tracked) continue;
          await chainSync.tidy(undefined, chainSync.memory.record.job?.state !== 'running');
          return tracked;
        }
      } finally {
        await errand.close();
      }
    });
  });
}

/** Stops tracking an account, and forgets the calls to it. Without a follower, the next sync leaves it out. */
export async function untrack(store: Store, account: string, progress?: Progress): Promise<Untracked> {
  const address = parseAddress(account);
  if (!(await hasSchema(store)))
    throw new InputError('not_tracked', `The database ${store.database} tracks nothing. Check --database.`);
  return hereOrInFollower(
    store,
    async () => ({ untrack: address }),
    { progress },
    () =>
      withLock(store, 'sync', async () =>
        untrackIn(await SyncMemory.load(store), await latestCheckpoint(await checkpointStore(store)), address),
      ),
  );
}

/** While another sync holds the database, the request waits for its reply, or for that sync to end. */
async function hereOrInFollower<Result>(
  store: Store,
  request: () => Promise<Request>,
  { progress = SILENT, signal }: Pick<SyncOptions, 'progress' | 'signal'>,
  here: () => Promise<Result>,
): Promise<Result> {
  const mailbox = new Mailbox(store);
  for (let isTold = false; ; isTold = true) {
    if (!(await isLocked(store, 'sync'))) {
      try {
        return await here();
      } catch (error) {
        if (codeOf(error) !== 'locked' || !(await isLocked(store, 'sync'))) throw error;
      }
    }
    if (!isTold)
      progress.note(`Another sync keeps the database ${store.database}, so the request waits its turn there.`);
    const id = await mailbox.post(await request());
    try {
      for (let isWaiting = true; isWaiting; await sleep(POLL_MS, undefined, { signal })) {
        isWaiting = (await isLocked(store, 'sync')) && (await mailbox.renew(id));
        const reply = await mailbox.collect<Result>(id);
        if (reply) return reply;
      }
    } finally {
      await mailbox.withdraw(id);
    }
  }
}
