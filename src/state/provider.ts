import type { EventEmitter } from 'node:events';
import { InputError } from '../chain/errors.js';
import type { Finality } from '../chain/finality.js';
import type { Hash } from '../chain/hex.js';
import type { LogSource } from '../chain/logs.js';
import type { StateView } from './state-view.js';

/** The state that `latest` means. */
export interface Served {
  view: StateView;
  finality: Finality;
  /** Where `view` may be above the newest finalized block: that block's state, as of the same moment. */
  finalized?(): StateView;
}

/** The states that a server can answer from. */
export interface StateProvider {
  readonly chainId: number;
  /** An export has none. */
  readonly logs?: LogSource;
  latest(): Served;
  /** A block's state. A number means the chain's own block; a hash may name an orphaned one, unless `canonical`. */
  at(block: number | Hash, canonical?: boolean): Promise<StateView>;
  /** The number of the nearest later block that has a state. */
  after(number: number): number | undefined;
}

/** Where a reader goes from the state that it has. */
export interface Step {
  to: StateView;
  /** Whether the chain has dropped the reader's block. */
  isReorg: boolean;
}

/** A provider whose `latest` moves on. It emits `move` when that may have happened. */
export interface LiveProvider extends StateProvider, EventEmitter {
  /** As `latest`, but it does not count as a read. */
  peek(): Served;
  /** Nothing, if the reader has the latest state. */
  stepFrom(view: StateView): Step | undefined;
  /** What a reader that comes back names a state by. */
  idOf(view: StateView): string;
  byId(id: string): Promise<StateView>;
}

export const isLive = (provider: StateProvider): provider is LiveProvider => 'stepFrom' in provider;

export function unknownBlock(block: number | Hash, latest: number): InputError {
  return new InputError(
    'unknown_block',
    `No checkpoint is kept for block ${block}. The latest is at block ${latest}; ask for that, or pin a fork to it.`,
  );
}

/** A provider of one state. */
export function singleState(served: Served, logs?: LogSource): StateProvider {
  const { chainId, header } = served.view;
  return {
    chainId,
    logs,
    latest: () => served,
    after: (number) => (number < header.number ? header.number : undefined),
    async at(block) {
      if (block === header.number || block === header.hash) return served.view;
      throw unknownBlock(block, header.number);
    },
  };
}
