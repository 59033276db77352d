// One try at a job, on this thread, with the state that is at hand.
import { isDeepStrictEqual } from 'node:util';
import { describeChain } from '../chain/chains.js';
import { EvmStateError, RefusedError } from '../chain/errors.js';
import type { BlockRules, Rules } from '../chain/rules/fork-rules.js';
import { reaches } from '../chain/rules/forks.js';
import type { Engine } from './engine/engine.js';
import { type Job, perform } from './jobs.js';
import type { Reads } from './reads.js';
import { type Pace, Session } from './session.js';

export type Outcome = { value: unknown } | { error: EvmStateError } | { failures: unknown[] };
/** `pending` asks for `reads.load()` and another try. `slow` asks for a thread that may be held up. */
export type Attempt = Outcome | 'pending' | 'slow';

/** The longest that a job may hold a thread which has other work, counted from its first million gas. */
const QUICK_MS = 10;

/** Thrown through the runtime, so they carry no stack. */
const [TAINTED, SLOW] = [Symbol('tainted'), Symbol('slow')];

class Clock implements Pace {
  #since: number | undefined;
  #guesses = 0;

  constructor(
    private readonly reads: Reads,
    private readonly isHurried: boolean,
  ) {}

  /** The next run is not held to what the ones before it have guessed. */
  beginRun(): this {
    this.#guesses = this.reads.guesses;
    return this;
  }

  tick(): void {
    // What a run finds after going on with zeros is only a guess, and not worth much work.
    if (this.reads.guesses > this.#guesses) throw TAINTED;
    if (!this.isHurried) return;
    const now = performance.now();
    this.#since ??= now;
    if (now - this.#since > QUICK_MS) throw SLOW;
  }

  beforeLongWork(): void {
    if (this.isHurried) throw SLOW;
  }
}

function unknownFork({ name, chainId, header, alternatives }: BlockRules): RefusedError {
  const flags = [name, ...alternatives.map((other) => other.name)].map((fork) => `--fork ${fork}`);
  return new RefusedError(
    'unknown_fork',
    `The result depends on which fork chain ${describeChain(chainId)} has at block ${Number(header.number)}, and ` +
      `neither the header nor the node's eth_config settles that. Give ${flags.join(' or ')}.`,
  );
}

function performOn(session: Session, job: Job): Outcome {
  try {
    return { value: perform(session, job) };
  } catch (error) {
    if (error instanceof EvmStateError) return { error };
    throw error;
  }
}

const summary = (outcome: Outcome): unknown => ('error' in outcome ? outcome.error.code : outcome);

/** Where a block's fork is not known, a result counts only if every fork that it may have gives the same. */
function performAgreed(engine: Engine, reads: Reads, clock: Clock, rules: BlockRules, job: Job): Outcome | 'disputed' {
  const { alternatives } = rules;
  if (alternatives.length === 0) return performOn(new Session(engine, reads, clock.beginRun(), rules), job);
  engine.runtime.takeLaterFeature();
  const session = new Session(engine, reads, clock.beginRun(), rules, alternatives);
  const outcome = performOn(session, job);
  // Since Cancun, forks have only added to the EVM and changed precompiles. Most calls meet neither, and run once.
  const isPlainCall =
    (job.name === 'ethCall' || job.name === 'call') && 'value' in outcome && reaches(rules.fork, 'cancun');
  if (isPlainCall && !engine.runtime.takeLaterFeature() && !session.isBelowLaterFloor) return outcome;
  const differs = (other: Rules): boolean =>
    !isDeepStrictEqual(summary(performOn(new Session(engine, reads, clock.beginRun(), other), job)), summary(outcome));
  return alternatives.some(differs) ? 'disputed' : outcome;
}

export function attempt(engine: Engine, reads: Reads, rules: BlockRules, job: Job, isHurried: boolean): Attempt {
  let outcome: Outcome | 'disputed' | undefined;
  engine.runtime.renewAllowance();
  try {
    outcome = performAgreed(engine, reads, new Clock(reads, isHurried), rules, job);
  } catch (stop) {
    if (stop !== TAINTED && stop !== SLOW) throw stop;
    if (stop === SLOW && !reads.isTainted) return reads.grantRetry() ? 'pending' : 'slow';
  }
  if (reads.isPending) return 'pending';
  // The accounts that a call needs may depend on the fork too, so that comes first.
  if (outcome === 'disputed') return { error: unknownFork(rules) };
  const { failures } = reads;
  return failures ? { failures } : (outcome as Outcome);
}
