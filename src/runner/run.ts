import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { listAddresses, without } from '../chain/accounts.js';
import { type Chain, describeChain } from '../chain/chains.js';
import { codeOf, InputError, messageOf, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { databaseUuid, readVersioned } from '../store/schema.js';
import type { Store } from '../store/store.js';

export const RUN_VERSION = 1;

/** A run's identity, as recorded both in its database and in its `run.json`. */
export interface RunRecord {
  version: number;
  run_id: string;
  chain: Chain;
  accounts: Address[];
  start_block: number;
  package_checksum: string;
  module_hash: string;
  database: string;
  database_uuid: string;
  checkpoint_database: string;
  /** Blocks in one partition of `state_blocks`. */
  partition_blocks: number;
  host: string;
  state_dir: string;
}

const LABELS = {
  start_block: 'start block',
  package_checksum: 'package checksum',
  module_hash: 'module hash',
  database: 'database',
  checkpoint_database: 'checkpoint database',
  partition_blocks: 'partition size',
  host: 'host',
  state_dir: 'state directory',
} as const;

/** Each way in which the given fields depart from the run, in words. */
export function differences(run: RunRecord, given: Partial<RunRecord>): string[] {
  const found: string[] = [];
  if (given.accounts) {
    const [added, missing] = [without(given.accounts, run.accounts), without(run.accounts, given.accounts)];
    if (added.length > 0) found.push(`the account list adds ${listAddresses(added)}`);
    if (missing.length > 0) found.push(`the account list lacks ${listAddresses(missing)}`);
  }
  if (given.chain && given.chain.id !== run.chain.id) {
    found.push(`the chain is ${describeChain(given.chain.id)}, but the run's is ${describeChain(run.chain.id)}`);
  } else if (given.chain && given.chain.cancunTime !== run.chain.cancunTime) {
    const [asked, recorded] = [given.chain.cancunTime ?? 'never', run.chain.cancunTime ?? 'never'];
    found.push(`the chain's Cancun time is ${asked}, but the run's is ${recorded}`);
  }
  for (const field of Object.keys(LABELS) as (keyof typeof LABELS)[]) {
    if (given[field] !== undefined && given[field] !== run[field]) {
      found.push(`the ${LABELS[field]} is ${given[field]}, but the run's is ${run[field]}`);
    }
  }
  return found;
}

export const defaultStateDir = (store: Store): string => join(store.home, 'runs', store.database);
export const runFilePath = (stateDir: string): string => join(stateDir, 'run.json');
export const frozenPackagePath = (stateDir: string): string => join(stateDir, 'package.spkg');

function assertKnownVersion(run: RunRecord | undefined, where: string): RunRecord | undefined {
  if (run && run.version > RUN_VERSION) {
    throw new RefusedError('newer_run', `The run in ${where} was made by a newer evm-state. Upgrade evm-state.`);
  }
  return run;
}

/** The run that a database records, unchecked. */
export async function findRun(store: Store): Promise<RunRecord | undefined> {
  return assertKnownVersion((await readVersioned<RunRecord>(store, 'run')).value, `the database ${store.database}`);
}

export async function readRunFile(stateDir: string): Promise<RunRecord | undefined> {
  const path = runFilePath(stateDir);
  let run: RunRecord;
  try {
    run = JSON.parse(await readFile(path, 'utf8')) as RunRecord;
    if (typeof run.run_id !== 'string') throw new Error('it names no run');
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT') return undefined;
    throw new RefusedError(
      'damaged_run',
      `${path} cannot be read: ${messageOf(cause)}. Remove it and run \`ingest --adopt\` to write it again.`,
      { cause },
    );
  }
  return assertKnownVersion(run, stateDir);
}

export function replacedDatabase(store: Store, run: RunRecord, uuid: string, advice: string): RefusedError {
  return new RefusedError(
    'replaced_database',
    `The database ${store.database} was replaced: its UUID is ${uuid}, but the run in ${run.state_dir} wrote to ${run.database_uuid}. ${advice}`,
  );
}

/** The database's run, after checking that the database and the state directory still belong together. */
export async function requireRun(store: Store): Promise<RunRecord> {
  const run = await findRun(store);
  if (!run) {
    throw new InputError(
      'no_run',
      `The database ${store.database} holds no run. Run \`ingest\` first, or check --database.`,
    );
  }
  const advice = 'If that was deliberate, repeat its `ingest` command with --adopt.';
  const uuid = await databaseUuid(store);
  if (uuid !== run.database_uuid) throw replacedDatabase(store, run, uuid, advice);
  if (!isDeepStrictEqual(await readRunFile(run.state_dir), run)) {
    throw new RefusedError(
      'moved_run',
      `${runFilePath(run.state_dir)} on ${run.host} is missing here or no longer matches the run in the database ${store.database}. ${advice}`,
    );
  }
  return run;
}
