import type { Rules } from '../../chain/rules/fork-rules.js';
import { reaches } from '../../chain/rules/forks.js';
import { greater, lesser } from '../bigints.js';
import type { Receipt } from '../transaction.js';
import { assertWithinCap, capsAllGas, invalid, MAX_TRANSACTION_GAS } from '../validity.js';

/** What the calls of a simulated block have taken of its gas. From Amsterdam on, state and execution each have it all. */
export class BlockGas {
  /** The sum of the receipts. */
  paid = 0n;
  #execution = 0n;
  #state = 0n;
  readonly #limit: bigint;
  readonly #isSplit: boolean;
  readonly #isCapped: boolean;
  readonly #capsAll: boolean;

  /** `isCapped` says that the fork's cap on a transaction's gas holds. */
  constructor({ header, fork }: Rules, isCapped: boolean) {
    this.#limit = BigInt(header.gasLimit);
    this.#isSplit = reaches(fork, 'amsterdam');
    this.#isCapped = isCapped && reaches(fork, 'osaka');
    this.#capsAll = isCapped && capsAllGas(fork);
  }

  get used(): bigint {
    return greater(this.#execution, this.#state);
  }

  /** The gas of the next call, which by default is all that it may have. */
  grant(asked: bigint | undefined): bigint {
    const isExecutionAmple = this.#isCapped && this.#limit - this.#execution >= MAX_TRANSACTION_GAS;
    const left = this.#limit - (this.#isSplit && isExecutionAmple ? this.#state : this.used);
    if (asked === undefined) return this.#capsAll ? lesser(left, MAX_TRANSACTION_GAS) : left;
    if (this.#capsAll) assertWithinCap(asked);
    if (asked > left) throw invalid(`block gas limit reached: remaining: ${left}, required: ${asked}`);
    return asked;
  }

  charge({ gasUsed, executionGas, stateGas }: Receipt): void {
    this.paid += gasUsed;
    this.#execution += this.#isSplit ? executionGas : gasUsed;
    this.#state += stateGas;
  }
}
