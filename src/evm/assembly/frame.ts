// The running frame, its gas and its memory. It lies at a fixed address, where compiled code finds it too.
import { Account } from './account';
import { clearBytes } from './bytes';
import { Code } from './code';
import { Schedule, Status } from './gen/tables';
import { exhausted, tick } from './host';
import { END, MAX_BYTES, MEMORIES } from './regions';
import { clamp, isSmall } from './word';

@unmanaged
export class Frame {
  /** Fixed costs are taken without a look, so this may be below zero until a jump or a charge notices. */
  gas: i64;
  /** With less gas than this, code returns at its next jump, so that the host gets its turn. */
  gasFloor: i64;
  /** EIP-8037: state gas that had to be paid out of `gas`, and the reservoir when the frame began. */
  spilled: i64;
  firstReservoir: i64;
  firstRefund: i64;
  pc: u32;
  /** The top word, and where that would be with none. */
  top: usize;
  bottom: usize;
  /** The end of a byte string. */
  memory: usize;
  memorySize: u32;
  /** The offsets below this one have a whole word of memory. */
  wordLimit: u32;
  /** The end of the code's bytes. */
  bytes: usize;
  code: Code;
  input: usize;
  inputLength: u32;
  self: Account;
  caller: Account;
  /** The account that the message names, whose code runs. */
  target: Account;
  /** The opcode that began it. */
  kind: u32;
  isStatic: bool;
  /** Whether the caller has paid state gas for a new account, which it gets back if the frame fails. */
  paidForAccount: bool;
  /** A status with which the frame ends before it has begun. */
  refusal: i32;
  journalMark: usize;
  lastLog: usize;
  logCount: u32;
  /** Where the caller wants the output. */
  output: usize;
  outputLength: u32;
  value0: u64;
  value1: u64;
  value2: u64;
  value3: u64;

  get value(): usize {
    return changetype<usize>(this) + offsetof<Frame>('value0');
  }
}

/** What lasts for a whole transaction. */
@unmanaged
export class Transaction {
  reservoir: i64;
  refund: i64;
  /** Counts up through all sessions. Whatever carries an older number is cold. */
  id: u32;
  returnLength: u32;
  lastLog: usize;
  logCount: u32;
  /** The opcode at which the last frame failed, and the words on its stack then. */
  faultOp: u32;
  faultDepth: u32;
  isTraced: bool;
  /** Whether it has met something that a later fork may treat differently. */
  metLaterFeature: bool;
  /** The lowest address that any memory has had since the engine began. */
  lowestMemory: usize;
}

export const frame = changetype<Frame>(memory.data(offsetof<Frame>(), 8));
/** The frame that an opcode has asked for. */
export const callee = changetype<Frame>(memory.data(offsetof<Frame>(), 8));
export const tx = changetype<Transaction>(memory.data(offsetof<Transaction>(), 8));
export const schedule = changetype<Schedule>(memory.data(offsetof<Schedule>(), 8));
/** A word for each `Context`. */
export const CONTEXT = memory.data(16 * 32, 8);

export function charge(cost: i64): bool {
  frame.gas -= cost;
  return frame.gas >= 0;
}

/** EIP-8037: state gas comes from the reservoir first. */
export function chargeState(cost: i64): bool {
  const spill = max<i64>(cost - tx.reservoir, 0);
  if (frame.gas < spill) return false;
  tx.reservoir -= cost - spill;
  frame.spilled += spill;
  return charge(spill);
}

export function refundState(amount: i64): void {
  const repaid = min(amount, frame.spilled);
  frame.gas += repaid;
  frame.spilled -= repaid;
  tx.reservoir += amount - repaid;
}

export function wordsIn(bytes: u64): i64 {
  return <i64>((bytes + 31) >> 5);
}

/** Makes sure that the frames' memories may reach down to `lowest`. */
export function reserveMemory(base: usize, bytes: u64): void {
  if (bytes > <u64>MAX_BYTES || bytes > <u64>(base - MEMORIES)) exhausted();
  tx.lowestMemory = min(tx.lowestMemory, base - <usize>bytes);
}

export function memoryUsed(): u32 {
  return END - tx.lowestMemory;
}

/** geth calls a size above this an overflow, not a lack of gas. */
const LARGEST_PRICED: u64 = 0x1fffffffe0;

function priceOf(words: i64): i64 {
  return 3 * words + <i64>((<u64>words * <u64>words) >> 9);
}

/** Makes the memory at least `offset + length` bytes long, for a length that is not zero. */
export function expand(offset: u64, length: u64): Status {
  const size = offset + length;
  if (size < offset || size > LARGEST_PRICED)
    return size < offset || size > u64.MAX_VALUE - 31 ? Status.GasOverflow : Status.OutOfGas;
  const old = frame.memorySize;
  if (size <= <u64>old) return Status.Running;
  const words = wordsIn(size);
  if (!charge(priceOf(words) - priceOf(<i64>(old >> 5)))) return Status.OutOfGas;
  reserveMemory(frame.memory, words << 5);
  frame.memorySize = (<u32>words) << 5;
  frame.wordLimit = frame.memorySize - 31;
  clearBytes(frame.memory - old, frame.memorySize - old);
  return Status.Running;
}

/** Work on more bytes than this takes long enough for the host to want a look at its clock. */
const LONG_RANGE: u64 = 1 << 14;

/** Expands the memory for the range that two words give, and charges for each of its words. */
export function useRange(offset: usize, length: usize, wordPrice: i64): Status {
  const bytes = inline.always(clamp(length));
  if (bytes === 0) return frame.gas < 0 ? Status.OutOfGas : Status.Running;
  if (!inline.always(isSmall(offset))) return Status.GasOverflow;
  const status = expand(load<u64>(offset), bytes);
  if (status) return status;
  if (!charge(wordPrice * wordsIn(bytes))) return Status.OutOfGas;
  if (bytes > LONG_RANGE) tick();
  return Status.Running;
}

/** The end of the string that begins at this offset of the memory. */
export function memoryAt(offset: usize): usize {
  return frame.memory - load<u32>(offset);
}
