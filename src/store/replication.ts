import { serverErrorType } from './database-error.js';
import { CLOUD_SETTINGS, type QuerySettings, REPLICA_SETTINGS } from './query-settings.js';

/** By a database's engine. Any other needs none. */
const NEEDED: Record<string, QuerySettings> = { Replicated: REPLICA_SETTINGS, Shared: CLOUD_SETTINGS };

const isForbidden = (error: unknown): boolean =>
  ['SETTING_CONSTRAINT_VIOLATION', 'READONLY'].includes(serverErrorType(error) ?? '');

/** The replica lacks the last write, or another insert awaits its quorum. Either way the statement has stored nothing. */
const isEarly = (error: unknown): boolean =>
  ['REPLICA_IS_NOT_IN_QUORUM', 'UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE'].includes(serverErrorType(error) ?? '');

const PACE = { retries: 60, minTimeout: 10, maxTimeout: 500, randomize: true };

/**
 * Sends a server's statements as if its tables were replicated. Other tables ignore the settings, so nothing has to be
 * asked first. Only when a user's profile forbids one is the database's engine looked up, to see if it can be left out.
 */
export class Replication {
  readonly #narrowed = new Map<string, QuerySettings>();

  constructor(private readonly engineOf: (database: string) => Promise<string>) {}

  async send<T>(database: string, signal: AbortSignal, attempt: (settings: QuerySettings) => Promise<T>): Promise<T> {
    const settings = this.#narrowed.get(database) ?? REPLICA_SETTINGS;
    try {
      return await attempt(settings);
    } catch (error) {
      if (isEarly(error)) {
        const { default: pRetry } = await import('p-retry');
        return pRetry(() => attempt(settings), { ...PACE, signal, shouldRetry: (failed) => isEarly(failed.error) });
      }
      if (!isForbidden(error) || settings !== REPLICA_SETTINGS) throw error;
      const needed = NEEDED[await this.engineOf(database)] ?? {};
      if (needed === settings) throw error;
      this.#narrowed.set(database, needed);
      return attempt(needed);
    }
  }
}
