import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { latestCheckpoint, readCheckpoints } from '../../catalog/catalog.js';
import { assertNeedsNoVotes, requireVotes } from '../../catalog/consensus-record.js';
import { listEntries } from '../../catalog/entries.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { addressesOf } from '../../chain/accounts.js';
import type { BlockRef } from '../../chain/block-state.js';
import { messageOf, RefusedError } from '../../chain/errors.js';
import { replaceFile } from '../../disk/output-file.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { wasVerifiedHere } from '../../proofs/consensus/verified-here.js';
import { assertTrustKept } from '../../proofs/trust.js';
import { type RunRecord, requireRun } from '../../runner/run.js';
import { withLock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import type { Staged } from './build.js';
import {
  assertClaim,
  assertCoverage,
  assertDestination,
  assertDisjoint,
  type CohortClaim,
  parseClaims,
} from './cohorts.js';
import { MismatchError } from './mismatch.js';
import { type PublishOptions, publish } from './publish.js';
import { type Cohort, stageRun } from './stage-run.js';

export interface CheckpointOptions extends PublishOptions {
  /** Default: the run in the given database. */
  sources?: CohortClaim[];
  /** Where the mismatches of a failed build are listed in full. Default: `work` under the home. */
  workDir?: string;
  /** Allows proofs on one provider's word after two, a hash or votes have vouched. Without it, that is refused. */
  trustProvider?: boolean;
}

/** Folds runs up to the proven block, verifies the result and publishes it. */
export async function createCheckpoint(store: Store, options: CheckpointOptions): Promise<Checkpoint> {
  const claims = parseClaims(options.sources ?? [{ database: store.database }], 'The option `sources`');
  const runs: RunRecord[] = [];
  for (const { database } of claims) runs.push(await requireRun(store.sibling(database)));
  const { checkpointDatabase } = store.connection.settings;
  const destination = store.sibling(checkpointDatabase ?? runs[0]?.checkpoint_database ?? store.database);
  assertDisjoint(runs);
  for (const run of runs) assertDestination(run, destination.database);
  const bundle = await asFarAsKnown(store, options);
  return withCohorts(store, runs, (cohorts) =>
    publish(destination, { ...options, bundle }, async (build) => {
      const before = build.base ?? (await latestCheckpoint(destination));
      if (bundle.headerTrust === 'consensus') await requireVotes(destination, bundle.chainId, bundle.header.hash);
      else if (!options.trustProvider) {
        const remedy = 'Capture the proofs here with --trusted-hash, or give --trust-provider to go on without votes';
        await assertNeedsNoVotes(destination, remedy);
        assertTrustKept(
          before,
          bundle.headerTrust,
          'Capture the proofs with --confirm-rpc or --expected-hash, or give --trust-provider to go on with one',
        );
      }
      for (const [at, run] of runs.entries()) assertClaim(build, claims[at] as CohortClaim, run);
      assertCoverage(build, runs);
      const staged: Staged[] = [];
      for (const [at, cohort] of cohorts.entries()) {
        const parts = await stageRun(build, cohort);
        if (claims[at]?.final_blocks_only) assertFinal(cohort, parts);
        staged.push(...parts);
      }
      return staged;
    }),
  ).catch(async (error) => {
    if (!(error instanceof MismatchError)) throw error;
    // The mismatch is reported even if the search fails.
    const base =
      options.base === undefined && (await missedBase(destination, runs, options.bundle.header, error).catch(() => {}));
    const explained = base
      ? withFirstSuspect(
          error,
          `No base was given: add --base ${base.snapshot_id} to continue from the checkpoint of block ${base.header.number}.`,
        )
      : error;
    await listMismatches(explained, destination, options.workDir);
    throw explained;
  });
}

/** The bundle, without a label of `consensus` that is only its maker's word. */
async function asFarAsKnown({ home }: Store, { bundle, progress }: CheckpointOptions): Promise<ProofBundle> {
  if (bundle.headerTrust !== 'consensus' || (await wasVerifiedHere(home, bundle))) return bundle;
  progress?.note('The proofs say "consensus", but this home has not verified the votes, so they count as "provider".');
  return { ...bundle, headerTrust: 'provider' };
}

const BASES_SEARCHED = 20;

/** The newest checkpoint that holds a mismatched account, and that these runs could continue up to the target. */
async function missedBase(
  store: Store,
  runs: readonly RunRecord[],
  target: BlockRef,
  { mismatches }: MismatchError,
): Promise<Checkpoint | undefined> {
  const starts = new Map(runs.flatMap((run) => run.accounts.map((address) => [address, run.start_block] as const)));
  const failed = new Set(addressesOf(mismatches));
  const earlier = (await listEntries(store)).filter(
    ({ orphaned, number, hash }) => !orphaned && (number < target.number || hash === target.hash),
  );
  const ids = earlier.slice(0, BASES_SEARCHED).map(({ snapshot_id }) => snapshot_id);
  return (await readCheckpoints(store, ids)).find(
    ({ accounts, header }) =>
      accounts.some(({ address }) => failed.has(address)) &&
      accounts.every(({ address }) => (starts.get(address) ?? Number.POSITIVE_INFINITY) <= header.number + 1),
  );
}

function withFirstSuspect({ message, mismatches }: MismatchError, suspect: string): MismatchError {
  const [subject = ''] = message.split('\n');
  return new MismatchError(
    subject,
    mismatches.map((mismatch) => ({ ...mismatch, suspects: [suspect, ...mismatch.suspects] })),
  );
}

async function listMismatches(
  error: MismatchError,
  { home, database }: Store,
  workDir = join(home, 'work'),
): Promise<void> {
  const path = join(workDir, `${database}.mismatches.json`);
  try {
    await mkdir(workDir, { recursive: true });
    await replaceFile(path, JSON.stringify(error.mismatches, null, 2));
    error.message += `\nEvery mismatch is listed in ${path}.`;
  } catch (cause) {
    error.message += `\nThe full list could not be saved: ${messageOf(cause)}`;
  }
}

/** Keeps each run's blocks from being pruned, compacted or rewound until `work` has ended. */
export function withCohorts<T>(
  store: Store,
  runs: readonly RunRecord[],
  work: (cohorts: Cohort[]) => Promise<T>,
): Promise<T> {
  const [run, ...rest] = runs;
  if (!run) return work([]);
  const source = store.sibling(run.database);
  return withLock(source, 'history', (lock) =>
    withCohorts(store, rest, (others) => work([{ store: source, run, lock }, ...others])),
  );
}

function assertFinal({ run }: Cohort, parts: readonly Staged[]): void {
  const weaker = parts.flatMap((part) => part.finality ?? []).find((level) => level !== 'finalized');
  if (weaker) {
    throw new RefusedError(
      'different_run',
      `The sources file says final_blocks_only for ${run.database}, but its blocks have the finality ${weaker}. Correct the file, or use a finalized stream.`,
    );
  }
}
