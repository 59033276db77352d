import { latestCheckpoint } from '../catalog/catalog.js';
import { without } from '../chain/accounts.js';
import { abortScope } from '../chain/scope.js';
import { rememberCheckpointStore } from '../checkpoint/read/checkpoint-store.js';
import { assertTrustKept } from '../proofs/trust.js';
import { completeAddresses } from '../state/account-state.js';
import { withSchemaAndLock } from '../store/lock.js';
import type { Store } from '../store/store.js';
import { ChainSync } from './chain-sync.js';
import { resumeLightClient } from './consensus.js';
import { openContext, type SyncMode } from './context.js';
import { resumeLogs } from './logs/resume-logs.js';
import type { SyncOptions } from './options.js';
import { SyncMemory } from './sync-record.js';

/** Runs `work` as the only sync of a database and of its checkpoint database. */
export async function withChainSync<T>(
  store: Store,
  options: SyncOptions,
  mode: SyncMode,
  work: (chainSync: ChainSync) => Promise<T>,
): Promise<T> {
  const { signal, end } = abortScope(options.signal);
  const context = await openContext(store, options, signal, mode);
  const locked = (own: Store, inner: () => Promise<T>): Promise<T> =>
    withSchemaAndLock(own, 'sync', (lock) => {
      lock.signal.addEventListener('abort', () => end(lock.signal.reason));
      return inner();
    });
  const run = async (): Promise<T> => {
    const memory = await SyncMemory.load(store);
    const latest = await latestCheckpoint(context.destination);
    await memory.adoptImport(latest);
    const { added, unnamed = [] } = memory.record;
    const listed = options.accounts ? context.listed : without(completeAddresses(latest?.accounts ?? []), unnamed);
    context.lightClient = await resumeLightClient(context, latest, options);
    const chainSync = new ChainSync(context, memory, listed, { ...options, follows: mode === 'follow' });
    chainSync.latest = latest;
    await chainSync.advancer.assertReplaceable();
    if (!options.dropUnlisted) chainSync.roster.assertNoneLeftOut(latest, context.destination.database);
    if (!options.trustProvider && !context.lightClient) {
      const remedy = 'Give --confirm-rpc, or on BSC --trusted-hash, or else --trust-provider to go on with one';
      assertTrustKept(latest, context.confirmRpc ? 'two-providers' : 'provider', remedy);
    }
    await rememberCheckpointStore(store, context.destination);
    // An account that the list now names is the list's to drop.
    const rest = { added: without(added, listed), unnamed: without(unnamed, listed) };
    const hasMoved = rest.added.length + rest.unnamed.length < added.length + unnamed.length;
    if (options.accounts && hasMoved) await memory.update(() => rest);
    if (mode !== 'track') chainSync.logs = await resumeLogs(context, memory, options, mode === 'follow');
    return work(chainSync).finally(async () => {
      end();
      await Promise.all([chainSync.advancer.stop(), chainSync.logs?.close()]);
    });
  };
  // Two syncs with one destination would each continue from the other's checkpoints, and drop the other's accounts.
  const { destination } = context;
  return locked(store, destination.database === store.database ? run : () => locked(destination, run)).finally(end);
}
