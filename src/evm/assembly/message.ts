// How a frame begins and ends.
import { Account, accountAt, changeCode, codeOf, isEmpty, need, nonceOf, raiseNonce, warm } from './account';
import { copyBytes, toPlain } from './bytes';
import { NO_CODE, placeCode, roomFor, storeCode } from './code';
import {
  CONTEXT,
  callee,
  charge,
  chargeState,
  Frame,
  frame,
  refundState,
  reserveMemory,
  schedule,
  tx,
  wordsIn,
} from './frame';
import { Context, Field, Op, Role, Status } from './gen/tables';
import { inspect, precompile, traceEnter, traceExit } from './host';
import { changeField, journalMark, undoTo } from './journal';
import { canPay, pay } from './logs';
import { FRAMES, RETURN_DATA } from './regions';
import { session } from './table';
import { areEqual, copyWord, setSmall, ZERO } from './word';

const MAX_DEPTH: u32 = 1024;

/** The frames that wait. The first of them is the transaction's own, which runs no code. */
export let depth: u32 = 0;
let refusesCoinbase = false;

export function resetDepth(): void {
  depth = 0;
}

export function setCoinbaseRule(refuses: bool): void {
  refusesCoinbase = refuses;
}

function copyFrame(to: usize, from: usize): void {
  copyBytes(to + offsetof<Frame>(), from + offsetof<Frame>(), offsetof<Frame>());
}

/** EIP-7702: where the address lies that a call to this account runs the code of, or 0. */
export function delegateOf(account: Account): usize {
  if (account.role & Role.Precompile) return 0;
  // The host may know why such an address has no account to fetch.
  if (account.role & Role.Watched) inspect(changetype<usize>(account));
  const code = codeOf(account);
  if (!code.isDelegation) return 0;
  if (!schedule.followsDelegations) tx.metLaterFeature = true;
  return schedule.followsDelegations ? code.bytes - 23 : 0;
}

function refusalOf(payer: Account, value: usize): Status {
  if (depth > MAX_DEPTH) return Status.TooDeep;
  return canPay(payer, value) ? Status.Running : Status.LowBalance;
}

/** Fills in `callee`, apart from its gas. */
export function prepareCall(kind: Op, target: Account, value: usize, input: usize, length: u32): void {
  const borrows = kind === Op.DELEGATECALL;
  callee.kind = kind;
  callee.target = target;
  callee.self = borrows || kind === Op.CALLCODE ? frame.self : target;
  callee.caller = borrows ? frame.caller : frame.self;
  copyWord(callee.value, borrows ? frame.value : value);
  callee.input = input;
  callee.inputLength = length;
  callee.isStatic = frame.isStatic || kind === Op.STATICCALL;
  callee.paidForAccount = false;
  callee.outputLength = 0;
  callee.refusal = refusalOf(frame.self, value);
}

/** As `prepareCall`, with the init code as the input. False if the creator cannot pay for the new account. */
export function prepareCreation(kind: Op, created: Account, value: usize, initCode: usize, length: u32): bool {
  prepareCall(kind, created, value, initCode, length);
  created.namedIn = tx.id;
  if (!callee.refusal && nonceOf(frame.self) === u64.MAX_VALUE) callee.refusal = Status.NonceOverflow;
  if (callee.refusal) return true;
  callee.paidForAccount = schedule.stateAccount > 0 && isEmpty(created);
  if (callee.paidForAccount && !chargeState(schedule.stateAccount)) return false;
  raiseNonce(frame.self);
  warm(created);
  // EIP-684 and EIP-7610.
  need(created, Field.Nonce | Field.Code | Field.Storage);
  if (created.nonce || created.code.length || created.storage) callee.refusal = Status.Collision;
  return true;
}

function isCreation(kind: u32): bool {
  return kind === Op.CREATE || kind === Op.CREATE2;
}

function beginCreation(): void {
  changeField(changetype<usize>(frame.self) + offsetof<Account>('createdIn'), tx.id);
  raiseNonce(frame.self);
  const room = roomFor(frame.inputLength);
  reserveMemory(frame.memory, room);
  frame.memory -= room;
  frame.code = placeCode(frame.memory, frame.input, frame.inputLength);
  frame.inputLength = 0;
}

function findCode(): void {
  const delegate = delegateOf(frame.target);
  const holder = delegate ? accountAt(delegate) : frame.target;
  frame.code = holder.role & Role.Precompile ? NO_CODE : codeOf(holder);
  // Neither byte can run, and clients mark native code with them.
  const first = frame.code.length ? frame.code.byteAt(0) : 0;
  if (first === 0xef || first === 0xfe) inspect(changetype<usize>(frame.target));
}

