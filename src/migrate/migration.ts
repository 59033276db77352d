import type { VerificationError } from '../chain/errors.js';
import type { Progress } from '../chain/progress.js';
import type { Lock } from '../store/lock.js';
import type { Store } from '../store/store.js';

/** The way from one version of the schema to the next. */
export interface Migration {
  /** The privileges that it needs on the database, as GRANT lists them. */
  grants: string;
  /** Refuses before anything has changed, if the budget or the disk cannot take the largest step. */
  assertRoom(store: Store): Promise<void>;
  /** Does what is left to do. It removes nothing before it has checked the copy. */
  run(store: Store, lock: Lock, progress: Progress): Promise<void>;
  /** Checks the migrated storage against its proofs. */
  findDamage(store: Store, progress: Progress): Promise<VerificationError | undefined>;
}
