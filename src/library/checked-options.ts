// The public functions that take options. A misspelt option would skip a check or a limit, so each refuses one.

import { InputError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import { countSchema, parseInput } from '../chain/schemas.js';
import * as bootstrapping from '../checkpoint/build/bootstrap.js';
import * as checkpoints from '../checkpoint/build/create-checkpoint.js';
import * as pruning from '../checkpoint/prune/prune.js';
import * as trimming from '../checkpoint/prune/prune-source.js';
import * as pages from '../checkpoint/read/page.js';
import * as discovering from '../events/discover.js';
import * as logRetention from '../events/stored/retention.js';
import * as importing from '../export/import-export.js';
import * as verifying from '../export/verify-export.js';
import * as stores from '../migrate/open-store.js';
import * as clients from '../net/rpc/client.js';
import type { Rpc } from '../net/rpc/rpc.js';
import * as capturing from '../proofs/capture.js';
import * as running from '../runner/ingest.js';
import * as sources from '../sources/open.js';
import type { StoreOptions } from '../store/settings.js';
import type { Store } from '../store/store.js';
import * as following from '../sync/follower.js';
import * as syncing from '../sync/sync.js';
import * as tracking from '../sync/track/track.js';
import { type Closable, closable } from './closable.js';
import * as states from './open-state.js';
import * as logReading from './read-logs.js';
import * as servers from './start-server.js';
import * as watching from './watch-state.js';

/** `in out` makes the compiler refuse a list that lacks a name, or has one too many. */
interface Exactly<in out Name> {
  list: Name[];
}
type Names<Options> = Exactly<Options extends unknown ? keyof Options : never>;
type Words<Text> = Text extends `${infer First} ${infer Rest}` ? First | Words<Rest> : Text;

const names = <Line extends string>(...lines: Line[]): Exactly<NoInfer<Words<Line>>> => ({
  list: lines.join(' ').split(' ') as Words<Line>[],
});

function known<Options>(options: Options, { list }: { list: unknown[] }): Options {
  if (options === undefined) return options;
  const expected = `The options are ${list.join(', ')}.`;
  if (typeof options !== 'object' || options === null)
    throw new InputError('bad_input', `Give the options as an object. ${expected}`);
  const unknown = Object.keys(options).find((name) => !list.includes(name));
  if (unknown === undefined) return options;
  throw new InputError('unknown_option', `There is no option ${quote(unknown)}. ${expected}`);
}

/** A function that first checks the options, which are its argument number `at`. */
function checked<Run extends (...args: never[]) => Promise<unknown>, At extends number>(
  run: Run,
  at: At,
  allowed: Names<NonNullable<Parameters<Run>[At]>>,
): Run {
  return (async (...optionsAndOthers) => {
    known(optionsAndOthers[at], allowed);
    return run(...optionsAndOthers);
  }) as Run;
}

/** Options in the place of a count would compare as no number does, and so keep nothing. */
function count(value: number | undefined, name: string): number | undefined {
  if (value === undefined || (typeof value === 'number' && value >= 0)) return value;
  throw new InputError('bad_input', `Give ${name} as a number of at least 0.`);
}

const STORE: Names<StoreOptions> = names('home server database checkpointDatabase budgetBytes');
const EXPORT = names('expectedHash expectedChecksum progress');
const CAPTURE = names('accounts block expectedHash trustedHash confirmRpc confirmations extras fork');
const CHECKPOINT = names('bundle sources base full workDir trustProvider progress');
const SERVER = names(
  'checkpoints id directory expectedHash',
  'port host allowHosts token leaseMs maxLagMs fork upstream',
  'runs status trouble metrics replays progress onRead',
);
const TRACK = names(
  'accounts rpc confirmRpc trustedHash trustProvider extras chain cancunTime fork',
  'source endpoint parallelWorkers confirmations reorgLookback',
  'peers bootstrap requireSlots startBlock chunkBlocks partitionBlocks',
  'signal progress onBatch onRetire',
);
const SYNC = names(...TRACK.list, 'dropUnlisted logs keepLogs');
const FOLLOW: Names<following.FollowOptions> = names(...SYNC.list, 'every keepLatest keepBlocks onStart onCheckpoint');
const INGEST = names(
  'chain accounts startBlock stopBlock source',
  'stateDir checkpointDatabase packagePath partitionBlocks adopt reorgLookback',
  'signal progress onBatch',
);
const SOURCE = names('name endpoint rpc confirmations parallelWorkers');
const RPC: Names<clients.RpcOptions> = names('signal timeoutMs patienceMs progress background');
const LOGS: Names<logReading.LogsOptions> = names('addresses fromBlock toBlock');
const DISCOVER = names('factory event child source endpoint rpc chain startBlock stopBlock signal progress');

/** A handle on a database. It connects on first use, and `close` ends that for its siblings too. */
export function openStore(options?: StoreOptions): Store & Closable {
  const store = stores.openStore(known(options, STORE));
  const close = (): Promise<void> => store.connection.close();
  return Object.assign(store, closable(close));
}

export const follow: typeof following.follow = async (store, options) =>
  following.follow(store, known(options, FOLLOW));
const WATCH: Names<watching.WatchOptions> = names(
  ...SYNC.list,
  ...STORE.list,
  'every keepLatest keepBlocks onCheckpoint upstream leaseMs',
);

export const watchState: typeof watching.watchState = (options) => watching.watchState(known(options, WATCH));
export const openRpc = (url: string, options?: clients.RpcOptions): Rpc => clients.openRpc(url, known(options, RPC));

export const openState = checked(states.openState, 1, names(...STORE.list, 'expectedHash upstream fork'));
export const verifyExport = checked(verifying.verifyExport, 1, EXPORT);
export const importExport = checked(importing.importExport, 2, EXPORT);
export const captureProofs = checked(capturing.captureProofs, 1, CAPTURE);
export const createCheckpoint = checked(checkpoints.createCheckpoint, 1, CHECKPOINT);
export const startServer = checked(servers.startServer, 0, SERVER);
export const sync = checked(syncing.sync, 1, SYNC);
export const track = checked(tracking.track, 1, names(...TRACK.list, 'calls'));
export const ingest = checked(running.ingest, 1, INGEST);
export const bootstrapReplay = checked(bootstrapping.bootstrapReplay, 1, names(...INGEST.list, 'chunkBlocks'));
export const openSource = checked(sources.openSource, 0, SOURCE);
export const readPage = checked(pages.readPage, 2, names('address limit cursor'));
export const readLogs: typeof logReading.readLogs = (store, id, options) =>
  logReading.readLogs(store, id, known(options, LOGS));
export const discover = checked(discovering.discover, 0, DISCOVER);

export const pruneCheckpoints: typeof pruning.pruneCheckpoints = async (store, keepLatest, ...rest) =>
  pruning.pruneCheckpoints(store, count(keepLatest, 'keepLatest'), ...rest);

export const pruneSource: typeof trimming.pruneSource = async (store, id, keepBlocks, ...rest) =>
  trimming.pruneSource(store, id, count(keepBlocks, 'keepBlocks'), ...rest);

export const pruneLogs: typeof logRetention.pruneLogs = async (store, keepBlocks) =>
  logRetention.pruneLogs(store, parseInput(countSchema, keepBlocks, 'keepBlocks'));
