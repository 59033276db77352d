// The public functions that take options. A misspelt option would skip a check or a limit, so each refuses one.

import { InputError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import * as bootstrapping from '../checkpoint/build/bootstrap.js';
import * as checkpoints from '../checkpoint/build/create-checkpoint.js';
import * as pruning from '../checkpoint/prune/prune.js';
import * as trimming from '../checkpoint/prune/prune-source.js';
import * as pages from '../checkpoint/read/page.js';
import * as discovering from '../events/discover.js';
import * as importing from '../export/import-export.js';
import * as verifying from '../export/verify-export.js';
import * as clients from '../net/rpc/client.js';
import * as capturing from '../proofs/capture.js';
import * as running from '../runner/ingest.js';
import * as servers from '../serve/server.js';
import * as sources from '../sources/open.js';
import * as stores from '../store/open.js';
import type { StoreOptions } from '../store/settings.js';
import * as following from '../sync/follower.js';
import type { SyncOptions } from '../sync/options.js';
import * as syncing from '../sync/sync.js';
import * as states from './open-state.js';

/** Every option of a type, so that the compiler notices one that is added. */
type Names<Options> = Record<Options extends unknown ? keyof Options : never, 1>;

function known<Options>(options: Options, names: object): Options {
  if (options === undefined) return options;
  const expected = `The options are ${Object.keys(names).join(', ')}.`;
  if (typeof options !== 'object' || options === null)
    throw new InputError('bad_input', `Give the options as an object. ${expected}`);
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(names, name));
  if (unknown === undefined) return options;
  throw new InputError('unknown_option', `There is no option ${quote(unknown)}. ${expected}`);
}

/** Options in the place of a count would compare as no number does, and so keep nothing. */
function count(value: number | undefined, name: string): number | undefined {
  if (value === undefined || (typeof value === 'number' && value >= 0)) return value;
  throw new InputError('bad_input', `Give ${name} as a number of at least 0.`);
}

const STORE: Names<StoreOptions> = { home: 1, server: 1, database: 1, checkpointDatabase: 1, budgetBytes: 1 };
const STATE: Names<states.OpenStateOptions> = { ...STORE, expectedHash: 1, upstream: 1, fork: 1 };
const EXPORT: Names<verifying.VerifyExportOptions> = { expectedHash: 1, expectedChecksum: 1, progress: 1 };
const CAPTURE: Names<capturing.CaptureOptions> = {
  accounts: 1,
  block: 1,
  expectedHash: 1,
  confirmRpc: 1,
  confirmations: 1,
  extras: 1,
  fork: 1,
};
const CHECKPOINT: Names<checkpoints.CheckpointOptions> = {
  bundle: 1,
  sources: 1,
  base: 1,
  full: 1,
  workDir: 1,
  trustProvider: 1,
  progress: 1,
};
const SERVER: Names<servers.ServerOptions> = {
  checkpoints: 1,
  id: 1,
  wanted: 1,
  directory: 1,
  expectedHash: 1,
  port: 1,
  host: 1,
  allowHosts: 1,
  token: 1,
  leaseMs: 1,
  maxLagMs: 1,
  fork: 1,
  upstream: 1,
  runs: 1,
  status: 1,
  trouble: 1,
  metrics: 1,
  replays: 1,
  progress: 1,
};
const SYNC: Names<SyncOptions> = {
  accounts: 1,
  rpc: 1,
  confirmRpc: 1,
  trustProvider: 1,
  extras: 1,
  chain: 1,
  cancunTime: 1,
  fork: 1,
  source: 1,
  endpoint: 1,
  parallelWorkers: 1,
  confirmations: 1,
  reorgLookback: 1,
  bootstrap: 1,
  requireSlots: 1,
  dropUnlisted: 1,
  startBlock: 1,
  chunkBlocks: 1,
  partitionBlocks: 1,
  signal: 1,
  progress: 1,
  onBatch: 1,
  onRetire: 1,
};
const FOLLOW: Names<following.FollowOptions> = {
  ...SYNC,
  every: 1,
  keepLatest: 1,
  keepBlocks: 1,
  onStart: 1,
  onCheckpoint: 1,
};
const INGEST: Names<running.IngestOptions> = {
  chain: 1,
  accounts: 1,
  startBlock: 1,
  stopBlock: 1,
  source: 1,
  stateDir: 1,
  checkpointDatabase: 1,
  packagePath: 1,
  partitionBlocks: 1,
  adopt: 1,
  reorgLookback: 1,
  signal: 1,
  progress: 1,
  onBatch: 1,
};
const BOOTSTRAP: Names<bootstrapping.BootstrapOptions> = { ...INGEST, chunkBlocks: 1 };
const SOURCE: Names<sources.SourceOptions> = { name: 1, endpoint: 1, rpc: 1, confirmations: 1, parallelWorkers: 1 };
const RPC: Names<clients.RpcOptions> = { signal: 1, timeoutMs: 1, patienceMs: 1, progress: 1, background: 1 };
const PAGE: Names<pages.PageOptions> = { address: 1, limit: 1, cursor: 1 };
const DISCOVER: Names<discovering.DiscoverOptions> = {
  factory: 1,
  event: 1,
  child: 1,
  source: 1,
  endpoint: 1,
  rpc: 1,
  chain: 1,
  startBlock: 1,
  stopBlock: 1,
  signal: 1,
  progress: 1,
};

export const openStore: typeof stores.openStore = (options) => stores.openStore(known(options, STORE));

export const openState: typeof states.openState = async (target, options) =>
  states.openState(target, known(options, STATE));

export const verifyExport: typeof verifying.verifyExport = async (directory, options) =>
  verifying.verifyExport(directory, known(options, EXPORT));

export const importExport: typeof importing.importExport = async (store, directory, options) =>
  importing.importExport(store, directory, known(options, EXPORT));

export const captureProofs: typeof capturing.captureProofs = async (rpc, options) =>
  capturing.captureProofs(rpc, known(options, CAPTURE));

export const createCheckpoint: typeof checkpoints.createCheckpoint = async (store, options) =>
  checkpoints.createCheckpoint(store, known(options, CHECKPOINT));

export const startServer: typeof servers.startServer = async (options) => servers.startServer(known(options, SERVER));

export const sync: typeof syncing.sync = async (store, options) => syncing.sync(store, known(options, SYNC));

export const follow: typeof following.follow = async (store, options) =>
  following.follow(store, known(options, FOLLOW));

export const ingest: typeof running.ingest = async (store, options) => running.ingest(store, known(options, INGEST));

export const bootstrapReplay: typeof bootstrapping.bootstrapReplay = async (store, options) =>
  bootstrapping.bootstrapReplay(store, known(options, BOOTSTRAP));

export const openSource: typeof sources.openSource = async (options, chain) =>
  sources.openSource(known(options, SOURCE), chain);

export const openRpc: typeof clients.openRpc = (url, options) => clients.openRpc(url, known(options, RPC));

export const readPage: typeof pages.readPage = async (store, pinId, options) =>
  pages.readPage(store, pinId, known(options, PAGE));

export const discover: typeof discovering.discover = async (options) => discovering.discover(known(options, DISCOVER));

export const pruneCheckpoints: typeof pruning.pruneCheckpoints = async (store, keepLatest, ...rest) =>
  pruning.pruneCheckpoints(store, count(keepLatest, 'keepLatest'), ...rest);

export const pruneSource: typeof trimming.pruneSource = async (store, id, keepBlocks, ...rest) =>
  trimming.pruneSource(store, id, count(keepBlocks, 'keepBlocks'), ...rest);