function pushFrame(): void {
  frame.gas -= callee.gas;
  copyFrame(FRAMES + depth++ * offsetof<Frame>(), changetype<usize>(frame));
  callee.bottom = frame.top;
  callee.top = frame.top;
  callee.memory = frame.memory - frame.memorySize;
  copyFrame(changetype<usize>(frame), changetype<usize>(callee));
  frame.firstReservoir = tx.reservoir;
  frame.firstRefund = tx.refund;
  frame.journalMark = journalMark();
  frame.lastLog = tx.lastLog;
  frame.logCount = tx.logCount;
  tx.returnLength = 0;
}

/** Makes `callee` the running frame. It has ended already, unless the status is `Running`. */
export function enter(): Status {
  const sender = frame.self;
  pushFrame();
  const kind = frame.kind;
  if (tx.isTraced) {
    toPlain(frame.input, frame.inputLength);
    traceEnter(kind, sender.key, frame.target.key, frame.value, frame.gas + tx.reservoir, frame.inputLength);
  }
  if (frame.refusal) return frame.refusal;
  if (kind !== Op.DELEGATECALL) pay(sender, frame.self, frame.value);
  if (isCreation(kind)) {
    beginCreation();
  } else if (frame.target.role & Role.Precompile) {
    toPlain(frame.input, frame.inputLength);
    return precompile(changetype<usize>(frame.target), frame.inputLength);
  } else {
    findCode();
  }
  frame.bytes = frame.code.bytes;
  const opensFrame = frame.code.length > 0 || kind === Op.STATICCALL;
  if (refusesCoinbase && opensFrame && areEqual(frame.self.key, CONTEXT + 32 * Context.Coinbase))
    return Status.AtCoinbase;
  return frame.code.length ? Status.Running : Status.Success;
}

function deposit(): Status {
  const length = tx.returnLength;
  if (length && schedule.refusesEfCode && load<u8>(RETURN_DATA - 1) === 0xef) return Status.EfCode;
  if (!charge(schedule.codeByte * length)) return Status.CodeOutOfGas;
  if (<i64>length > schedule.maxCode) return Status.CodeTooLarge;
  if (!charge(schedule.codeWord * wordsIn(length)) || !chargeState(schedule.stateCodeByte * length))
    return Status.CodeOutOfGas;
  changeCode(frame.self, storeCode(session, RETURN_DATA, length));
  return Status.Success;
}

/** Takes back all that the running frame has done. */
export function rollBack(keepsGas: bool): void {
  undoTo(frame.journalMark);
  frame.gas = keepsGas ? frame.gas + frame.spilled : 0;
  frame.spilled = 0;
  tx.reservoir = frame.firstReservoir;
  tx.refund = frame.firstRefund;
  tx.lastLog = frame.lastLog;
  tx.logCount = frame.logCount;
}

/** Ends the running frame, gives its result to the one that waits for it, and says how it has ended after all. */
export function leave(ending: Status): Status {
  const creates = isCreation(frame.kind);
  const status = creates && ending === Status.Success ? deposit() : ending;
  const succeeded = status === Status.Success;
  if (!succeeded) rollBack(status <= Status.NonceOverflow);
  if (status > Status.Revert) tx.returnLength = 0;
  if (tx.isTraced) {
    toPlain(RETURN_DATA, tx.returnLength);
    traceExit(status, frame.gas + tx.reservoir, tx.returnLength);
  }
  copyBytes(frame.output, RETURN_DATA, min(frame.outputLength, tx.returnLength));
  if (creates) copyWord(frame.bottom, succeeded ? frame.self.key : ZERO);
  else setSmall(frame.bottom, <u64>succeeded);

  const gas = frame.gas;
  const spilled = frame.spilled;
  const refunded = !succeeded && frame.paidForAccount ? schedule.stateAccount : 0;
  copyFrame(changetype<usize>(frame), FRAMES + --depth * offsetof<Frame>());
  frame.gas += gas;
  frame.spilled += spilled;
  // What was spilled is paid back as soon as the reservoir has anything.
  const reservoir = tx.reservoir;
  tx.reservoir = 0;
  refundState(reservoir + refunded);
  if (creates && succeeded && depth > 0) tx.returnLength = 0;
  return status;
}
