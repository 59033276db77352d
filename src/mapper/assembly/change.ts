import { Params } from './params';
import { refuseBlock } from './refusal';
import { BYTES, field, VARINT } from './wire';

/** As in evm_state.v1. */
export enum Kind {
  Storage = 1,
  Balance = 2,
  Nonce = 4,
  Code = 8,
  Deletion = 16,
}

export enum Origin {
  Transaction = 1,
  SystemCall = 2,
  Block = 3,
}

/** As in sf.ethereum.type.v2.BalanceChange. */
export enum Reason {
  Transfer = 5,
  GasBuy = 7,
  TransactionFee = 8,
  GasRefund = 9,
  SuicideRefund = 11,
  SuicideWithdraw = 13,
  Burn = 15,
  BlobFee = 17,
  Mint = 18,
}

/** One change of a chosen account. Its values point into the input. */
export class Change {
  origin: Origin = Origin.Block;
  transactionIndex: u32 = 0;
  transactionHash: usize = 0;
  /** The index of its call in the trace. */
  frame: i32 = 0;
  ordinal: u64 = 0;

  // Execution order, most significant first. Ordinals alone do not give it: some producers restart them.
  /** 0 for the system calls that open a block, 2n + 2 for transaction n, and the odd numbers for what lies between. */
  position: u32 = 0;
  /** A stretch of the position within which ordinals rise. */
  part: u32 = 0;
  /** The ordinal, or a stand-in for a missing one. */
  rank: u64 = 0;
  sequence: i32 = 0;

  slot: usize = 0;
  oldValue: usize = 0;
  oldLength: usize = 0;
  newValue: usize = 0;
  newLength: usize = 0;
  oldNonce: u64 = 0;
  newNonce: u64 = 0;
  reason: i32 = 0;
  /** Stands for a value that the producer got wrong or left out. */
  unobserved: bool = false;

  constructor(
    public kind: Kind,
    /** From `Params.select`, so equal accounts have equal pointers. */
    public account: usize,
  ) {}
}

export function compareOrder(a: Change, b: Change): i32 {
  if (a.position !== b.position) return a.position < b.position ? -1 : 1;
  if (a.part !== b.part) return a.part < b.part ? -1 : 1;
  if (a.rank !== b.rank) return a.rank < b.rank ? -1 : 1;
  return a.sequence - b.sequence;
}

/** The chosen account that a change record of any kind belongs to, or 0. */
export function selectRecord(params: Params, start: usize, end: usize): usize {
  // Producers write the address first: field 1, 20 bytes.
  if (end - start >= 22 && load<u16>(start) === 0x140a) return params.select(start + 2);
  return params.select(addressOf(start, end));
}

export function addressOf(start: usize, end: usize): usize {
  let address: usize = 0;
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    if (field.tag === ((1 << 3) | BYTES)) address = field.sized(at, 20);
  }
  if (address === 0) refuseBlock('malformed_block', 'has a state change without a 20-byte address');
  return address;
}

export function readChange(kind: Kind, account: usize, start: usize, end: usize): Change {
  const change = new Change(kind, account);
  if (kind === Kind.Storage) readStorage(change, start, end);
  else if (kind === Kind.Balance) readBalance(change, start, end);
  else if (kind === Kind.Nonce) readNonce(change, start, end);
  else readCode(change, start, end);
  change.rank = change.ordinal;
  return change;
}

function readStorage(change: Change, start: usize, end: usize): void {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((2 << 3) | BYTES)) change.slot = field.sized(at, 32);
    else if (tag === ((3 << 3) | BYTES)) setOld(change, field.start, at);
    else if (tag === ((4 << 3) | BYTES)) setNew(change, field.start, at);
    else if (tag === ((5 << 3) | VARINT)) change.ordinal = field.value;
  }
  if (change.slot === 0 || change.oldLength > 32 || change.newLength !== 32) {
    refuseBlock('malformed_block', 'has a storage change whose slot or value is not 32 bytes');
  }
}

function readBalance(change: Change, start: usize, end: usize): void {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((2 << 3) | BYTES)) readBigInt(change, false, field.start, at);
    else if (tag === ((3 << 3) | BYTES)) readBigInt(change, true, field.start, at);
    else if (tag === ((4 << 3) | VARINT)) change.reason = <i32>field.value;
    else if (tag === ((5 << 3) | VARINT)) change.ordinal = field.value;
  }
}

/** Drops leading zeros, so that equal numbers have equal bytes. */
function readBigInt(change: Change, isNew: bool, start: usize, end: usize): void {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    if (field.tag !== ((1 << 3) | BYTES)) continue;
    let digits = field.start;
    while (digits < at && load<u8>(digits) === 0) digits++;
    if (at - digits > 32) refuseBlock('malformed_block', 'has a balance of more than 256 bits');
    if (isNew) setNew(change, digits, at);
    else setOld(change, digits, at);
  }
}

function readNonce(change: Change, start: usize, end: usize): void {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((2 << 3) | VARINT)) change.oldNonce = field.value;
    else if (tag === ((3 << 3) | VARINT)) change.newNonce = field.value;
    else if (tag === ((4 << 3) | VARINT)) change.ordinal = field.value;
  }
}

function readCode(change: Change, start: usize, end: usize): void {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((3 << 3) | BYTES)) setOld(change, field.start, at);
    else if (tag === ((5 << 3) | BYTES)) setNew(change, field.start, at);
    else if (tag === ((6 << 3) | VARINT)) change.ordinal = field.value;
  }
}

function setOld(change: Change, start: usize, end: usize): void {
  change.oldValue = start;
  change.oldLength = end - start;
}

function setNew(change: Change, start: usize, end: usize): void {
  change.newValue = start;
  change.newLength = end - start;
}

/** Compares the balance after `a` with the balance before `b`. */
export function compareBalances(a: Change, b: Change): i32 {
  if (a.newLength !== b.oldLength) return a.newLength < b.oldLength ? -1 : 1;
  return memory.compare(a.newValue, b.oldValue, a.newLength);
}
