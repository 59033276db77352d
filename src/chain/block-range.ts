import { InputError } from './errors.js';

export function assertRange({ startBlock = 0, stopBlock }: { startBlock?: number; stopBlock?: number }): void {
  if (stopBlock === undefined || stopBlock > startBlock) return;
  const message = `--stop-block is exclusive, so ${stopBlock} must be above --start-block ${startBlock}.`;
  throw new InputError('bad_range', message);
}
