import { copyPadded } from '../bytes';
import { charge, expand, frame, memoryAt, tx, useRange } from '../frame';
import { Status } from '../gen/tables';
import { hashBytes } from '../hash';
import { addLog } from '../logs';
import { RETURN_DATA } from '../regions';
import { clamp, copyWord, setSmall } from '../word';

/** Makes the memory hold the word at this offset. */
export function reachWord(offset: u64): Status {
  return offset < <u64>frame.wordLimit ? Status.Running : expand(offset, 32);
}

export function MLOAD(top: usize): Status {
  const status = reachWord(inline.always(clamp(top)));
  if (!status) copyWord(top, memoryAt(top) - 32);
  return status;
}

export function MSTORE(top: usize): Status {
  const status = reachWord(inline.always(clamp(top)));
  if (!status) copyWord(memoryAt(top) - 32, top - 32);
  return status;
}

export function MSTORE8(top: usize): Status {
  const status = expand(clamp(top), 1);
  if (!status) store<u8>(memoryAt(top) - 1, load<u8>(top - 32));
  return status;
}

export function MSIZE(top: usize): void {
  setSmall(top + 32, frame.memorySize);
}

export function MCOPY(top: usize): Status {
  const status = useRange(top - 32, top - 64, 0) || useRange(top, top - 64, 3);
  const length = load<u32>(top - 64);
  if (!status && length) memory.copy(memoryAt(top) - length, memoryAt(top - 32) - length, length);
  return status;
}

/** The operands are the place in memory, the offset in the source, and the length. */
export function copyToMemory(top: usize, source: usize, sourceLength: u32): Status {
  const status = useRange(top, top - 64, 3);
  if (!status) copyPadded(memoryAt(top), load<u32>(top - 64), source, sourceLength, clamp(top - 32));
  return status;
}

export function CALLDATACOPY(top: usize): Status {
  return copyToMemory(top, frame.input, frame.inputLength);
}

export function CODECOPY(top: usize): Status {
  return copyToMemory(top, frame.bytes, frame.code.length);
}

export function RETURNDATACOPY(top: usize): Status {
  const status = copyToMemory(top, RETURN_DATA, tx.returnLength);
  const offset = clamp(top - 32);
  const fits = offset <= <u64>tx.returnLength && load<u64>(top - 64) <= <u64>tx.returnLength - offset;
  return status || (fits ? Status.Running : Status.PastReturnData);
}

export function KECCAK256(top: usize): Status {
  const status = useRange(top, top - 32, 6);
  if (!status) hashBytes(top - 32, memoryAt(top), load<u32>(top - 32));
  return status;
}

function log(top: usize, topics: u32): Status {
  const status = useRange(top, top - 32, 0);
  if (status) return status;
  const length = load<u32>(top - 32);
  if (!charge(8 * <i64>length)) return Status.OutOfGas;
  if (frame.isStatic) return Status.StaticWrite;
  addLog(frame.self.key, top - 32, topics, memoryAt(top), length);
  return Status.Running;
}

export function LOG0(top: usize): Status {
  return log(top, 0);
}

export function LOG1(top: usize): Status {
  return log(top, 1);
}

export function LOG2(top: usize): Status {
  return log(top, 2);
}

export function LOG3(top: usize): Status {
  return log(top, 3);
}

export function LOG4(top: usize): Status {
  return log(top, 4);
}
