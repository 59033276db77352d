import { mkdir, realpath } from 'node:fs/promises';
import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Chain } from '../chain/chains.js';
import { InputError, messageOf, RefusedError } from '../chain/errors.js';
import { type Address, randomId } from '../chain/hex.js';
import { replaceFile } from '../disk/output-file.js';
import { describePackage, readPackageFile } from '../mapper/package.js';
import { withLock } from '../store/lock.js';
import { databaseUuid } from '../store/schema.js';
import type { Store } from '../store/store.js';
import {
  defaultStateDir,
  differences,
  findRun,
  frozenPackagePath,
  RUN_VERSION,
  type RunRecord,
  readRunFile,
  replacedDatabase,
  runFilePath,
} from './run.js';

export const DEFAULT_PARTITION_BLOCKS = 100_000;

export interface RunOptions {
  chain: Chain;
  /** Sorted and without repeats. */
  accounts: Address[];
  startBlock: number;
  /** Default: `runs/<database>` under the home. */
  stateDir?: string;
  /** Default: the run's own database. */
  checkpointDatabase?: string;
  /** An .spkg. A new run defaults to the shipped one, and a resumed run to its frozen copy. */
  packagePath?: string;
  partitionBlocks?: number;
  /** Deliberately moves a stopped run to this state directory, host and database UUID. */
  adopt?: boolean;
}

export interface OpenRun {
  run: RunRecord;
  packageBytes: Uint8Array;
}

/**
 * Works out the run that the options start, resume or adopt, and refuses any that is not the recorded one.
 * It writes no record: `saveRun` does, if `unsaved` says so.
 */
export async function planRun(store: Store, options: RunOptions): Promise<OpenRun & { unsaved: boolean }> {
  const stateDir = await makeDirectory(options.stateDir ?? defaultStateDir(store));
  const [stored, filed, uuid] = await Promise.all([findRun(store), readRunFile(stateDir), databaseUuid(store)]);
  const place = { database: store.database, database_uuid: uuid, host: hostname(), state_dir: stateDir };
  if (filed && filed.run_id !== stored?.run_id && (stored || filed.database_uuid !== uuid)) {
    if (filed.database === store.database) {
      throw replacedDatabase(store, filed, uuid, `Restore the database, or remove ${stateDir} to start again.`);
    }
    throw new RefusedError(
      'foreign_state_dir',
      `The state directory ${stateDir} belongs to a run in the database ${filed.database}, not ${store.database}. Give each run its own --state-dir.`,
    );
  }
  const known = stored ?? filed;
  const useFrozen = filed && options.packagePath === undefined;
  const packageBytes = await readPackageFile(useFrozen ? frozenPackagePath(stateDir) : options.packagePath);
  const { checksum, moduleHash } = describePackage(packageBytes, options.chain, options.accounts);
  const asked = {
    chain: options.chain,
    accounts: options.accounts,
    start_block: options.startBlock,
    package_checksum: checksum,
    checkpoint_database: options.checkpointDatabase ?? known?.checkpoint_database ?? store.database,
    partition_blocks: options.partitionBlocks ?? known?.partition_blocks ?? DEFAULT_PARTITION_BLOCKS,
  };
  if (!known) {
    const identity = { version: RUN_VERSION, run_id: randomId(), module_hash: moduleHash };
    return { run: { ...identity, ...asked, ...place }, packageBytes, unsaved: true };
  }
  // A run that has lost its frozen copy goes on with the shipped package, if that has the same mapper.
  const hasLostCopy = !filed && options.packagePath === undefined && moduleHash === known.module_hash;
  const recorded = hasLostCopy ? { ...known, package_checksum: checksum } : known;
  const changed = differences(recorded, asked);
  if (changed.length > 0) {
    throw new RefusedError(
      'different_run',
      `The database ${store.database} holds a different run: ${changed.join('; ')}. Repeat the run's own settings, or start a new run with another --database.`,
    );
  }
  if (!options.adopt) assertUnmoved(store, place, known, filed);
  return { run: { ...recorded, ...place }, packageBytes, unsaved: !stored || options.adopt === true };
}

type Place = Pick<RunRecord, 'database' | 'database_uuid' | 'host' | 'state_dir'>;

function assertUnmoved(store: Store, place: Place, known: RunRecord, filed: RunRecord | undefined): void {
  const advice = 'To move the run here deliberately, stop it and add --adopt.';
  if (known.database_uuid !== place.database_uuid) throw replacedDatabase(store, known, place.database_uuid, advice);
  const moved = new Set([...differences(known, place), ...(filed ? differences(filed, place) : [])]);
  if (moved.size === 0 && filed) return;
  const reason = moved.size > 0 ? [...moved].join('; ') : `${runFilePath(place.state_dir)} is missing`;
  throw new RefusedError('moved_run', `The run's state directory was copied, moved or lost: ${reason}. ${advice}`);
}

/** The database's record goes last: a run that has only its files is completed by the same command. */
export async function saveRun(store: Store, { run, packageBytes }: OpenRun): Promise<void> {
  await replaceFile(frozenPackagePath(run.state_dir), packageBytes);
  await replaceFile(runFilePath(run.state_dir), `${JSON.stringify(run, null, 2)}\n`);
  await store.writeRecord('run', run);
}

/** The directory that holds a run's files here. The home's own comes first, since a copied home's record names the original. */
export async function findStateDir(store: Store, run: RunRecord): Promise<string | undefined> {
  for (const stateDir of [defaultStateDir(store), run.state_dir]) {
    if ((await readRunFile(stateDir))?.run_id === run.run_id) return stateDir;
  }
  return undefined;
}

/** Moves a stopped run to this host and home. Unlike `--adopt`, it never takes the database from another owner. */
export async function relocateRun(store: Store, known: RunRecord): Promise<RunRecord> {
  const { chain, accounts, start_block: startBlock } = known;
  const stateDir = await findStateDir(store, known);
  const plan = () => planRun(store, { chain, accounts, startBlock, stateDir, adopt: true });
  const { run } = await plan();
  if ([known, await readRunFile(run.state_dir)].every((record) => isDeepStrictEqual(record, run))) return run;
  return withLock(store, 'writer', async () => {
    const open = await plan();
    await saveRun(store, open);
    return open.run;
  });
}

async function makeDirectory(path: string): Promise<string> {
  await mkdir(path, { recursive: true }).catch((cause) => {
    throw new InputError('bad_state_dir', `Cannot use ${path} as the state directory: ${messageOf(cause)}`, { cause });
  });
  return realpath(path);
}
