// A transaction from its first gas to its last frame. What comes before and after that is the host's.
import { Account, accountAt, isEmpty, raiseNonce, setRulesId, warm } from './account';
import { fromPlain } from './bytes';
import { Template } from './code';
import { addressOfCreate } from './create';
import { CONTEXT, callee, chargeState, frame, schedule, tx } from './frame';
import { Context, Op, Status } from './gen/tables';
import { tick } from './host';
import { interpret } from './interpreter';
import { clearJournal, journalMark } from './journal';
import {
  delegateOf,
  depth,
  enter,
  leave,
  prepareCall,
  prepareCreation,
  resetDepth,
  rollBack,
  setCoinbaseRule,
} from './message';
import { access } from './opcodes/state';
import { END, PLAIN, STACKS, TX_INPUT } from './regions';
import { copyWord, isZero } from './word';

/** The gas between two of the host's turns. */
const SLICE: i64 = 1_000_000;

let fork: u32 = 0;
let allowance: i64 = 0;
let inputLength: u32 = 0;

/** `forkIndex` counts the forks from the oldest. */
export function setRules(id: u32, forkIndex: u32, refusesCoinbase: bool): void {
  setRulesId(id);
  fork = forkIndex;
  setCoinbaseRule(refusesCoinbase);
}

export function renewAllowance(): void {
  allowance = SLICE;
}

/** Runs the frame's compiled code, if it has an entry at the pc. That returns `Running` for the interpreter to go on. */
function runCompiled(): Status {
  const template = changetype<Template>(frame.code.template);
  if (!frame.code.template || !template.slot || template.fork > fork) return Status.Running;
  const region = load<i16>(template.entries + 2 * frame.pc);
  return region ? call_indirect<Status>(template.slot, frame.top, abs<i32>(region)) : Status.Running;
}

function step(): Status {
  const before = frame.gas;
  frame.gasFloor = max<i64>(before - allowance, 0);
  const status = runCompiled() || interpret();
  if (frame.gas < 0) return Status.OutOfGas;
  allowance -= before - frame.gas;
  if (allowance <= 0) {
    renewAllowance();
    tick();
  }
  return status;
}

function runCallee(): Status {
  callee.gas = frame.gas;
  let status = Status.Calling;
  while (true) {
    if (status === Status.Running) {
      status = step();
    } else if (status === Status.Calling) {
      status = enter();
    } else {
      status = leave(status);
      if (depth === 0) break;
      status = Status.Running;
    }
  }
  // State gas that came back after the frame had used up its own is lost with it.
  if (status > Status.NonceOverflow) frame.gas = 0;
  return status;
}

/** Makes everything cold, and forgets the last transaction's logs and refund. */
export function beginTransaction(isTraced: bool): u32 {
  clearJournal();
  resetDepth();
  tx.isTraced = isTraced;
  tx.refund = 0;
  tx.lastLog = 0;
  tx.logCount = 0;
  tx.returnLength = 0;
  return ++tx.id;
}

/** Takes the transaction's data from `PLAIN`, and counts its bytes that are not zero. */
export function setInput(length: u32): u32 {
  inputLength = length;
  fromPlain(TX_INPUT, length);
  let filled: u32 = 0;
  for (let at: u32 = 0; at < length; at += 16) {
    const present = length - at < 16 ? (1 << (length - at)) - 1 : 0xffff;
    filled += popcnt(i8x16.bitmask(i8x16.ne(v128.load(PLAIN + at), i8x16.splat(0))) & present);
  }
  return filled;
}

/** Opens the transaction's own frame, with the gas that is left after its fixed cost. A creation raises the nonce itself. */
export function openFrame(sender: Account, gas: i64, reservoir: i64, creates: bool): void {
  copyWord(CONTEXT + 32 * Context.Origin, sender.key);
  warm(sender);
  if (!creates) raiseNonce(sender);
  tx.reservoir = reservoir;
  frame.self = sender;
  frame.gas = gas;
  frame.spilled = 0;
  frame.isStatic = false;
  frame.top = STACKS;
  frame.memory = END;
  frame.memorySize = 0;
  frame.firstReservoir = reservoir;
  frame.firstRefund = 0;
  frame.journalMark = journalMark();
  frame.lastLog = 0;
  frame.logCount = 0;
}

/** Ends a transaction that cannot pay for what comes before its first frame. */
export function abandon(): Status {
  rollBack(false);
  return Status.OutOfGas;
}

const VALUE = CONTEXT + 32 * Context.Value;

export function sendCall(target: Account): Status {
  warm(target);
  const isNew = schedule.chargesRecipient > 0 && !isZero(VALUE) && isEmpty(target);
  if (isNew && !chargeState(schedule.stateAccount)) return abandon();
  const delegate = delegateOf(target);
  if (delegate)
    access(delegate, schedule.chargesRecipient * schedule.call, schedule.chargesRecipient * schedule.coldAccount);
  if (frame.gas < 0) return abandon();
  prepareCall(Op.CALL, target, VALUE, TX_INPUT, inputLength);
  callee.paidForAccount = isNew;
  return runCallee();
}

export function nextContractOf(sender: Account): Account {
  return accountAt(addressOfCreate(sender));
}

export function sendCreation(created: Account): Status {
  if (prepareCreation(Op.CREATE, created, VALUE, TX_INPUT, inputLength)) return runCallee();
  const status = abandon();
  raiseNonce(frame.self);
  return status;
}
