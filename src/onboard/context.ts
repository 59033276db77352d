import type { Chain } from '../chain/chains.js';
import type { Address } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import type { RpcOptions } from '../net/rpc/client.js';
import type { Rpc } from '../net/rpc/rpc.js';
import type { Capturer } from '../proofs/capture.js';
import type { Source, SourceName } from '../sources/source.js';
import type { Store } from '../store/store.js';
import type { Peers } from './snap/peers.js';
import type { Method } from './storage-fetcher.js';

/** The node that state is fetched from. */
export interface ChainNode {
  chain: Chain;
  rpc: Rpc;
  signal: AbortSignal;
  progress: Progress;
  /** A client that gives up sooner, for finding out what the node offers. */
  probe(limits: Pick<RpcOptions, 'patienceMs' | 'timeoutMs'>): Rpc;
  /** A new capturer, which proves accounts at the newest final block, without the extras. */
  capturer(): Capturer;
  /** The newest block that counts as final. */
  finalHeight(): Promise<number>;
}

/** What onboarding works with. Each method picks the part that it needs. */
export interface OnboardContext extends ChainNode {
  store: Store;
  workDir: string;
  /** The accounts that the user named. They are likely keys of each other's mappings. */
  listed: readonly Address[];
  /** The source of blocks that the user named. Without one, blocks come from the node's traces. */
  source?: { name: SourceName; endpoint?: string };
  openSource(): Promise<Source>;
  /** The nodes that the user named as peers, if any. */
  peers?: Peers;
  bootstrap?: Method;
  requireSlots?: boolean;
  chunkBlocks?: number;
  reorgLookback?: number;
}
