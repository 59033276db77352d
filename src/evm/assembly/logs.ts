import { Account, balanceOf } from './account';
import { copyBytes } from './bytes';
import { CONTEXT, tx } from './frame';
import { Context } from './gen/tables';
import { credit, debit } from './journal';
import { session } from './table';
import { copyWord, isBelow, isZero, setWord } from './word';

/** A byte string follows it: the address as a word, the topics, and the data. */
@unmanaged
export class Log {
  earlier: usize;
  topics: u32;
  length: u32;

  get end(): usize {
    return changetype<usize>(this) + offsetof<Log>() + this.length;
  }
}

/** The topics lie as on the stack, where the first is highest. `topics` and `data` are the ends of their strings. */
export function addLog(address: usize, topics: usize, count: u32, data: usize, length: u32): void {
  const size = 32 + 32 * count + length;
  const log = changetype<Log>(session.allocate(offsetof<Log>() + size));
  log.earlier = tx.lastLog;
  log.topics = count;
  log.length = size;
  copyWord(log.end - 32, address);
  copyBytes(log.end - 32, topics, 32 * count);
  copyBytes(log.end - 32 - 32 * count, data, length);
  tx.lastLog = changetype<usize>(log);
  tx.logCount++;
}

const TOPICS = memory.data(96, 8);

export function canPay(account: Account, amount: usize): bool {
  return isZero(amount) || !isBelow(balanceOf(account), amount);
}

/** Moves an amount that `from` has. EIP-7708 logs that as a token's `Transfer` would. */
export function pay(from: Account, to: Account, amount: usize): void {
  if (isZero(amount) || from === to) return;
  const logger = CONTEXT + 32 * Context.TransferLogger;
  if (!isZero(logger)) {
    setWord(TOPICS + 64, 0x28f55a4df523b3ef, 0x952ba7f163c4a116, 0x69c2b068fc378daa, 0xddf252ad1be2c89b);
    copyWord(TOPICS + 32, from.key);
    copyWord(TOPICS, to.key);
    addLog(logger, TOPICS + 96, 3, amount + 32, 32);
  }
  credit(to.balance, amount);
  debit(from.balance, amount);
}
