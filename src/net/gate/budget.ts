import { EventEmitter } from 'node:events';

/**
 * Bytes fetched and not yet taken by the runner. It never makes anyone wait: a reader asks whether it is full, and
 * must go on regardless when its consumer has nothing else to take. It emits `room` when it is no longer full.
 */
export class Budget extends EventEmitter<{ room: [] }> {
  held = 0;

  constructor(readonly limit: number) {
    super();
    this.setMaxListeners(0);
  }

  get isFull(): boolean {
    return this.held >= this.limit;
  }

  hold(bytes: number): void {
    this.held += bytes;
  }

  release(bytes: number): void {
    const wasFull = this.isFull;
    this.held -= bytes;
    if (wasFull && !this.isFull) this.emit('room');
  }
}

/** Shared by every source in the process. */
export const READ_AHEAD: Budget = new Budget(128 * 2 ** 20);
