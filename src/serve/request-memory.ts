import type { Socket } from 'node:net';
import { HttpError } from './problem.js';

/** What the bodies and unsent replies of all requests in the process may hold together. */
export const SHARED_BYTES = 256 * 2 ** 20;
/** What each request has to itself, so that large ones never keep out an ordinary read. */
const OWN_BYTES = 64 * 2 ** 10;

let sharedInUse = 0;

export const busy = (): HttpError =>
  new HttpError(503, 'busy', 'The server is at its memory limit for requests in progress. Ask again in a moment.');

/**
 * The memory that one request holds. What does not fit is refused and not made to wait, since requests that each hold
 * a part could wait for one another for ever.
 */
export class RequestMemory {
  #held = 0;
  #released = false;

  constructor(private readonly socket: Socket) {}

  /** Whether it has gone beyond its own bytes. */
  get isLarge(): boolean {
    return this.#shared > 0;
  }

  get #shared(): number {
    return Math.max(this.#held - OWN_BYTES, 0);
  }

  /** False if there is no room for so many more bytes, or nobody is left to answer. */
  take(bytes: number): boolean {
    const more = Math.max(this.#held + bytes - OWN_BYTES, 0) - this.#shared;
    if (this.#released || this.socket.destroyed || sharedInUse + more > SHARED_BYTES) return false;
    // A pipelined request that is still waiting for its turn learns of a lost connection only from the socket.
    if (more > 0 && !this.isLarge) this.socket.once('close', this.release);
    sharedInUse += more;
    this.#held += bytes;
    return true;
  }

  readonly release = (): void => {
    this.socket.off('close', this.release);
    sharedInUse -= this.#shared;
    this.#held = 0;
    this.#released = true;
  };
}
