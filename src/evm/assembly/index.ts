// What the host and compiled code may call. engine/runtime.ts has the types.
import { Account, changeCode, lastAccount } from './account';
import { fromPlain, reverse, toPlain } from './bytes';
import { Code, NO_CODE } from './code';
import { charge, chargeState, Frame, frame, memoryUsed, schedule, tx } from './frame';
import { Field, Role } from './gen/tables';
import { hashPlain } from './hash';
import { credit, debit, journalMark } from './journal';
import { Log } from './logs';
import { END, JOURNAL, PLAIN, RETURN_DATA } from './regions';
import { Slot, slotAt, useSlot, warmSlot } from './slot';
import { cache, codes, session } from './table';
import { copyWord, setSmall } from './word';

export {
  accountAt,
  balanceOf,
  beginSession,
  clearStorage,
  codeOf,
  fetch,
  isEmpty,
  nonceOf,
  raiseNonce,
  removeDestroyed,
  warm,
} from './account';
export { supplyAccount, supplySlot } from './cache';
export { addCode, addTemplate, entriesOf, marksOf, readTemplate, setCompiled, useTemplate } from './code';
export { CONTEXT } from './frame';
export * from './gen/operate';
export { jumpTo, RULES } from './interpreter';
export { reachWord } from './opcodes/memory';
export { MAX_BYTES, PLAIN } from './regions';
export { SEEDS } from './table';
export {
  abandon,
  beginTransaction,
  nextContractOf,
  openFrame,
  renewAllowance,
  sendCall,
  sendCreation,
  setInput,
  setRules,
} from './transact';

export const SCHEDULE = changetype<usize>(schedule);
export const EMPTY_CODE = changetype<usize>(NO_CODE);
/** Room for the host's words. */
export const WORDS = memory.data(4 * 32, 8);
/** The top of a small stack, on which compiled code passes operands to the runtime. */
export const OPERANDS = memory.data(8 * 32, 8) + 6 * 32;

// The parts of the frame that compiled code reads and writes.
const FRAME = changetype<usize>(frame);
export const FRAME_GAS = FRAME + offsetof<Frame>('gas');
export const FRAME_GAS_FLOOR = FRAME + offsetof<Frame>('gasFloor');
export const FRAME_PC = FRAME + offsetof<Frame>('pc');
export const FRAME_TOP = FRAME + offsetof<Frame>('top');
export const FRAME_BOTTOM = FRAME + offsetof<Frame>('bottom');
export const FRAME_MEMORY = FRAME + offsetof<Frame>('memory');
export const FRAME_WORD_LIMIT = FRAME + offsetof<Frame>('wordLimit');
export const FRAME_BYTES = FRAME + offsetof<Frame>('bytes');

export function initialize(): void {
  memory.grow((END >> 16) - memory.size());
  tx.lowestMemory = END;
  hashPlain(NO_CODE.hash, 0);
}

export function cacheBytes(): u32 {
  return cache.top - cache.start;
}

export function codeBytes(): u32 {
  return codes.top - codes.start;
}

/** The memory that frames have ever touched, and what this session has. */
export function workingBytes(): u32 {
  return memoryUsed() + (session.top - session.start) + (journalMark() - JOURNAL);
}

export function clearCache(): void {
  cache.clear();
}

/** Makes a word of the first bytes of `PLAIN`. */
export function takeWord(to: usize, length: u32): usize {
  setSmall(to, 0);
  reverse(to, PLAIN, length);
  return to;
}

/** Puts a word's low bytes into `PLAIN`. */
export function showWord(word: usize, length: u32): void {
  reverse(PLAIN, word, length);
}

// Each function named `show` puts bytes into `PLAIN`, and gives their length.

export function showCode(code: Code): u32 {
  toPlain(code.bytes, code.length);
  return code.length;
}

export function showOutput(): u32 {
  toPlain(RETURN_DATA, tx.returnLength);
  return tx.returnLength;
}

export function showLog(log: Log): u32 {
  toPlain(log.end, log.length);
  return log.length;
}

export function setOutput(length: u32): void {
  fromPlain(RETURN_DATA, length);
  tx.returnLength = length;
}

export function lastLog(): usize {
  return tx.lastLog;
}

export function logBefore(log: Log): usize {
  return log.earlier;
}

export function topicsOf(log: Log): u32 {
  return log.topics;
}

export function gasLeft(): i64 {
  return frame.gas;
}

export function reservoirLeft(): i64 {
  return tx.reservoir;
}

export function spilledGas(): i64 {
  return frame.spilled;
}

export function refund(): i64 {
  return tx.refund;
}

export function addRefund(amount: i64): void {
  tx.refund += amount;
}

export function chargeGas(gas: i64, stateGas: i64): bool {
  return charge(gas) && chargeState(stateGas);
}

/** The opcode at which the last frame failed, and above its byte the words on the stack then. */
export function lastFault(): u32 {
  return tx.faultOp | (tx.faultDepth << 8);
}

/** Says whether anything since the last time has met what a later fork may treat differently. */
export function takeLaterFeature(): bool {
  const met = tx.metLaterFeature;
  tx.metLaterFeature = false;
  return met;
}

export function addBalance(account: Account, amount: usize): void {
  credit(account.balance, amount);
}

export function takeBalance(account: Account, amount: usize): void {
  debit(account.balance, amount);
}

// What an override sets is known, so it is never fetched.

export function setBalance(account: Account, value: usize): void {
  copyWord(account.balance, value);
  account.known |= Field.Balance;
}

export function setNonce(account: Account, nonce: u64): void {
  account.nonce = nonce;
  account.known |= Field.Nonce;
}

export function setCode(account: Account, code: Code): void {
  changeCode(account, code);
  account.known |= Field.Code;
}

export function setSlot(account: Account, key: usize, value: usize): void {
  const slot = slotAt(account, key);
  copyWord(slot.value, value);
  slot.isKnown = true;
}

export function setPrecompile(account: Account, isOne: bool): void {
  account.hasOwnRole = true;
  account.role = (account.role & ~Role.Precompile) | (isOne ? Role.Precompile : 0);
}

/** Takes the fields that are not known yet to be zero. */
export function assumeZero(account: Account, fields: u32): void {
  account.known |= fields;
}

export function warmKey(account: Account, key: usize): void {
  warmSlot(slotAt(account, key));
}

export function readSlot(account: Account, key: usize): usize {
  const slot = slotAt(account, key);
  useSlot(account, slot);
  return slot.value;
}

export function keyOf(record: Account): usize {
  return record.key;
}

export function hasOwnCode(account: Account): bool {
  return account.hasOwnCode;
}

// The lists of what a session has touched, newest first. 0 asks for the first, and ends a list.

export function accountAfter(account: Account): usize {
  return changetype<usize>(account) ? account.earlier : lastAccount;
}

export function slotAfter(account: Account, slot: Slot): usize {
  return changetype<usize>(slot) ? slot.earlier : account.lastSlot;
}

/** Whether an opcode of this transaction has named the account, even in a frame that failed. */
export function wasNamed(account: Account): bool {
  return account.namedIn === tx.id;
}

/** Whether this transaction has read or written the slot, even in a frame that failed. */
export function wasUsed(slot: Slot): bool {
  return slot.usedIn === tx.id;
}

export function wasCreated(account: Account): bool {
  return account.createdIn === tx.id;
}

/** Below zero once the ids are half used up. */
export function lastTransaction(): i32 {
  return tx.id;
}
