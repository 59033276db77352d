import { Change, Kind, Origin, readChange, selectRecord } from './change';
import { Params } from './params';
import { refuseBlock } from './refusal';
import { BYTES, field, VARINT } from './wire';

const CALLCODE: u64 = 2;
const DELEGATE: u64 = 3;
const CREATE: u64 = 5;
const SUCCEEDED: u64 = 1;
const REVERTED: u64 = 3;

/** One call, without its changes. */
export class Frame {
  start: usize = 0;
  end: usize = 0;
  parent: i32 = 0;
  /** The index of its ancestor at depth 1, or 0 for the root. */
  branch: i32 = 0;
  caller: usize = 0;
  /** The account whose state the code ran on. */
  executor: usize = 0;
  creates: bool = false;
  selfDestructs: bool = false;
  reverted: bool = false;
  beginOrdinal: u64 = 0;
  endOrdinal: u64 = 0;
}

/** One call tree, of a transaction or a system call. A block's trees take turns in one Trace, to allocate little. */
export class Trace {
  origin: Origin = Origin.Transaction;
  index: u32 = 0;
  hash: usize = 0;
  sender: usize = 0;
  nonce: u64 = 0;
  type: u64 = 0;
  failed: bool = false;
  beginOrdinal: u64 = 0;
  endOrdinal: u64 = 0;
  /** Whether a call that did not revert ran SELFDESTRUCT. */
  selfDestructs: bool = false;
  /** Only the first `frameCount` belong to this tree. */
  frames: Frame[] = [];
  frameCount: i32 = 0;
  /** Every record of a chosen account, whether it persists or not. */
  records: Change[] = [];
  private rootIndex: u64 = 1;

  constructor(private params: Params) {}

  reset(origin: Origin): void {
    this.origin = origin;
    this.index = 0;
    this.hash = 0;
    this.sender = 0;
    this.nonce = 0;
    this.type = 0;
    this.failed = false;
    this.beginOrdinal = 0;
    this.endOrdinal = 0;
    this.selfDestructs = false;
    this.frameCount = 0;
    this.records.length = 0;
  }

  readTransaction(expectedIndex: u32, start: usize, end: usize): void {
    this.reset(Origin.Transaction);
    this.index = expectedIndex;
    let index: u64 = 0;
    let status: u64 = 0;
    for (let at = start; at < end; ) {
      at = field.read(at, end);
      const tag = field.tag;
      if (tag === ((32 << 3) | BYTES)) this.readCall(field.start, at);
      else if (tag === ((2 << 3) | VARINT)) this.nonce = field.value;
      else if (tag === ((12 << 3) | VARINT)) this.type = field.value;
      else if (tag === ((20 << 3) | VARINT)) index = field.value;
      else if (tag === ((21 << 3) | BYTES)) this.hash = field.sized(at, 32);
      else if (tag === ((22 << 3) | BYTES)) this.sender = field.sized(at, 20);
      else if (tag === ((25 << 3) | VARINT)) this.beginOrdinal = field.value;
      else if (tag === ((26 << 3) | VARINT)) this.endOrdinal = field.value;
      else if (tag === ((30 << 3) | VARINT)) status = field.value;
    }
    if (index !== <u64>expectedIndex) this.refuse('is missing');
    if (this.frameCount === 0) this.refuse('has no calls');
    if (status < SUCCEEDED || status > REVERTED) this.refuse('has no known status');
    if (this.sender === 0) this.refuse('has no sender');
    this.failed = status !== SUCCEEDED || this.frames[0].reverted;
  }

  /** Adds the next call in entry order. */
  readCall(start: usize, end: usize): void {
    const place = this.frameCount++;
    if (place === this.frames.length) this.frames.push(new Frame());
    const frame = unchecked(this.frames[place]);
    let index: u64 = 0;
    let parentIndex: u64 = 0;
    let type: u64 = 0;
    memory.fill(changetype<usize>(frame), 0, offsetof<Frame>());
    frame.start = start;
    frame.end = end;
    for (let at = start; at < end; ) {
      at = field.read(at, end);
      switch (field.tag) {
        case (1 << 3) | VARINT:
          index = field.value;
          break;
        case (2 << 3) | VARINT:
          parentIndex = field.value;
          break;
        case (4 << 3) | VARINT:
          type = field.value;
          break;
        case (5 << 3) | BYTES:
          frame.caller = field.sized(at, 20);
          break;
        case (6 << 3) | BYTES:
          frame.executor = field.sized(at, 20);
          break;
        case (16 << 3) | VARINT:
          frame.selfDestructs = field.value !== 0;
          break;
        case (21 << 3) | BYTES:
          this.readRecord(Kind.Storage, field.start, at);
          break;
        case (22 << 3) | BYTES:
          this.readRecord(Kind.Balance, field.start, at);
          break;
        case (24 << 3) | BYTES:
          this.readRecord(Kind.Nonce, field.start, at);
          break;
        case (26 << 3) | BYTES:
          this.readRecord(Kind.Code, field.start, at);
          break;
        case (30 << 3) | VARINT:
          frame.reverted = field.value !== 0;
          break;
        case (31 << 3) | VARINT:
          frame.beginOrdinal = field.value;
          break;
        case (32 << 3) | VARINT:
          frame.endOrdinal = field.value;
          break;
      }
    }
    frame.creates = type === CREATE;
    if (place === 0) {
      this.rootIndex = index;
      if (parentIndex !== 0) this.refuse('lacks its root call');
    } else {
      const linked = parentIndex >= this.rootIndex && parentIndex < index;
      if (!linked || index - this.rootIndex !== <u64>place) this.refuse('lacks a call');
      frame.parent = <i32>(parentIndex - this.rootIndex);
      const parent = unchecked(this.frames[frame.parent]);
      frame.branch = frame.parent === 0 ? place : parent.branch;
      if (parent.reverted) frame.reverted = true;
      // The `address` of such a call only owns the code (EIP-7).
      if (type === DELEGATE || type === CALLCODE) frame.executor = parent.executor;
    }
    if (frame.selfDestructs && !frame.reverted) this.selfDestructs = true;
  }

  refuse(predicate: string): void {
    refuseBlock('incomplete_trace', `has an incomplete trace: ${this.describe()} ${predicate}`);
  }

  describe(): string {
    return this.origin === Origin.Transaction ? `transaction ${this.index}` : 'a system call';
  }

  private readRecord(kind: Kind, start: usize, end: usize): void {
    const account = selectRecord(this.params, start, end);
    if (account === 0) return;
    const change = readChange(kind, account, start, end);
    change.frame = this.frameCount - 1;
    this.records.push(change);
  }
}

/** Whether a call in the block's list of system calls starts a new tree. */
export function isRootCall(start: usize, end: usize): bool {
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    if (field.tag === ((3 << 3) | VARINT) && field.value !== 0) return false;
  }
  return true;
}
