import type { Progress } from '../chain/progress.js';
import type { Method } from '../onboard/storage-fetcher.js';
import type { StreamOptions } from '../runner/stream-blocks.js';
import type { SourceName } from '../sources/source.js';

export interface SyncOptions {
  /** Default: those that the database tracks. What `track` has added is kept besides. */
  accounts?: readonly string[];
  /** A JSON-RPC URL that serves eth_getProof. */
  rpc: string;
  /** A second provider, which must give the same block hash. */
  confirmRpc?: string;
  /** The hash of any recent BSC block that you trust. The validators' votes then prove each block, also in later runs. */
  trustedHash?: string;
  /** Goes back to the node's word alone, after two providers or votes have vouched for the checkpoints. */
  trustProvider?: boolean;
  /** Whether checkpoints also prove what fork clients read besides the accounts. On by default. */
  extras?: boolean;
  /** A name or an id. Default: the node's. */
  chain?: string | number;
  cancunTime?: number | 'never';
  /** The rules for calls, where they cannot be known. Checkpoints keep it until the chain forks again. */
  fork?: string;
  /** Where blocks come from. Default: the node's traces, or else the trie nodes that changed. */
  source?: SourceName;
  endpoint?: string;
  parallelWorkers?: number;
  confirmations?: number;
  reorgLookback?: number;
  /** The enodes of nodes that serve snap. Large accounts are downloaded from them, and healed where there are no traces. */
  peers?: readonly string[];
  /** Onboards by this method, and by no other. */
  bootstrap?: Method;
  /** Publishes only accounts of which every raw slot is known. */
  requireSlots?: boolean;
  /** Stops tracking the published accounts that `accounts` leaves out. Without it, that is refused. */
  dropUnlisted?: boolean;
  /** Also stores the tracked accounts' logs, proven complete, as do later syncs until this is false. */
  logs?: boolean;
  /** With `logs`: keeps only the logs of so many recent blocks. Default: all. */
  keepLogs?: number;
  /** Where the logs start, or else a replay. Default: the next checkpoint, or the earliest creation block that can be found. */
  startBlock?: number;
  chunkBlocks?: number;
  partitionBlocks?: number;
  signal?: AbortSignal;
  progress?: Progress;
  onBatch?: StreamOptions['onBatch'];
  /** Called when the run that `onBatch` told of has been dropped. */
  onRetire?(): void;
}
