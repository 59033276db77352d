import { listAddresses, without } from '../chain/addresses.js';
import type { Chain } from '../chain/chains.js';
import { describeChain } from '../chain/chains.js';
import type { Address } from '../chain/hex.js';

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
