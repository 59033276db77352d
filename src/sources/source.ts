import type { BlockState } from '../chain/block-state.js';
import type { Chain } from '../chain/chains.js';
import type { Finality } from '../chain/finality.js';
import type { Address, Hash } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';

/** What the runner asks of a source. */
export interface BlockRequest {
  chain: Chain;
  /** Sorted and without repeats. */
  accounts: readonly Address[];
  /** The run's frozen .spkg. */
  packageBytes: Uint8Array;
  startBlock: number;
  /** Exclusive. Without it the source follows the chain, or ends with its input. */
  stopBlock?: number;
  /** Asks a gRPC source for each block as it comes, of whichever branch. The blocks then need not link. */
  unfinalized?: boolean;
  /** Once aborted, the stream ends or throws promptly and leaves nothing running. */
  signal: AbortSignal;
  progress: Progress;
  /** Called with the newest block that the source could deliver, whenever it learns of one. */
  onHead(number: number): void;
}

/** An ordered stream of every block from `startBlock` on, empty ones too. The runner checks order and parent hashes. */
export type BlockStream = AsyncIterable<BlockState>;

export const SOURCE_NAMES = ['substreams', 'firehose', 'files', 'portal', 'rpc'] as const;
export type SourceName = (typeof SOURCE_NAMES)[number];

export interface Source {
  name: SourceName;
  finality: Finality;
  blocks(request: BlockRequest): BlockStream;
  /** Only on a source without finality: the hash that its chain now has at a height. It lets the runner roll back. */
  canonicalHash?(number: number, signal?: AbortSignal): Promise<Hash | undefined>;
}
