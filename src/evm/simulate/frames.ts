// What the tracers share.
import { OPCODES } from '../engine/opcodes.js';
import type { Session } from '../session.js';
import { type Log, logsOf } from '../transaction.js';

/** The name of the opcode that began a frame. */
export const kindName = (kind: number): string => OPCODES.get(kind)?.name as string;

export const isCreation = (kind: number): boolean => kindName(kind).startsWith('CREATE');

/** Hands out one transaction's logs as frames begin and end, each log once. */
export class LogFeed {
  readonly #session: Session;
  #last = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  take(): Log[] {
    const logs = logsOf(this.#session, this.#last);
    this.rewind();
    return logs;
  }

  /** For the end of a frame that has failed, whose logs are gone. */
  rewind(): void {
    this.#last = this.#session.engine.runtime.lastLog();
  }
}
