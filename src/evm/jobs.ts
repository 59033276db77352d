// What can be asked of the engine. A job is plain data, so that it can go to another thread. Its function may be run
// several times, so it changes nothing outside its session.
import { InputError } from '../chain/errors.js';
import type { Hex } from '../chain/hex.js';
import type { Call, Overrides } from './call-params.js';
import { Status } from './engine/codes.js';
import { describeFailure } from './failure.js';
import type { Session } from './session.js';
import type { SIMULATIONS } from './simulate/jobs.js';
import { type Log, logsOf, transact } from './transaction.js';

export interface Output {
  reverted: boolean;
  data: Hex;
}

export interface CallResult {
  data: Hex;
  gasUsed: bigint;
  logs: Log[];
}

/** A call, and what is to differ from the view when it runs. */
export interface Trial {
  call: Call;
  overrides?: Overrides;
  blobFee?: bigint;
}

export function applyOverrides(session: Session, { overrides, blobFee }: Trial): void {
  if (overrides) session.override(overrides);
  session.blobFee = blobFee;
}

const AS_ETH_CALL = {};

function runCall(session: Session, call: Call): { reverted: boolean; output: Hex; gasUsed: bigint } {
  const { status, output, gasUsed } = transact(session, call, AS_ETH_CALL);
  if (status === Status.Success || status === Status.Revert)
    return { reverted: status === Status.Revert, output, gasUsed };
  throw new InputError('execution_failed', `${describeFailure(session, status)} (supplied gas ${call.gas})`);
}

const CALLS = {
  ethCall(session: Session, trial: Trial): Output {
    applyOverrides(session, trial);
    const { reverted, output } = runCall(session, trial.call);
    return { reverted, data: output };
  },

  /** The library's call. A revert gives its data alone. */
  call(session: Session, call: Call): CallResult | Hex {
    const { reverted, output, gasUsed } = runCall(session, call);
    return reverted ? output : { data: output, gasUsed, logs: logsOf(session) };
  },
};

const JOBS = CALLS as typeof CALLS & typeof SIMULATIONS;

/** A thread that runs only plain calls never loads the other jobs. */
export async function loadJob(name: JobName): Promise<void> {
  if (!(name in JOBS)) Object.assign(JOBS, (await import('./simulate/jobs.js')).SIMULATIONS);
}

export type JobName = keyof typeof JOBS;
export type InputOf<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[1];
export type ResultOf<Name extends JobName> = ReturnType<(typeof JOBS)[Name]>;

export interface Job<Name extends JobName = JobName> {
  name: Name;
  input: InputOf<Name>;
}

export const perform = (session: Session, { name, input }: Job): unknown => JOBS[name](session, input as never);
