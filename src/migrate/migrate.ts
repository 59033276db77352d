import { codeOf, hasCode, messageOf, RefusedError, VerificationError } from '../chain/errors.js';
import type { Progress } from '../chain/progress.js';
import { type Lock, withLock } from '../store/lock.js';
import { SCHEMA_VERSION } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { FROM_VERSION_1, oldTables } from './from-version-1.js';
import type { Migration } from './migration.js';

/** By the version that each begins from. */
const MIGRATIONS: Record<number, Migration> = { 1: FROM_VERSION_1 };

/** Another command that meets the database meanwhile has nothing better to do than to wait. */
const WAIT_MS = 24 * 3600_000;

/** Brings a database to this release's version. It can be repeated after a failure or a kill at any point. */
export async function migrate(outdated: Store, progress: Progress): Promise<void> {
  const store = outdated.asItIs();
  const inTurn = async (lock: Lock): Promise<void> => {
    // A database with no version yet is one whose creation was interrupted, by whichever release.
    const stored =
      (await store.readRecord<number>('schema_version')) ?? ((await oldTables(store)).length > 0 ? 1 : SCHEMA_VERSION);
    for (let version = Math.floor(stored); version < SCHEMA_VERSION; version++) {
      const migration = MIGRATIONS[version] as Migration;
      await aloneIn(store, async () => {
        await assertGranted(store, migration.grants);
        await migration.assertRoom(store);
        progress.note(`Migrating the database ${store.database} from version ${version} to ${version + 1}.`);
        // The half makes the earlier release refuse tables that are no longer its own, and this one resume.
        await record(store, lock, version + 0.5);
        await migration.run(store, lock, progress);
        const damage = await migration.findDamage(store, progress);
        await record(store, lock, version + 1);
        if (!damage) return;
        const found = `The database ${store.database} is migrated, and the copy is exact, but it held damage.`;
        throw new VerificationError(damage.code, `${found} ${damage.message}`, { cause: damage });
      });
    }
  };
  await withLock(store, 'migration', inTurn, WAIT_MS).catch((cause) => {
    throw withUpgradeStep(store, cause);
  });
}

/** A process that wakes from a long pause must not take the version back. */
async function record(store: Store, lock: Lock, version: number): Promise<void> {
  const before = await store.readRecord<number>('schema_version');
  await lock.assertHeld();
  const onlyIf = before === undefined ? undefined : { key: 'schema_version', value: before };
  await store.writeRecord('schema_version', version, { onlyIf });
}

/** Processes of the earlier release take these locks too. */
function aloneIn(store: Store, work: () => Promise<void>): Promise<void> {
  const kinds = ['sync', 'writer', 'history', 'publisher'] as const;
  return kinds.reduceRight((inner, kind) => () => withLock(store, kind, inner), work)();
}

async function assertGranted(store: Store, grants: string): Promise<void> {
  // A grant takes no parameters, and a database's name has only letters, digits, underscores and hyphens.
  const needed = `${grants} ON \`${store.database}\`.*`;
  if ((await store.bytes(`CHECK GRANT ${needed}`)).includes('1')) return;
  throw new RefusedError(
    'database_grant',
    `This user lacks a grant. Have an administrator run: GRANT ${needed} TO <user>.`,
  );
}

function withUpgradeStep({ database }: Store, cause: unknown): unknown {
  if (!hasCode(cause, ['not_owner', 'database_grant', 'locked'])) return cause;
  const step =
    codeOf(cause) === 'not_owner'
      ? ` To migrate it where it is, upgrade evm-state in that home, stop the writers, and run \`evm-state status --database ${database}\` there.`
      : ' Then run the command again.';
  const message = `The database ${database} is of an earlier release, and must be migrated first. ${messageOf(cause)}${step}`;
  return new RefusedError('older_schema', message, { cause });
}
