import { UnreachableError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import type { Build, Staged } from '../checkpoint/build/build.js';
import type { Cohort } from '../checkpoint/build/stage-run.js';
import type { ProofBundle } from '../proofs/bundle.js';
import type { RunRecord } from '../runner/run.js';

export const METHODS = ['proofs', 'snap', 'range', 'replay'] as const;
/** A way to get an account's first complete storage. */
export type Method = (typeof METHODS)[number];

/** One way of getting some accounts' storage at a proven block. */
export interface StorageFetcher {
  /** The run whose history `stage` reads, if it reads one. */
  run?: RunRecord;
  /**
   * Fetches whatever is needed of the bundle's block; the bundle may hold other accounts too. Once this has returned
   * nothing more is asked of a node. It may be called again with a later block, and then reuses what it can.
   */
  reach(bundle: ProofBundle): Promise<void>;
  /** Writes the state of the last `reach` into a build. `cohort` is given if the fetcher has a run. */
  stage(build: Build, cohort?: Cohort): Promise<Staged[]>;
  /** Frees what the fetcher holds. Unless its state was `published`, what lets a later fetcher resume stays on disk. */
  close(published: boolean): Promise<void>;
}

/** The node no longer serves the block. Trying again with a newer one makes progress. */
export class WindowMoved extends UnreachableError {
  constructor(message: string, options?: ErrorOptions) {
    super('window_moved', message, options);
  }
}

/** A method turned out not to work for some accounts, and the next may be tried. */
export class MethodFailed extends UnreachableError {
  constructor(
    readonly method: Method,
    override readonly accounts: Address[],
    message: string,
    options?: ErrorOptions,
  ) {
    super('method_failed', message, options);
  }
}
