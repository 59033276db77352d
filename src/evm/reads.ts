// The engine never waits. A run notes what it lacks and goes on with zeros, to find more. All that is then loaded at
// once, and the run starts again. Only a run that lacked nothing counts.
import type { Address, Hash } from '../chain/hex.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import { UntrackedError } from '../state/untracked.js';
import { UntrackedCallError } from './errors.js';

export interface Leaf extends Pick<ProvenAccount, 'nonce' | 'balance' | 'code' | 'codeHash' | 'storageRoot'> {
  /** Whether the view holds the whole storage. */
  isComplete: boolean;
}

export type Question = { address: Address; slot?: Hash } | { block: number };
export type Answer = { value: Leaf | Hash } | { error: unknown };

/** One state, as calls read it. */
export interface Source {
  /** Two sources with one id give the same answers. */
  id: number;
  /** The answer, if it is at hand. */
  peek?(question: Question): Leaf | Hash | undefined;
  load(questions: Question[]): Promise<Answer[]>;
}

const keyOf = (question: Question): string =>
  'block' in question ? String(question.block) : question.address + (question.slot ?? '');

/** Other jobs may empty the cache between two runs, so filling it does not always end. */
const MOST_FILLING_RUNS = 16;

/** What one job has asked of its source, over all its runs. */
export class Reads {
  readonly source: Source;
  /** How often a run has had to go on with a zero. It only rises. */
  guesses = 0;
  /** Whether the last run has put anything into the engine's cache, and how many slow runs have. */
  #hasFilled = false;
  #fillingRuns = 0;
  #answers: Map<string, Answer> | undefined;
  #pending: Map<string, Question> | undefined;
  #failures: Set<unknown> | undefined;

  constructor(source: Source) {
    this.source = source;
  }

  get isPending(): boolean {
    return this.#pending !== undefined;
  }

  /** Whether the last run has gone on with a zero in place of a value. */
  get isTainted(): boolean {
    return this.#pending !== undefined || this.#failures !== undefined;
  }

  /** The answer, or nothing if it is pending or has failed. A failure counts against the run unless `isOptional`. */
  ask<Value extends Leaf | Hash>(question: Question, isOptional = false): Value | undefined {
    const key = keyOf(question);
    const answer = this.#answers?.get(key) ?? { value: this.source.peek?.(question) };
    if ('error' in answer) {
      if (isOptional) return undefined;
      this.#failures = (this.#failures ?? new Set()).add(answer.error);
    } else if (answer.value === undefined) {
      this.#pending = (this.#pending ?? new Map()).set(key, question);
    } else {
      this.#hasFilled ||= !('block' in question);
      return answer.value as Value;
    }
    this.guesses++;
    return undefined;
  }

  /** Loads what is pending, for the next run. */
  async load(): Promise<void> {
    const pending = [...(this.#pending ?? [])];
    const answers = await this.source.load(pending.map(([, question]) => question));
    this.#answers ??= new Map();
    for (const [at, [key]] of pending.entries()) this.#answers.set(key, answers[at] as Answer);
    this.#pending = undefined;
    this.#failures = undefined;
    this.#hasFilled = false;
  }

  /** Whether a slow run gets another try. One that has been filling the cache may be quick the next time. */
  grantRetry(): boolean {
    return this.#hasFilled && ++this.#fillingRuns <= MOST_FILLING_RUNS;
  }

  /** The errors of the reads that the last run has depended on. */
  get failures(): unknown[] | undefined {
    return this.#failures && [...this.#failures];
  }
}

/** Why a run that used values which could not be read has failed. Later failures may only follow from the first. */
export function readFailure(failures: readonly unknown[], snapshotId: string): unknown {
  if (!(failures[0] instanceof UntrackedError)) return failures[0];
  return new UntrackedCallError(
    failures.filter((error) => error instanceof UntrackedError),
    snapshotId,
  );
}
