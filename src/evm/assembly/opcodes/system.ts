// The opcodes that end a frame, or ask for another.
import { Account, accountAt, balanceOf, isEmpty } from '../account';
import { copyBytes } from '../bytes';
import { addressOfCreate, addressOfCreate2 } from '../create';
import { callee, charge, chargeState, frame, memoryAt, schedule, tx, useRange, wordsIn } from '../frame';
import { Op, Status } from '../gen/tables';
import { traceEnter, traceExit } from '../host';
import { changeField, debit } from '../journal';
import { pay } from '../logs';
import { delegateOf, prepareCall, prepareCreation } from '../message';
import { RETURN_DATA } from '../regions';
import { clamp, copyWord, isZero, ZERO } from '../word';
import { access, STIPEND } from './state';

export function STOP(_top: usize): Status {
  tx.returnLength = 0;
  return Status.Success;
}

function finish(top: usize, ending: Status): Status {
  const status = useRange(top, top - 32, 0);
  if (status) return status;
  tx.returnLength = load<u32>(top - 32);
  copyBytes(RETURN_DATA, memoryAt(top), tx.returnLength);
  return ending;
}

export function RETURN(top: usize): Status {
  return finish(top, Status.Success);
}

export function REVERT(top: usize): Status {
  return finish(top, Status.Revert);
}

/** EIP-150: all but a 64th. */
function mostToForward(): i64 {
  return frame.gas - (frame.gas >> 6);
}

/** `ranges` is the first of the four operands that place the input and the output. */
function call(kind: Op, top: usize, value: usize, ranges: usize): Status {
  const pays = !isZero(value);
  if (kind === Op.CALL && pays && frame.isStatic) return Status.StaticWrite;
  const target = access(top - 32, schedule.call + (pays ? schedule.callValue : 0), schedule.coldAccount);
  const status = useRange(ranges, ranges - 32, 0) || useRange(ranges - 64, ranges - 96, 0);
  if (status) return status;
  const delegate = delegateOf(target);
  if (delegate) access(delegate, schedule.call, schedule.coldAccount);
  const isNew = kind === Op.CALL && pays && isEmpty(target);
  if (!charge(isNew ? schedule.newCallee : 0) || !chargeState(isNew ? schedule.stateAccount : 0))
    return Status.OutOfGas;

  prepareCall(kind, target, value, memoryAt(ranges), load<u32>(ranges - 32));
  callee.paidForAccount = isNew;
  callee.output = memoryAt(ranges - 64);
  callee.outputLength = load<u32>(ranges - 96);
  callee.gas = <i64>min<u64>(clamp(top), mostToForward());
  // The stipend is part of the price of the payment, so `enter` must not take it from the caller.
  if (pays) {
    callee.gas += STIPEND;
    frame.gas += STIPEND;
  }
  return Status.Calling;
}

export function CALL(top: usize): Status {
  return call(Op.CALL, top, top - 64, top - 96);
}

export function CALLCODE(top: usize): Status {
  return call(Op.CALLCODE, top, top - 64, top - 96);
}

export function DELEGATECALL(top: usize): Status {
  return call(Op.DELEGATECALL, top, ZERO, top - 64);
}

export function STATICCALL(top: usize): Status {
  return call(Op.STATICCALL, top, ZERO, top - 64);
}

function create(kind: Op, top: usize): Status {
  if (frame.isStatic) return Status.StaticWrite;
  const status = useRange(top - 32, top - 64, 0);
  if (status) return status;
  const length = load<u32>(top - 64);
  if (<i64>length > schedule.maxInitCode) return Status.InitCodeTooLarge;
  const wordPrice = schedule.initCodeWord + (kind === Op.CREATE2 ? 6 : 0);
  if (!charge(schedule.create + wordPrice * wordsIn(length))) return Status.OutOfGas;
  const source = memoryAt(top - 32);
  const address =
    kind === Op.CREATE ? addressOfCreate(frame.self) : addressOfCreate2(frame.self, top - 96, source, length);
  if (!prepareCreation(kind, accountAt(address), top, source, length)) return Status.OutOfGas;
  callee.gas = mostToForward();
  return Status.Calling;
}

export function CREATE(top: usize): Status {
  return create(Op.CREATE, top);
}

export function CREATE2(top: usize): Status {
  return create(Op.CREATE2, top);
}

const AMOUNT = memory.data(32, 8);

export function SELFDESTRUCT(top: usize): Status {
  if (frame.isStatic) return Status.StaticWrite;
  const self = frame.self;
  const heir = access(top, 0, schedule.coldBeneficiary);
  if (frame.gas < 0) return Status.OutOfGas;
  copyWord(AMOUNT, balanceOf(self));
  const isNew = !isZero(AMOUNT) && isEmpty(heir);
  if (isNew && !(charge(schedule.newBeneficiary) && chargeState(schedule.stateAccount))) return Status.OutOfGas;
  if (tx.isTraced) traceEnter(Op.SELFDESTRUCT, self.key, heir.key, AMOUNT, 0, 0);
  pay(self, heir, AMOUNT);
  if (tx.isTraced) traceExit(Status.Success, 0, 0);
  if (schedule.destroysOnlyNew && self.createdIn !== tx.id) return STOP(top);
  if (heir === self && schedule.burns) debit(self.balance, AMOUNT);
  if (self.destroyedIn !== tx.id) tx.refund += schedule.destructRefund;
  changeField(changetype<usize>(self) + offsetof<Account>('destroyedIn'), tx.id);
  return STOP(top);
}
