import { InputError } from '../../chain/errors.js';
import type { Log } from '../transaction.js';

const MAX_REPLY_MIB = 16;
/** About what the names and the short fields of a frame, a log or an account take as JSON. */
const ITEM_BYTES = 300;

/** Gas does not bound a reply: for 100 gas, a call puts megabytes of its memory into a trace once more. */
export class ReplyBudget {
  #left = MAX_REPLY_MIB * 2 ** 20;
  readonly #advice: string;

  constructor(advice: string) {
    this.#advice = advice;
  }

  /** Takes room for one item of the reply, whose long fields have this many characters. */
  take(characters: number): void {
    this.#left -= ITEM_BYTES + characters;
    if (this.#left < 0)
      throw new InputError('reply_too_large', `The reply would be over ${MAX_REPLY_MIB} MiB. ${this.#advice}`);
  }

  takeLog({ topics, data }: Log, more = 0): void {
    this.take(69 * topics.length + data.length + more);
  }
}
