import { isDeepStrictEqual } from 'node:util';
import { addressesOf, findAccount, listAddresses, MAX_ACCOUNTS, without } from '../../chain/accounts.js';
import { sortedSet } from '../../chain/collections.js';
import { codeOf, EvmStateError, hasCode, messageOf } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { forkReads } from '../../chain/rules/fork-reads.js';
import type { LateParts } from '../../checkpoint/build/publish.js';
import { PartialProver } from '../../onboard/partial/partial-prover.js';
import { settleAll } from '../../onboard/settle.js';
import type { StorageFetcher } from '../../onboard/storage-fetcher.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { Observer } from '../../state/observed-view.js';
import type { SyncContext } from '../context.js';
import type { SyncMemory } from '../sync-record.js';
import { CallRunner, type Outcome } from './run-calls.js';
import { callKey, type RememberedCall } from './tracked-call.js';
import { Watchlist } from './watchlist.js';

/** The times at which learned accounts were read are recorded this often. */
const RECORD_EVERY_MS = 3600_000;

/** The partial accounts of one publication. It fetches their slots beside the other fetchers, and runs the calls last. */
export interface PartialStep extends StorageFetcher, Required<Pick<LateParts, 'partial'>> {
  accounts: Address[];
  /** Once `partial` has run: the partial accounts, and the outcomes of the calls, unless the node lost the block first. */
  proven: ProvenAccount[];
  outcomes?: Outcome[];
}

/** Keeps what the remembered calls and the server's clients need: the accounts that they reach, and the slots of partial ones. */
export class CallTracking {
  readonly #prover: PartialProver;
  readonly #watchlist: Watchlist;
  #ranAt = 0;
  #recordedAt = Date.now();
  /** Whether the newest checkpoint lacks something that is wanted, or holds something that is not. */
  isBehind = false;
  /** Set while a remembered call needs more than can be tracked, and so does not run on the newest checkpoint. */
  problem: string | undefined;

  constructor(
    private readonly context: Pick<SyncContext, 'rpc' | 'progress'>,
    private readonly memory: SyncMemory,
  ) {
    this.#prover = new PartialProver(context.rpc);
    this.#watchlist = new Watchlist(memory.record.learned);
  }

  /** The accounts that are needed without having been named. */
  reached(added: readonly RememberedCall[] = []): Address[] {
    const calls = [...(this.memory.record.calls ?? []), ...added];
    const others = [...this.#watchlist.learned.keys(), ...(this.memory.record.imported?.accounts ?? [])];
    return [...new Set([...calls.flatMap(({ accounts }) => accounts), ...others])];
  }

  /** Builds on accounts that have been verified, at any block. */
  remember(accounts: readonly ProvenAccount[]): void {
    const partial = accounts.filter(({ slots }) => slots);
    this.#prover.remember(partial);
    this.#watchlist.resume(partial, Date.now());
  }

  readonly learn: Observer = (address, slot, isHeld) => {
    if (this.#watchlist.learn({ address, slot }, isHeld, Date.now())) this.isBehind = true;
  };

  unlearn(address: Address): void {
    this.#watchlist.learned.delete(address);
  }

  /** `added` are calls that are not remembered yet. */
  step(complete: readonly Address[], added: readonly RememberedCall[]): PartialStep {
    const watchlist = this.#watchlist;
    watchlist.forgetAccounts(Date.now());
    const accounts = without(this.reached(added), complete).slice(0, Math.max(MAX_ACCOUNTS - complete.length, 0));
    for (const address of this.memory.record.imported?.accounts ?? [])
      for (const slot of watchlist.slotsOf(address)) watchlist.use({ address, slot }, this.#ranAt);
    watchlist.forgetSlots(accounts, Date.now(), this.#ranAt);
    this.#prover.keepOnly(accounts);
    const calls = [...(this.memory.record.calls ?? []), ...added].map(({ call }) => call);
    let reached: ProofBundle;
    const step: PartialStep = {
      accounts,
      proven: [],
      reach: async (bundle) => {
        [reached, step.proven] = [bundle, []];
        const extras = accounts.length > 0 ? forkReads(bundle.header) : undefined;
        await settleAll(accounts, async (address) => {
          const slots = new Set([...watchlist.slotsOf(address), ...(extras?.get(address) ?? [])]);
          const account = findAccount(bundle.accounts, address) as ProvenAccount;
          step.proven.push(await this.#prover.prove(bundle.header, account, [...slots]));
        });
      },
      stage: async () => [],
      close: async () => {},
      partial: async (viewWith) => {
        const runner = new CallRunner(this.#prover, reached.header, step.proven, viewWith);
        // After a long build the node may have lost the block. The next checkpoint then finds what the calls lack.
        step.outcomes = await runner
          .run(calls)
          .catch((error) => (hasCode(error, ['window_moved', 'proof_refused']) ? undefined : Promise.reject(error)));
        this.#ranAt = Date.now();
        const needs = step.outcomes?.flatMap((outcome) => outcome.needs) ?? [];
        const partial = new Set(addressesOf(runner.partial));
        for (const need of needs) if (partial.has(need.address)) watchlist.use(need, this.#ranAt);
        // What was fetched on a guess goes again.
        const wanted = new Set([...accounts, ...addressesOf(needs)]);
        step.proven = runner.partial.filter(({ address }) => wanted.has(address));
        return step.proven;
      },
    };
    return step;
  }

  /** After a publication, records the accounts that the calls have reached. Of the `added` calls, those that failed are left out. */
  async record({ outcomes }: PartialStep, added: readonly RememberedCall[], unnamed: Address[]): Promise<void> {
    const { record } = this.memory;
    const byKey = new Map(outcomes?.map((outcome) => [callKey(outcome.call), outcome]));
    const calls = new Map<string, RememberedCall>();
    const succeeded = added.filter(({ call }) => !(byKey.get(callKey(call))?.result instanceof EvmStateError));
    for (const { call, accounts } of [...(record.calls ?? []), ...succeeded]) {
      const key = callKey(call);
      const all = [...(calls.get(key)?.accounts ?? []), ...accounts, ...addressesOf(byKey.get(key)?.needs ?? [])];
      calls.set(key, { call, accounts: sortedSet(all) });
    }
    if (outcomes) this.#report(outcomes.filter(({ call }) => calls.has(callKey(call))));
    const { learned } = this.#watchlist;
    const called = [...calls.values()].flatMap(({ accounts }) => accounts);
    const imported = record.imported && { ...record.imported, accounts: without(record.imported.accounts, called) };
    const next = { calls: [...calls.values()], unnamed, imported };
    const isSame =
      isDeepStrictEqual(next, {
        calls: record.calls ?? [],
        unnamed: record.unnamed ?? [],
        imported: record.imported,
      }) && isDeepStrictEqual(new Set(learned.keys()), new Set(Object.keys(record.learned ?? {})));
    if (isSame && (learned.size === 0 || Date.now() - this.#recordedAt < RECORD_EVERY_MS)) return;
    await this.memory.update(() => ({ ...next, learned: Object.fromEntries(learned) }));
    this.#recordedAt = Date.now();
  }

  #report(remembered: readonly Outcome[]): void {
    const outgrown = remembered.filter(({ result }) => codeOf(result) === 'too_much_tracked');
    const contracts = listAddresses([...new Set(outgrown.map(({ call }) => call.to))]);
    const problem = outgrown[0] && `A tracked call to ${contracts} no longer runs. ${messageOf(outgrown[0].result)}`;
    if (problem && problem !== this.problem) this.context.progress.note(problem);
    this.problem = problem;
  }
}
