// Each of these charges before it reads, so that a call never needs state that it cannot pay for.
import { Account, accountAt, balanceOf, codeOf, isEmpty, warm } from '../account';
import { charge, chargeState, frame, refundState, schedule, tx, useRange } from '../frame';
import { Status } from '../gen/tables';
import { changeWord } from '../journal';
import { Slot, slotAt, transientAt, useSlot, warmSlot } from '../slot';
import { areEqual, copyWord, isZero, setSmall } from '../word';
import { copyToMemory } from './memory';

/** The account that an opcode names. Its price is taken from the gas without a look. */
export function access(address: usize, warmPrice: i64, coldPrice: i64): Account {
  const account = accountAt(address);
  account.namedIn = tx.id;
  frame.gas -= warmPrice + (warm(account) ? coldPrice : 0);
  return account;
}

export function BALANCE(top: usize): Status {
  const account = access(top, schedule.balance, schedule.coldAccount);
  if (frame.gas < 0) return Status.OutOfGas;
  copyWord(top, balanceOf(account));
  return Status.Running;
}

export function SELFBALANCE(top: usize): Status {
  if (frame.gas < 0) return Status.OutOfGas;
  copyWord(top + 32, balanceOf(frame.self));
  return Status.Running;
}

export function EXTCODESIZE(top: usize): Status {
  const account = access(top, schedule.extCode, schedule.coldAccount);
  if (frame.gas < 0) return Status.OutOfGas;
  setSmall(top, codeOf(account).length);
  return Status.Running;
}

export function EXTCODECOPY(top: usize): Status {
  const account = access(top, schedule.extCode, schedule.coldAccount);
  const status = useRange(top - 32, top - 96, 0);
  if (status) return status;
  const code = codeOf(account);
  return copyToMemory(top - 32, code.bytes, code.length);
}

export function EXTCODEHASH(top: usize): Status {
  const account = access(top, schedule.extCodeHash, schedule.coldAccount);
  if (frame.gas < 0) return Status.OutOfGas;
  if (isEmpty(account)) setSmall(top, 0);
  else copyWord(top, codeOf(account).hash);
  return Status.Running;
}

export function SLOAD(top: usize): Status {
  const slot = slotAt(frame.self, top);
  if (!charge(schedule.sload + (warmSlot(slot) ? schedule.coldSload : 0))) return Status.OutOfGas;
  useSlot(frame.self, slot);
  copyWord(top, slot.value);
  return Status.Running;
}

/** A frame with no more than a call's stipend may not write. */
export const STIPEND: i64 = 2300;

function chargePlainWrite(slot: Slot, value: usize): bool {
  if (!isZero(slot.value) && isZero(value)) tx.refund += schedule.clearRefund;
  return charge(isZero(slot.value) && !isZero(value) ? schedule.sstoreSet : schedule.sstoreReset);
}

/** EIP-2200: only a transaction's first change to a slot costs much, and undoing it earns that back. */
function chargeNetWrite(slot: Slot, value: usize): bool {
  if (areEqual(slot.value, value)) return charge(schedule.sload);
  const wasZero = isZero(slot.original);
  const firstChange = wasZero ? schedule.sstoreSet : schedule.sstoreReset;
  if (!wasZero && isZero(value)) tx.refund += schedule.clearRefund;
  if (areEqual(slot.original, slot.value)) return charge(firstChange) && chargeState(wasZero ? schedule.stateSlot : 0);
  if (!charge(schedule.sload)) return false;
  if (!wasZero && isZero(slot.value)) tx.refund -= schedule.clearRefund;
  if (!areEqual(slot.original, value)) return true;
  tx.refund += firstChange - schedule.sload;
  if (wasZero) refundState(schedule.stateSlot);
  return true;
}

export function SSTORE(top: usize): Status {
  if (frame.isStatic) return Status.StaticWrite;
  if (schedule.metersNetStorage && frame.gas <= STIPEND) return Status.OutOfGas;
  const slot = slotAt(frame.self, top);
  if (!charge(warmSlot(slot) ? schedule.coldSstore : 0)) return Status.OutOfGas;
  useSlot(frame.self, slot);
  const value = top - 32;
  if (!(schedule.metersNetStorage ? chargeNetWrite(slot, value) : chargePlainWrite(slot, value)))
    return Status.OutOfGas;
  changeWord(slot.value, value);
  return Status.Running;
}

export function TLOAD(top: usize): Status {
  copyWord(top, transientAt(frame.self, top));
  return frame.gas < 0 ? Status.OutOfGas : Status.Running;
}

export function TSTORE(top: usize): Status {
  if (frame.gas < 0) return Status.OutOfGas;
  if (frame.isStatic) return Status.StaticWrite;
  changeWord(transientAt(frame.self, top), top - 32);
  return Status.Running;
}
