// Walks a block, and places its transactions, system calls and own changes in one order.
import { Kind, Origin, readChange, selectRecord } from './change';
import { readHeader } from './header';
import { Ledger } from './ledger';
import { Params } from './params';
import { persistTrace } from './persistence';
import { refuseBlock } from './refusal';
import { isRootCall, Trace } from './trace';
import { BYTES, field, sameBytes } from './wire';

/** The contract of EIP-2935, 0x0000f90827f1c53a10cb7a02335b175320002935. */
const HISTORY_CONTRACT = memory.data<u8>([
  0x00, 0x00, 0xf9, 0x08, 0x27, 0xf1, 0xc5, 0x3a, 0x10, 0xcb, 0x7a, 0x02, 0x33, 0x5b, 0x17, 0x53, 0x20, 0x00, 0x29,
  0x35,
]);

export function readBlock(params: Params, start: usize, end: usize): Ledger {
  const walk = new BlockWalk(new Ledger(params, readHeader(start, end)), new Trace(params), start, end);
  walk.readTransactions();
  walk.readSystemCalls();
  walk.readOwnChanges();
  return walk.ledger;
}

class BlockWalk {
  /** Each transaction's first ordinal, and the highest last ordinal up to it. */
  private begins: u64[] = [];
  private ends: u64[] = [];
  /** Whether every system call so far is known to precede the transactions, and the last ordinal among them. */
  private opening: bool = true;
  private openingEnd: u64 = 0;

  constructor(
    public ledger: Ledger,
    private trace: Trace,
    private start: usize,
    private end: usize,
  ) {}

  readTransactions(): void {
    const trace = this.trace;
    for (let at = this.start; at < this.end; ) {
      at = field.read(at, this.end);
      if (field.tag !== ((10 << 3) | BYTES)) continue;
      trace.readTransaction(this.ends.length, field.start, at);
      this.ledger.position = 2 * trace.index + 2;
      persistTrace(this.ledger, trace);
      this.begins.push(trace.beginOrdinal);
      this.ends.push(trace.index === 0 ? trace.endOrdinal : max(trace.endOrdinal, this.ends[trace.index - 1]));
    }
    if (this.ends.length === 0 && this.ledger.header.gasUsed > 0) {
      refuseBlock('incomplete_trace', 'has an incomplete trace: it used gas but lists no transaction');
    }
  }

  readSystemCalls(): void {
    this.trace.reset(Origin.SystemCall);
    for (let at = this.start; at < this.end; ) {
      at = field.read(at, this.end);
      if (field.tag !== ((21 << 3) | BYTES)) continue;
      const start = field.start;
      if (isRootCall(start, at)) this.endSystemCall();
      this.trace.readCall(start, at);
    }
    this.endSystemCall();
  }

  /** Rewards, withdrawals, BSC's fee sweep and fork upgrades, which all persist. */
  readOwnChanges(): void {
    const ledger = this.ledger;
    for (let at = this.start; at < this.end; ) {
      at = field.read(at, this.end);
      const isCode = field.tag === ((20 << 3) | BYTES);
      if (!isCode && field.tag !== ((11 << 3) | BYTES)) continue;
      const start = field.start;
      const account = selectRecord(ledger.params, start, at);
      if (account === 0) continue;
      const change = readChange(isCode ? Kind.Code : Kind.Balance, account, start, at);
      ledger.position = this.positionOf(change.ordinal);
      ledger.keep(change, null);
      // BSC's Pascal fork also sets this contract's nonce, and a block has no list for that.
      if (isCode && ledger.params.parlia && sameBytes(account, HISTORY_CONTRACT, 20)) {
        ledger.infer(Kind.Nonce, account, change.ordinal, null).unobserved = true;
      }
    }
  }

  private endSystemCall(): void {
    const trace = this.trace;
    if (trace.frameCount === 0) return;
    const root = trace.frames[0];
    trace.endOrdinal = root.endOrdinal;
    // Up to version 3, ordinals restart after the unbroken run of system calls that opens the block.
    const adjoins = this.openingEnd === 0 || root.beginOrdinal === this.openingEnd + 1;
    this.opening = this.opening && adjoins && this.ledger.header.version <= 3;
    this.openingEnd = root.endOrdinal;
    this.ledger.position = this.opening ? 0 : this.positionOf(root.beginOrdinal);
    persistTrace(this.ledger, trace);
    trace.reset(Origin.SystemCall);
  }

  private positionOf(ordinal: u64): u32 {
    let index = 0;
    for (let high = this.ends.length; index < high; ) {
      const middle = (index + high) >>> 1;
      if (this.ends[middle] <= ordinal) index = middle + 1;
      else high = middle;
    }
    const inside = index < this.ends.length && this.begins[index] < ordinal;
    return 2 * index + (inside ? 2 : 1);
  }
}
