import { ClickHouseError } from '@clickhouse/client';
import { BudgetError, EvmStateError, messageOf, RefusedError, UnreachableError } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';

/** ClickHouse's own errors that pass with time: a shutdown, a start, or load. */
const PASSING = new Set([
  'ABORTED',
  'ASYNC_LOAD_CANCELED',
  'CANNOT_READ_ALL_DATA',
  'NETWORK_ERROR',
  'QUERY_WAS_CANCELLED',
  'QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING',
  'SOCKET_TIMEOUT',
  'TOO_MANY_PARTS',
  'TOO_MANY_SIMULTANEOUS_QUERIES',
]);

/** Errors that last while a replica is behind, or is cut off from Keeper or from the other replicas. */
const REPLICATION = new Set([
  'DATABASE_REPLICATION_FAILED',
  'KEEPER_EXCEPTION',
  'NO_ZOOKEEPER',
  'REPLICA_IS_NOT_IN_QUORUM',
  'TABLE_IS_READ_ONLY',
  'TOO_FEW_LIVE_REPLICAS',
  'UNKNOWN_STATUS_OF_INSERT',
  'UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE',
]);

/** Errors that an administrator's limits, constraints and quotas raise. */
const PROFILE = new Set([
  'MEMORY_LIMIT_EXCEEDED',
  'QUOTA_EXCEEDED',
  'READONLY',
  'SET_SIZE_LIMIT_EXCEEDED',
  'SETTING_CONSTRAINT_VIOLATION',
  'TIMEOUT_EXCEEDED',
  'TOO_MANY_BYTES',
  'TOO_MANY_ROWS',
  'TOO_MANY_ROWS_OR_BYTES',
]);

/** ClickHouse's name for an error that it raised, such as `UNKNOWN_TABLE`. */
export function serverErrorType(error: unknown): string | undefined {
  return error instanceof ClickHouseError ? error.type : undefined;
}

/** Whether the database, or one of its tables, is not there. */
export const isMissing = (error: unknown): boolean =>
  ['UNKNOWN_DATABASE', 'UNKNOWN_TABLE'].includes(serverErrorType(error) ?? '');

/** Whether the same request may work a little later. */
export function isOutage(error: unknown): error is UnreachableError {
  return error instanceof UnreachableError && error.code === 'database_unreachable';
}

/** Names a failed request. An error in the statement itself is passed on as it is. */
export function explainDatabaseError(cause: unknown, where: string): Error {
  if (cause instanceof EvmStateError) return cause;
  const type = serverErrorType(cause);
  const text = redact(messageOf(cause) || String((cause as NodeJS.ErrnoException).code))
    .trim()
    .slice(0, 600);
  if (type === 'AUTHENTICATION_FAILED' || type === 'REQUIRED_PASSWORD' || type === 'UNKNOWN_USER') {
    return new UnreachableError('database_login', `${where} refused the login. Check CH_USER and CH_PASSWORD.`);
  }
  if (type === 'ACCESS_DENIED') {
    return new RefusedError(
      'database_grant',
      `${where} denied the request: ${text} See the grants in docs/reference/server.md.`,
    );
  }
  // A replica that has lost its session raises the error of a read-only user.
  if (REPLICATION.has(type ?? '') || (type === 'READONLY' && text.includes('Replica is not active'))) {
    return new UnreachableError(
      'database_unreachable',
      `${where} is out of step with its replicas. Check that Keeper and a majority of them are running, then run the command again. It said: ${text}`,
      { cause },
    );
  }
  if (PROFILE.has(type ?? '')) {
    return new RefusedError(
      'database_limit',
      `${where} stopped the request at one of its limits: ${text} See the profiles in docs/reference/server.md.`,
    );
  }
  if (type === 'NOT_ENOUGH_SPACE' || text.includes('No space left on device')) {
    return new BudgetError('disk_full', `The disk of ${where} is full. Free some space, then run the command again.`, {
      cause,
    });
  }
  if (cause instanceof ClickHouseError && !PASSING.has(type ?? '')) return cause;
  return new UnreachableError(
    'database_unreachable',
    `No answer from ${where}: ${text.replace(/\.$/, '')}. Check that it is running, then run the command again.`,
    { cause },
  );
}
