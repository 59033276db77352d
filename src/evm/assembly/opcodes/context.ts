// What a frame, its transaction and its block tell of themselves. An opcode without operands writes above the top.
import { copyPadded } from '../bytes';
import { CONTEXT, frame, tx } from '../frame';
import { Context, Status } from '../gen/tables';
import { blobBaseFee, blobHash, blockHash } from '../host';
import { clamp, copyWord, setSmall } from '../word';

function give(top: usize, which: Context): void {
  copyWord(top + 32, CONTEXT + 32 * which);
}

export function ORIGIN(top: usize): void {
  give(top, Context.Origin);
}

export function GASPRICE(top: usize): void {
  give(top, Context.GasPrice);
}

export function COINBASE(top: usize): void {
  give(top, Context.Coinbase);
}

export function TIMESTAMP(top: usize): void {
  give(top, Context.Timestamp);
}

export function NUMBER(top: usize): void {
  give(top, Context.Number);
}

export function PREVRANDAO(top: usize): void {
  give(top, Context.Randomness);
}

export function GASLIMIT(top: usize): void {
  give(top, Context.GasLimit);
}

export function CHAINID(top: usize): void {
  give(top, Context.ChainId);
}

export function BASEFEE(top: usize): void {
  give(top, Context.BaseFee);
}

export function SLOTNUM(top: usize): void {
  give(top, Context.SlotNumber);
}

export function ADDRESS(top: usize): void {
  copyWord(top + 32, frame.self.key);
}

export function CALLER(top: usize): void {
  copyWord(top + 32, frame.caller.key);
}

export function CALLVALUE(top: usize): void {
  copyWord(top + 32, frame.value);
}

export function CALLDATALOAD(top: usize): void {
  const offset = inline.always(clamp(top));
  if (offset < <u64>frame.inputLength && <u32>offset + 32 <= frame.inputLength) {
    copyWord(top, frame.input - <usize>offset - 32);
  } else {
    copyPadded(top + 32, 32, frame.input, frame.inputLength, offset);
  }
}

export function CALLDATASIZE(top: usize): void {
  setSmall(top + 32, frame.inputLength);
}

export function CODESIZE(top: usize): void {
  setSmall(top + 32, frame.code.length);
}

export function RETURNDATASIZE(top: usize): void {
  setSmall(top + 32, tx.returnLength);
}

export function GAS(top: usize): Status {
  setSmall(top + 32, frame.gas);
  return frame.gas < 0 ? Status.OutOfGas : Status.Running;
}

export function BLOCKHASH(top: usize): Status {
  if (frame.gas < 0) return Status.OutOfGas;
  const number = clamp(top);
  const current = load<u64>(CONTEXT + 32 * Context.Number);
  setSmall(top, 0);
  if (number < current && current - number <= 256) blockHash(<f64>number, top);
  return Status.Running;
}

export function BLOBHASH(top: usize): Status {
  blobHash(<u32>min<u64>(clamp(top), i32.MAX_VALUE), top);
  return Status.Running;
}

export function BLOBBASEFEE(top: usize): Status {
  if (frame.gas < 0) return Status.OutOfGas;
  blobBaseFee(top + 32);
  return Status.Running;
}
