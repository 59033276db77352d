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
export { type BootstrapOptions, bootstrapReplay } from './checkpoint/bootstrap.js';
export { eachCheckpoint, findCheckpoint, listCheckpoints } from './checkpoint/catalog.js';
export type { Change } from './checkpoint/changes.js';
export type { CheckpointOptions } from './checkpoint/checkpoint.js';
export type { AccountState, Checkpoint } from './checkpoint/manifest.js';
export { type Page, readPage, type StorageEntry } from './checkpoint/page.js';
export { listPins, type Pin, pinCheckpoint, unpin } from './checkpoint/pin.js';
export { pruneCheckpoints } from './checkpoint/prune.js';
export { pruneSource } from './checkpoint/prune-source.js';
export { UntrackedError } from './checkpoint/untracked.js';
export { verifyCheckpoint } from './checkpoint/verify.js';
export { writeStateFile } from './export/state-file.js';
export { writeExport } from './export/write-export.js';
export {
  captureProofs,
  createCheckpoint,
  follow,
  importExport,
  openState,
  openStore,
  startServer,
  sync,
  verifyExport,
} from './library.js';
export { type ProofBundle, readBundleFile } from './proofs/bundle.js';
export { type IngestOptions, ingest } from './runner/ingest.js';
export { RevertError, UntrackedCallError } from './serve/evm/errors.js';
export type { OpenStateOptions, State } from './serve/open-state.js';
export type { Server, ServerOptions } from './serve/server.js';
export { openSource, type SourceOptions } from './sources/open.js';
export { openRpc } from './sources/rpc/client.js';
export type { StoreOptions } from './store/settings.js';
export type { Store } from './store/store.js';
export { type Discovered, type DiscoverOptions, discover } from './sync/discover.js';
export type { FollowOptions } from './sync/follower.js';
export type { SyncOptions } from './sync/options.js';
export type { Synced } from './sync/sync.js';
