import * as z from 'zod';
import { addressesOf, listAddresses, MAX_ACCOUNTS, without } from '../../chain/accounts.js';
import { describeChain } from '../../chain/chains.js';
import { RefusedError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { addressSchema, countSchema, parseInput } from '../../chain/schemas.js';
import { readJsonFile } from '../../disk/input-file.js';
import { differences, type RunRecord } from '../../runner/run.js';
import { parseDatabaseName } from '../../store/settings.js';
import type { Build } from './build.js';

/** A cohort as the user states it. Whatever is given is checked against the run's own record. */
export interface CohortClaim {
  database: string;
  start_block?: number;
  accounts?: Address[];
  module_hash?: string;
  final_blocks_only?: boolean;
}

const MAX_COHORTS = 100;

const claimsSchema = z
  .array(
    z.strictObject({
      database: z.string().trim(),
      start_block: countSchema.optional(),
      accounts: z.array(addressSchema).max(MAX_ACCOUNTS).optional(),
      module_hash: z.string().trim().toLowerCase().optional(),
      final_blocks_only: z.boolean().optional(),
    }),
  )
  .min(1, 'it lists no run. Add one, as in [{"database": "evm_state"}]')
  .max(MAX_COHORTS, `it lists more than the limit of ${MAX_COHORTS} runs`);

export async function readSourcesFile(path: string): Promise<CohortClaim[]> {
  return parseClaims(await readJsonFile(path, 'sources file', 16 << 20), `The sources file ${path}`);
}

/** An unknown field is refused, since a misspelt claim would go unchecked. */
export function parseClaims(value: unknown, what: string): CohortClaim[] {
  const claims = parseInput(claimsSchema, value, what);
  for (const claim of claims) parseDatabaseName(claim.database);
  return claims;
}

/** Refuses a run that is not the one claimed, or that does not belong in this build. */
export function assertClaim({ bundle, base }: Build, claim: CohortClaim, run: RunRecord): void {
  const { accounts, module_hash, start_block } = claim;
  // A record may give either the run's start or the start of the interval that continues the base.
  const continues = base !== undefined && start_block === base.header.number + 1;
  const found = differences(run, {
    accounts,
    module_hash,
    start_block: continues ? undefined : start_block,
  });
  if (bundle.chainId !== run.chain.id) {
    found.push(
      `the proofs are of chain ${describeChain(bundle.chainId)}, but the run's is ${describeChain(run.chain.id)}`,
    );
  }
  if (found.length > 0) {
    throw new RefusedError(
      'different_run',
      `The run in the database ${run.database} does not match this checkpoint: ${found.join('; ')}. \`status\` shows the run's record.`,
    );
  }
}

export function assertDisjoint(runs: readonly RunRecord[]): void {
  const owners = new Map<Address, string>();
  for (const { accounts, database } of runs) {
    for (const address of accounts) {
      const other = owners.get(address);
      if (other !== undefined) {
        throw new RefusedError(
          'overlapping_cohorts',
          `The cohorts in ${other} and ${database} overlap at ${address}. Each account must come from exactly one run.`,
        );
      }
      owners.set(address, database);
    }
  }
}

/** Every account needs a source and a proof, and a continuation leaves none of its base behind. */
export function assertCoverage({ bundle, base }: Build, runs: readonly RunRecord[]): void {
  const sourced = runs.flatMap((run) => run.accounts);
  const proven = addressesOf(bundle.accounts);
  const unproven = without(sourced, proven);
  if (unproven.length > 0) {
    throw new RefusedError(
      'no_proof',
      `There is no proof for ${listAddresses(unproven)}. Run \`capture-proofs\` with the accounts of every source.`,
    );
  }
  const wanted = new Set([...proven, ...addressesOf(base?.accounts ?? [])]);
  const unsourced = without([...wanted], sourced);
  if (unsourced.length > 0) {
    throw new RefusedError(
      'no_source',
      `There is no source for ${listAddresses(unsourced)}. Every account of the proofs and the base needs a run, named by --database or --sources.`,
    );
  }
}

export function assertDestination(run: RunRecord, database: string): void {
  if (run.checkpoint_database === database) return;
  throw new RefusedError(
    'different_run',
    `The run in the database ${run.database} publishes to ${run.checkpoint_database}, not ${database}. A run's checkpoint database is set when it starts, with \`ingest --checkpoint-database\`.`,
  );
}
