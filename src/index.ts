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
export type { Progress } from './chain/progress.js';
export type { BootstrapOptions } from './checkpoint/bootstrap.js';
export { eachCheckpoint, findCheckpoint, listCheckpoints } from './checkpoint/catalog.js';
export type { Change } from './checkpoint/changes.js';
export type { CheckpointOptions } from './checkpoint/checkpoint.js';
export type { AccountState, Checkpoint } from './checkpoint/manifest.js';
export type { Page, StorageEntry } from './checkpoint/page.js';
export { listPins, type Pin, pinCheckpoint, unpin } from './checkpoint/pin.js';
export { UntrackedError } from './checkpoint/untracked.js';
export { verifyCheckpoint } from './checkpoint/verify.js';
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
  pruneSource,
  readPage,
  startServer,
  sync,
  verifyExport,
} from './library.js';
export { type ProofBundle, readBundleFile } from './proofs/bundle.js';
export type { IngestOptions } from './runner/ingest.js';
export { RevertError, UntrackedCallError } from './serve/evm/errors.js';
export type { OpenStateOptions, State } from './serve/open-state.js';
export type { Server, ServerOptions } from './serve/server.js';
export type { SourceOptions } from './sources/open.js';
export type { StoreOptions } from './store/settings.js';
export type { Store } from './store/store.js';
export type { Discovered, DiscoverOptions } from './sync/discover.js';
export type { FollowOptions } from './sync/follower.js';
export type { SyncOptions } from './sync/options.js';
export type { Synced } from './sync/sync.js';
