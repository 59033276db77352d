/// <reference lib="esnext.disposable" preserve="true" />
export { eachCheckpoint, findCheckpoint, listCheckpoints } from './catalog/catalog.js';
export type { Checkpoint } from './catalog/manifest.js';
export { listPins, type Pin, unpin } from './catalog/pin.js';
export { normalizeAccounts } from './chain/accounts.js';
export { type Chain, resolveChain } from './chain/chains.js';
export {
  BudgetError,
  EvmStateError,
  InputError,
  RefusedError,
  UnreachableError,
  VerificationError,
} from './chain/errors.js';
export { type Address, type Hash, type Hex, parseAddress, parseHash } from './chain/hex.js';
export type { BlockLog } from './chain/logs.js';
export type { Progress } from './chain/progress.js';
export type { BootstrapOptions } from './checkpoint/build/bootstrap.js';
export type { CheckpointOptions } from './checkpoint/build/create-checkpoint.js';
export { pinCheckpoint } from './checkpoint/read/hold.js';
export type { Page } from './checkpoint/read/page.js';
export { verifyCheckpoint } from './checkpoint/read/verify.js';
export type { Discovered, DiscoverOptions } from './events/discover.js';
export type { CallRequest } from './evm/direct-call.js';
export { RevertError, UntrackedCallError } from './evm/errors.js';
export type { CallResult } from './evm/jobs.js';
export type { Log } from './evm/transaction.js';
export { writeStateFile } from './export/state-file.js';
export { writeExport } from './export/write-export.js';
export {
  bootstrapReplay,
  captureProofs,
  createCheckpoint,
  discover,
  follow,
  importExport,
  ingest,
  openRpc,
  openSource,
  openState,
  openStore,
  pruneCheckpoints,
  pruneLogs,
  pruneSource,
  readLogs,
  readPage,
  startServer,
  sync,
  track,
  verifyExport,
  watchState,
} from './library/checked-options.js';
export type { Closable } from './library/closable.js';
export type { OpenStateOptions, State } from './library/open-state.js';
export type { LogsOptions } from './library/read-logs.js';
export type { Server, ServerOptions } from './library/start-server.js';
export type { WatchOptions } from './library/watch-state.js';
export { type ProofBundle, readBundleFile } from './proofs/bundle.js';
export type { IngestOptions } from './runner/ingest.js';
export type { SourceOptions } from './sources/open.js';
export type { AccountState } from './state/account-state.js';
export type { Change } from './state/changes.js';
export type { StorageEntry } from './state/storage-entries.js';
export { UntrackedError } from './state/untracked.js';
export type { StoreOptions } from './store/settings.js';
export type { Store } from './store/store.js';
export type { FollowOptions } from './sync/follower.js';
export type { SyncOptions } from './sync/options.js';
export type { Synced } from './sync/sync.js';
export type { Tracked } from './sync/track/errand.js';
export { type TrackOptions, untrack } from './sync/track/track.js';
export type { Untracked } from './sync/track/untrack.js';
