import { Change, Kind } from './change';
import { Header } from './header';
import { Params } from './params';
import { Trace } from './trace';

/** The changes of one block that persist, in no particular order. */
export class Ledger {
  changes: Change[] = [];
  /** The position that new changes get. */
  position: u32 = 0;

  constructor(
    public params: Params,
    public header: Header,
  ) {}

  keep(change: Change, trace: Trace | null): void {
    if (trace) {
      change.origin = trace.origin;
      change.transactionIndex = trace.index;
      change.transactionHash = trace.hash;
    }
    change.position = this.position;
    change.sequence = this.changes.length;
    this.changes.push(change);
  }

  /** Keeps a change that the block has no record of. */
  infer(kind: Kind, account: usize, ordinal: u64, trace: Trace | null): Change {
    const change = new Change(kind, account);
    change.ordinal = ordinal;
    change.rank = ordinal;
    this.keep(change, trace);
    return change;
  }

  /** Keeps an inferred change that follows everything else in its trace. */
  inferLast(kind: Kind, account: usize, trace: Trace): Change {
    const change = this.infer(kind, account, trace.endOrdinal, trace);
    change.part = u32.MAX_VALUE;
    return change;
  }
}
