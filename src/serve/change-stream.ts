import { once } from 'node:events';
import type { SSEStreamingApi } from 'hono/streaming';
import { summarizeHeader } from '../catalog/manifest.js';
import { findAccount, normalizeAccounts } from '../chain/accounts.js';
import type { Address } from '../chain/hex.js';
import { changesBetween } from '../state/changes.js';
import type { LiveProvider } from '../state/provider.js';
import { narrowedTo, type StateView } from '../state/state-view.js';
import { UntrackedError } from '../state/untracked.js';
import { problemOf } from './problem.js';

export const MAX_STREAMS = 64;
export const HEARTBEAT_MS = 15_000;
const CHANGES_PER_EVENT = 1000;
/** Each open stream holds a few reads while its client is slow, so they are small: about 8,000 slots at most. */
const BUCKETS_PER_READ = 32;

const identity = (view: StateView) => ({ snapshot_id: view.snapshotId, header: summarizeHeader(view.header) });

/** The accounts of `?address=`, which may be repeated or hold a list. A mistyped one would give a stream without changes. */
export function chosenAccounts(view: StateView, given: readonly string[] | undefined): Address[] | undefined {
  const accounts = given && normalizeAccounts(given.flatMap((list) => list.split(',')));
  const untracked = accounts?.find((address) => !findAccount(view.accounts, address));
  if (untracked) throw new UntrackedError(untracked, view.snapshotId);
  return accounts;
}

/**
 * Takes a client from `from` to each new state, with the changes to all accounts or to `only` some. Nothing is queued for
 * it: changes are read only as fast as its socket takes them, and one that has fallen behind gets a single step.
 */
export async function streamChanges(
  provider: LiveProvider,
  from: StateView,
  stream: SSEStreamingApi,
  only?: readonly Address[],
): Promise<void> {
  const narrowed = (view: StateView): StateView => (only ? narrowedTo(view, only) : view);
  const gone = new AbortController();
  stream.onAbort(() => gone.abort());
  const send = async (event: string, data: object, id?: string): Promise<void> => {
    await stream.writeSSE({ event, data: JSON.stringify(data), id });
    gone.signal.throwIfAborted();
  };
  let beating = false;
  const heartbeat = setInterval(() => {
    if (beating) return;
    beating = true;
    void stream.write(':\n\n').finally(() => (beating = false));
  }, HEARTBEAT_MS);
  try {
    await send('start', identity(from), provider.idOf(from));
    for (let at = from; ; ) {
      const step = provider.stepFrom(at);
      if (!step) {
        await once(provider, 'move', { signal: gone.signal });
        continue;
      }
      const { to, isReorg } = step;
      if (isReorg) await send('reorg', { from: identity(at), to: identity(to) });
      await send('begin', { from: identity(at), to: identity(to) });
      let batch: object[] = [];
      let count = 0;
      for await (const change of changesBetween(narrowed(at), narrowed(to), { bucketsPerRead: BUCKETS_PER_READ })) {
        batch.push(change);
        if (++count % CHANGES_PER_EVENT > 0) continue;
        await send('changes', { changes: batch });
        batch = [];
      }
      if (batch.length > 0) await send('changes', { changes: batch });
      // Only this event carries an id, so a client that reconnects midway gets the whole step again.
      await send('checkpoint', { ...identity(to), change_count: count }, provider.idOf(to));
      at = to;
    }
  } catch (error) {
    if (!gone.signal.aborted) await send('failure', problemOf(error).body).catch(() => {});
  } finally {
    clearInterval(heartbeat);
  }
}
