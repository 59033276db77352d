// geth's callTracer: the tree of a transaction's frames.
import { type Address, type Hex, toQuantity } from '../../chain/hex.js';
import { reaches } from '../../chain/rules/forks.js';
import { Status } from '../engine/codes.js';
import { revertReason } from '../errors.js';
import { describeFailure } from '../failure.js';
import { applyOverrides, type Trial } from '../jobs.js';
import type { Session, Tracer } from '../session.js';
import { type Log, transact } from '../transaction.js';
import { kindName, LogFeed } from './frames.js';
import { ReplyBudget } from './reply.js';

export interface CallTracerConfig {
  onlyTopCall?: boolean;
  withLog?: boolean;
}

export interface CallFrame {
  type: string;
  from: Address;
  /** Absent from a creation that has failed. */
  to?: Address;
  value?: Hex;
  gas: Hex;
  gasUsed: Hex;
  input: Hex;
  output?: Hex;
  error?: string;
  revertReason?: string;
  calls?: CallFrame[];
  /** `position` counts the frame's calls before the log, and `index` the transaction's logs. */
  logs?: (Log & { index: Hex; position: Hex })[];
  // EIP-8037.
  regularGasUsed?: Hex;
  stateGasUsed?: string;
  stateGasReservoir?: Hex;
  gasRefund?: Hex;
}

interface OpenFrame {
  /** Absent if the frame is not to be shown. */
  frame: CallFrame | undefined;
  gas: bigint;
  reservoir: bigint;
  logsBefore: number;
  isSelfDestruct: boolean;
}

function dropLogs(frame: CallFrame): void {
  delete frame.logs;
  // A frame that has failed has dropped them already.
  for (const call of frame.calls ?? []) if (!call.error) dropLogs(call);
}

class CallTracer implements Tracer {
  top: CallFrame | undefined;
  readonly #open: OpenFrame[] = [];
  readonly #budget = new ReplyBudget('Trace a smaller call, or give it less gas.');
  readonly #feed: LogFeed;
  readonly #hasStateGas: boolean;
  #logCount = 0;

  constructor(
    private readonly session: Session,
    private readonly config: CallTracerConfig,
  ) {
    this.#feed = new LogFeed(session);
    this.#hasStateGas = reaches(session.rules.fork, 'amsterdam');
  }

  enter({ kind, from, to, value, gas: total, input }: Parameters<Tracer['enter']>[0]): void {
    this.#collectLogs();
    const type = kindName(kind);
    const isSelfDestruct = type === 'SELFDESTRUCT';
    const reservoir = isSelfDestruct ? 0n : this.session.engine.runtime.reservoirLeft();
    const gas = total - reservoir;
    const isShown = !this.config.onlyTopCall || this.#open.length === 0;
    const frame: CallFrame | undefined = isShown
      ? { type, from, to, gas: toQuantity(gas), gasUsed: '0x0', input }
      : undefined;
    this.#open.push({ frame, gas, reservoir, logsBefore: this.#logCount, isSelfDestruct });
    if (!frame) return;
    this.#budget.take(input.length);
    if (type !== 'STATICCALL') frame.value = toQuantity(value);
    if (this.#hasStateGas) frame.stateGasReservoir = toQuantity(reservoir);
    this.top ??= frame;
  }

  exit({ status, gasLeft, output }: Parameters<Tracer['exit']>[0]): void {
    const open = this.#open.at(-1) as OpenFrame;
    // The log of what SELFDESTRUCT pays belongs to the frame that ran it.
    if (open.isSelfDestruct) this.#open.pop();
    if (status === Status.Success) {
      this.#collectLogs();
    } else {
      this.#feed.rewind();
      this.#logCount = open.logsBefore;
    }
    if (!open.isSelfDestruct) this.#open.pop();
    const { frame } = open;
    if (!frame) return;
    this.#settleGas(frame, open, gasLeft);
    this.conclude(frame, status, output);
    const parent = this.#open.at(-1)?.frame;
    if (!parent) return;
    parent.calls ??= [];
    parent.calls.push(frame);
  }

  conclude(frame: CallFrame, status: number, output: Hex): void {
    const reason = status === Status.Revert ? revertReason(output) : undefined;
    if (output !== '0x') {
      // JSON spells a control character with six.
      this.#budget.take(output.length + 6 * (reason?.length ?? 0));
      frame.output = output;
    }
    if (status === Status.Success) return;
    frame.error = describeFailure(this.session, status);
    if (reason) frame.revertReason = reason;
    if (frame.type.startsWith('CREATE')) delete frame.to;
    dropLogs(frame);
  }

  #settleGas(frame: CallFrame, { gas, reservoir, isSelfDestruct }: OpenFrame, totalLeft: bigint): void {
    const { runtime } = this.session.engine;
    const [reservoirLeft, spilled] = isSelfDestruct ? [0n, 0n] : [runtime.reservoirLeft(), runtime.spilledGas()];
    const used = gas - (totalLeft - reservoirLeft);
    frame.gasUsed = toQuantity(used);
    if (!this.#hasStateGas) return;
    const stateGas = spilled + reservoir - reservoirLeft;
    frame.regularGasUsed = toQuantity(used - spilled);
    frame.stateGasUsed = stateGas < 0n ? `-${toQuantity(-stateGas)}` : toQuantity(stateGas);
  }

  #collectLogs(): void {
    if (!this.config.withLog) return;
    const frame = this.#open.at(-1)?.frame;
    for (const log of this.#feed.take()) {
      const index = toQuantity(this.#logCount++);
      if (!frame) continue;
      this.#budget.takeLog(log);
      frame.logs ??= [];
      frame.logs.push({ ...log, index, position: toQuantity(frame.calls?.length ?? 0) });
    }
  }
}

export function traceCalls(session: Session, { config, ...trial }: Trial & { config: CallTracerConfig }): CallFrame {
  const { from, to, value, data: input, gas } = trial.call;
  applyOverrides(session, trial);
  const tracer = new CallTracer(session, config);
  session.tracer = tracer;
  const receipt = transact(session, trial.call, {});
  const whole = { gas: toQuantity(gas), gasUsed: toQuantity(receipt.gasUsed) };
  // A transaction may run out of gas before its first frame.
  const top: CallFrame = {
    type: to ? 'CALL' : 'CREATE',
    from,
    value: toQuantity(value),
    input,
    ...tracer.top,
    ...whole,
  };
  if (!tracer.top) tracer.conclude(Object.assign(top, { to }), receipt.status, receipt.output);
  if (!reaches(session.rules.fork, 'amsterdam')) return top;
  return {
    stateGasReservoir: '0x0',
    ...top,
    regularGasUsed: toQuantity(receipt.executionGas),
    stateGasUsed: toQuantity(receipt.stateGas),
    gasRefund: toQuantity(receipt.refund),
  };
}
