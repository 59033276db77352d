import pMap from 'p-map';
import { addressesOf, findAccount, MAX_ACCOUNTS } from '../../chain/accounts.js';
import { EvmStateError, RefusedError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, type Hash, type Hex, toWord } from '../../chain/hex.js';
import { forkReads } from '../../chain/rules/fork-reads.js';
import type { Need } from '../../onboard/partial/hint.js';
import type { PartialProver } from '../../onboard/partial/partial-prover.js';
import { settleAll } from '../../onboard/settle.js';
import { MAX_PARTIAL_SLOTS, type ProvenAccount } from '../../proofs/account-proof.js';
import { observedView } from '../../state/observed-view.js';
import type { StateView } from '../../state/state-view.js';
import type { TrackedCall } from './tracked-call.js';

/** Each round proves all that a call has missed, so a call takes one for each read that depends on the one before. */
const MOST_ROUNDS = 500;
const AT_ONCE = { concurrency: 32 };
/** Asked for with an account that no hint has named: most contracts begin with one of these, or with a proxy's target. */
export const LIKELY_SLOTS = [
  ...Array.from({ length: 10 }, (_, slot) => toWord(BigInt(slot))),
  '0x360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc' as Hash,
];

export interface Outcome {
  call: TrackedCall;
  result: Hex | EvmStateError;
  /** What it read of the tracked accounts. */
  needs: Need[];
}

/** The partial accounts at one block, which grow until some calls run on them. */
export class CallRunner {
  readonly #partial: Map<Address, ProvenAccount>;

  constructor(
    private readonly prover: PartialProver,
    private readonly header: Header,
    partial: readonly ProvenAccount[],
    private readonly viewWith: (partial: readonly ProvenAccount[]) => Promise<StateView>,
  ) {
    this.#partial = new Map(partial.map((account) => [account.address, account]));
  }

  get partial(): ProvenAccount[] {
    return [...this.#partial.values()];
  }

  /** Proves these too. None may be of a complete account. */
  async add(needs: readonly Need[], guesses: readonly Hash[] = []): Promise<void> {
    const wanted = new Map<Address, Set<Hash>>();
    for (const { address, slot } of needs) {
      const slots = wanted.get(address) ?? new Set(this.#partial.get(address)?.slots?.keys() ?? guesses);
      wanted.set(address, slot ? slots.add(slot) : slots);
    }
    const extras = forkReads(this.header);
    const addOne = async ([address, own]: [Address, Set<Hash>]): Promise<void> => {
      // It takes the place of an extra, whose slots a fork still needs.
      const slots = [...new Set([...own, ...(extras.get(address) ?? [])])];
      const account = this.#partial.get(address) ?? (await this.prover.fetch(this.header, address, slots));
      this.#partial.set(address, await this.prover.prove(this.header, account, slots));
    };
    await settleAll([...wanted], addOne);
  }

  /** Runs the calls, and proves what they miss, until each has a result or has failed for another reason. */
  async run(calls: readonly TrackedCall[]): Promise<Outcome[]> {
    const outcomes = new Map<TrackedCall, Outcome>();
    for (let [due, round] = [calls, 1]; due.length > 0; round++) {
      const view = await this.viewWith(this.partial);
      const tried = await pMap(due, (call) => runOnce(view, call), AT_ONCE);
      const lacking = tried.filter(({ missed }) => missed.length > 0);
      const granted = round < MOST_ROUNDS ? this.#grant(lacking, view) : [];
      for (const { missed, ...outcome } of tried) {
        const isRefused = missed.length > 0 && granted.length === 0;
        outcomes.set(outcome.call, isRefused ? { ...outcome, result: tooMuch() } : outcome);
      }
      due = granted.length > 0 ? lacking.map(({ call }) => call) : [];
      if (due.length > 0) await this.add(granted, LIKELY_SLOTS);
    }
    return calls.map((call) => outcomes.get(call) as Outcome);
  }

  /** What to prove next. If not all fits, the calls that miss least go first, so that one which is too large stops no other. */
  #grant(lacking: readonly { missed: Need[] }[], view: StateView): Need[] {
    const lists = lacking.map(({ missed }) => missed).sort((a, b) => a.length - b.length);
    for (let count = lists.length; count > 0; count >>= 1) {
      const needs = lists.slice(0, count).flat();
      if (this.#hasRoomFor(needs, view)) return needs;
    }
    return [];
  }

  #hasRoomFor(missed: readonly Need[], { accounts }: StateView): boolean {
    const joining = [...new Set(addressesOf(missed))].filter((address) => !this.#partial.has(address));
    const extras = forkReads(this.header);
    const unasked = joining.reduce((sum, address) => sum + LIKELY_SLOTS.length + (extras.get(address)?.length ?? 0), 0);
    const lacking = new Set(missed.flatMap(({ address, slot }) => (slot ? address + slot : []))).size;
    const held = this.partial.reduce((sum, { slots }) => sum + (slots?.size ?? 0), 0);
    return held + lacking + unasked <= MAX_PARTIAL_SLOTS && accounts.length + joining.length <= MAX_ACCOUNTS;
  }
}

function tooMuch(): RefusedError {
  return new RefusedError(
    'too_much_tracked',
    `The call needs more than can be tracked: a database holds ${MAX_ACCOUNTS} accounts, and ${MAX_PARTIAL_SLOTS} slots of partial ones, and a call may take ${MOST_ROUNDS} rounds of proofs. Name its largest account with \`track ADDRESS\`, \`untrack\` something, or use another --database.`,
  );
}

async function runOnce(view: StateView, call: TrackedCall): Promise<Outcome & { missed: Need[] }> {
  // A sync without calls never loads the EVM.
  const [{ ethCall }, { UntrackedCallError }] = await Promise.all([
    import('../../evm/eth-call.js'),
    import('../../evm/errors.js'),
  ]);
  const needs: Need[] = [];
  const missed: Need[] = [];
  const observed = observedView(view, (address, slot, isHeld) => {
    if (!isHeld) missed.push({ address, slot });
    else if (findAccount(view.accounts, address)) needs.push({ address, slot });
  });
  const result = await ethCall(observed, call).catch((error) =>
    error instanceof EvmStateError ? error : Promise.reject(error),
  );
  // A run that waits for a read goes on with a guess, so it may miss what it turns out not to need.
  return { call, result, needs, missed: result instanceof UntrackedCallError ? missed : [] };
}
