import pRetry from 'p-retry';
import { isOutage } from './database-error.js';

/** Repeats a statement that is refused while another with its query id runs. The refusal counts as an outage. */
export function onceIdIsFree<T>(send: () => Promise<T>, isBusy: (error: Error) => boolean = isOutage): Promise<T> {
  return pRetry(send, { retries: 12, minTimeout: 50, maxTimeout: 10_000, shouldRetry: ({ error }) => isBusy(error) });
}
