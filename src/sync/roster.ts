import type { Checkpoint } from '../catalog/manifest.js';
import { addressesOf, listAddresses, normalizeAccounts, without } from '../chain/accounts.js';
import { InputError, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { completeOf, holdsComplete } from '../state/account-state.js';
import type { SyncMemory } from './sync-record.js';
import type { CallTracking } from './track/call-tracking.js';

/** Which accounts a sync keeps, and on whose behalf: a list's, a `track`'s, a job's or a call's. */
export class Roster {
  #wanted: { added: readonly Address[]; accounts: readonly Address[] } | undefined;

  constructor(
    private readonly memory: SyncMemory,
    private readonly calls: CallTracking,
    private listed: readonly Address[],
  ) {}

  /** The accounts that were asked for by name, a running job's aside. */
  get wanted(): readonly Address[] {
    const { added } = this.memory.record;
    if (this.#wanted?.added !== added) {
      const { listed } = this;
      this.#wanted = { added, accounts: added.length > 0 ? normalizeAccounts([...listed, ...added]) : listed };
    }
    return this.#wanted.accounts;
  }

  /** The accounts that are kept current once they are published: the wanted ones, a running job's, and those that calls reach. */
  get tracked(): readonly Address[] {
    const { job } = this.memory.record;
    const others = [...(job?.state === 'running' ? job.accounts : []), ...this.calls.reached()];
    return others.length > 0 ? [...this.wanted, ...others] : this.wanted;
  }

  /** Takes an account off the list for as long as this sync runs. */
  unlist(address: Address): void {
    this.listed = without(this.listed, [address]);
    this.#wanted = undefined;
    this.calls.unlearn(address);
    this.calls.isBehind = true;
  }

  assertTracksSomething(database: string): void {
    if (this.tracked.length > 0) return;
    throw new InputError(
      'no_accounts',
      `The database ${database} tracks nothing. Give --accounts, or begin with \`track\`.`,
    );
  }

  /** An account that is let go must be onboarded afresh, which can take hours, so a slip in the list must not do it. */
  assertNoneLeftOut(latest: Checkpoint | undefined, database: string): void {
    const stored = completeOf(latest?.accounts ?? []).filter((account) => account.slot_count > 0);
    const unlisted = without(addressesOf(stored), [...this.tracked, ...this.unnamed]);
    if (unlisted.length === 0) return;
    throw new RefusedError(
      'unlisted_accounts',
      `The database ${database} also tracks ${listAddresses(unlisted)}. Add that to --accounts, use another --database, or stop tracking it with --drop-unlisted.`,
      { accounts: unlisted },
    );
  }

  /** The complete accounts that nobody has named. */
  get unnamed(): readonly Address[] {
    return this.memory.record.unnamed ?? [];
  }

  /** Comes before their publication, since after a kill any other complete account counts as named by a list. */
  async recordCompleted(accounts: readonly Address[]): Promise<void> {
    const more = without(accounts, [...this.wanted, ...this.unnamed]);
    if (more.length > 0) await this.memory.update(({ unnamed = [] }) => ({ unnamed: [...unnamed, ...more] }));
  }

  async recordNamed(named: readonly Address[]): Promise<void> {
    if (named.length > 0) await this.memory.update(({ added }) => ({ added: normalizeAccounts([...added, ...named]) }));
  }

  /** Those of `unnamed` that a new checkpoint still holds complete, and that nobody has named since. */
  unnamedIn({ accounts }: Checkpoint): Address[] {
    const held = this.unnamed.filter((address) => holdsComplete(accounts, address));
    return without(held, this.wanted);
  }
}
