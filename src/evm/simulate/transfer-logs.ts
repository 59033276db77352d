// traceTransfers: a transaction's logs, with one more for each payment, as a token would log it.
import { type Address, type Hash, padWord, toWord } from '../../chain/hex.js';
import { Status } from '../engine/codes.js';
import type { Session, Tracer } from '../session.js';
import type { Log } from '../transaction.js';
import { kindName, LogFeed } from './frames.js';

/** ERC-7528's address for the native currency. */
const CURRENCY = `0x${'e'.repeat(40)}` as Address;
const TRANSFER = '0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef' as Hash;

export class TransferLogs implements Tracer {
  readonly logs: Log[] = [];
  /** How many logs there were when each open frame began. */
  readonly #starts: number[] = [];
  readonly #feed: LogFeed;

  constructor(session: Session) {
    this.#feed = new LogFeed(session);
  }

  enter({ kind, from, to, value }: Parameters<Tracer['enter']>[0]): void {
    this.#collect();
    this.#starts.push(this.logs.length);
    if (value === 0n || ['DELEGATECALL', 'CALLCODE'].includes(kindName(kind))) return;
    this.logs.push({ address: CURRENCY, topics: [TRANSFER, padWord(from), padWord(to)], data: toWord(value) });
  }

  exit({ status }: Parameters<Tracer['exit']>[0]): void {
    const start = this.#starts.pop() as number;
    if (status !== Status.Success) {
      this.#feed.rewind();
      this.logs.length = start;
    }
    this.#collect();
  }

  #collect(): void {
    for (const log of this.#feed.take()) this.logs.push(log);
  }
}
