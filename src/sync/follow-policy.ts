// What a follower does next, and how it takes each outcome. It reads no clock, node or database.
import {
  BudgetError,
  codeOf,
  type ErrorCode,
  EvmStateError,
  hasCode,
  messageOf,
  UnreachableError,
} from '../chain/errors.js';

export type Every = { blocks: number } | { milliseconds: number };

/** Times are milliseconds on any one clock. */
export interface FollowState {
  publishedAt: number | undefined;
  pruneAfter: number;
  /** Steps in a row that found nothing to publish. */
  idleSteps: number;
  /** The codes of the failures since the last step that had none. */
  failures: readonly unknown[];
  /** The last of those failures, in words. */
  problem: string | undefined;
  /** What keeps it from publishing: a failure that a second try did not mend, or an endpoint that does not answer. */
  trouble: string | undefined;
  /** Whether the budget has run out, and neither a publication nor a prune has shown since that there is room. */
  needsRoom: boolean;
  /** The job's failures since the other accounts last had one, when to try it again, and whether a prune has tried to help. */
  job: { setbacks: number; retryAt: number; prunedFor?: string };
}

export type FollowEvent =
  | { type: 'stepped'; published: boolean }
  | { type: 'published'; now: number; joined: boolean }
  /** `madeRoom` says that the room which a refused write wanted is free now. */
  | { type: 'pruned'; started: number; now: number; madeRoom: boolean }
  | { type: 'blocked'; cause: string }
  /** `isWatched` says that trouble shows elsewhere, as in a server's health, so the follower need not end to be noticed. */
  | { type: 'failed'; error: unknown; hasCheckpoint: boolean; isWatched: boolean }
  | { type: 'job failed'; error: unknown; jobId: string; now: number };

export interface Reaction {
  state: FollowState;
  action?: 'stop' | 'prune' | 'fail job';
  pauseMs?: number;
  note?: string;
}

export const START: FollowState = {
  publishedAt: undefined,
  pruneAfter: 0,
  idleSteps: 0,
  failures: [],
  problem: undefined,
  trouble: undefined,
  needsRoom: false,
  job: { setbacks: 0, retryAt: 0 },
};

const POLL_MS = { shortest: 50, longest: 1000 };
/** However much the clients ask for, they get no more checkpoints than this allows. */
const CATCH_UP_MS = 1000;
const PRUNE_EVERY_MS = 10_000;
const JOB_ATTEMPTS = 5;
const PASSING_RETRIES = 5;
const LONGEST_BACKOFF_MS = 30_000;
/** Enough for the longest backoff of several kinds of failure. */
const REMEMBERED_FAILURES = 100;
/** Failures that a moment mends: a reorganization between two steps, or one wrong answer. */
const PASSING: ErrorCode[] = [
  'wrong_header',
  'missing_blocks',
  'bad_account_proof',
  'bad_storage_proof',
  'proof_contradicted',
  'proof_withheld',
  'code_mismatch',
  'header_hash_mismatch',
  'wrong_block',
  'unproven_finality',
];

/** A lock or an outage is waited out for ever, the latter only by a sync that has something to keep current. */
function isPassing(error: unknown, alike: number, hasCheckpoint: boolean): boolean {
  if (codeOf(error) === 'locked') return true;
  if (hasCode(error, PASSING)) return alike < PASSING_RETRIES;
  return error instanceof UnreachableError && error.code !== 'no_method' && hasCheckpoint;
}

function afterFailure(state: FollowState, event: Extract<FollowEvent, { type: 'failed' }>): Reaction {
  const { error, hasCheckpoint, isWatched } = event;
  const alike = state.failures.filter((code) => code === codeOf(error)).length;
  const mayMakeRoom = error instanceof BudgetError && !state.needsRoom;
  // Nothing unproven is published, so trying again is safe. Only an orphaned checkpoint needs the user to act first.
  const outlasts = isWatched && hasCheckpoint && error instanceof EvmStateError && error.code !== 'orphaned_checkpoint';
  if (!mayMakeRoom && !outlasts && !isPassing(error, alike, hasCheckpoint)) return { state, action: 'stop' };
  const problem = messageOf(error);
  return {
    state: {
      ...state,
      failures: [...state.failures, codeOf(error)].slice(-REMEMBERED_FAILURES),
      problem,
      trouble: state.problem === undefined ? state.trouble : problem,
      needsRoom: state.needsRoom || mayMakeRoom,
      job: { ...state.job, setbacks: 0 },
    },
    pauseMs: Math.min(250 * 2 ** alike, LONGEST_BACKOFF_MS),
    note: problem === state.problem ? undefined : `${problem} Sync keeps trying.`,
  };
}

/** A job's failure never holds up the other accounts. One that may pass is tried again a few times. */
function afterJobFailure(state: FollowState, event: Extract<FollowEvent, { type: 'job failed' }>): Reaction {
  const { error, jobId, now } = event;
  const problem = messageOf(error);
  if (error instanceof BudgetError && state.job.prunedFor !== jobId) {
    const job = { ...state.job, prunedFor: jobId };
    return { state: { ...state, job }, action: 'prune', note: `${problem} Sync has pruned, and tries the job again.` };
  }
  const setbacks = state.job.setbacks + 1;
  if (isPassing(error, 0, true) && setbacks < JOB_ATTEMPTS) {
    const job = { ...state.job, setbacks, retryAt: now + 2000 * 2 ** setbacks };
    return { state: { ...state, job }, note: `${problem} The job will be tried again.` };
  }
  const note = `The job failed, and the other accounts go on. ${problem}`;
  return { state: { ...state, job: START.job }, action: 'fail job', note };
}

export function react(state: FollowState, event: FollowEvent): Reaction {
  switch (event.type) {
    case 'stepped': {
      const idleSteps = event.published ? 0 : state.idleSteps + 1;
      const needsRoom = state.needsRoom && !event.published;
      return {
        state: { ...state, idleSteps, needsRoom, failures: [], problem: undefined, trouble: undefined },
        pauseMs: event.published ? undefined : Math.min(POLL_MS.shortest * 1.2 ** idleSteps, POLL_MS.longest),
      };
    }
    case 'published':
      return {
        state: { ...state, publishedAt: event.now, job: event.joined ? START.job : state.job },
        action: event.now >= state.pruneAfter ? 'prune' : undefined,
      };
    case 'pruned': {
      // However many checkpoints readers hold, pruning takes no more than a twentieth of the time.
      const pruneAfter = event.started + Math.max(PRUNE_EVERY_MS, 20 * (event.now - event.started));
      if (!event.madeRoom) return { state: { ...state, pruneAfter } };
      // Each refusal asks for more room than the last, so these tries end when the leases do.
      return { state: { ...state, pruneAfter, needsRoom: false, job: { ...state.job, prunedFor: undefined } } };
    }
    case 'blocked':
      return { state: { ...state, trouble: event.cause } };
    case 'failed':
      return afterFailure(state, event);
    case 'job failed':
      return afterJobFailure(state, event);
  }
}

/**
 * How many blocks past the newest checkpoint the chain must be for a publication to be due. Infinity means not yet.
 * `isBehind` says that the newest lacks something that is wanted.
 */
export function blocksUntilDue({ publishedAt }: FollowState, every: Every, now: number, isBehind = false): number {
  if (publishedAt === undefined || (isBehind && now - publishedAt >= CATCH_UP_MS)) return 0;
  if ('blocks' in every) return every.blocks;
  return now - publishedAt < every.milliseconds ? Number.POSITIVE_INFINITY : 1;
}
