import { InputError } from '../chain/errors.js';
import { type Address, type Hash, ZERO_HASH } from '../chain/hex.js';
import { historySlot } from '../chain/rules/fork-reads.js';
import type { Rules } from '../chain/rules/fork-rules.js';
import { reaches } from '../chain/rules/forks.js';
import { HISTORY_CONTRACT } from '../chain/rules/system-accounts.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import type { StateView } from '../state/state-view.js';
import { UntrackedError } from '../state/untracked.js';
import { UntrackedCallError } from './errors.js';

export type Leaf = Pick<ProvenAccount, 'nonce' | 'balance' | 'code' | 'codeHash' | 'storageRoot'>;

/**
 * What a running call asks of the view. None of it throws: after a failed read the call goes on with zeros, only to
 * find more untracked accounts, and its result is thrown away.
 */
export interface Reads {
  /** Null if it cannot be read. That fails the call only once `required` names the account. */
  account(address: Address): Promise<Leaf | null>;
  required(address: Address): Promise<void>;
  slot(address: Address, slot: Hash): Promise<Hash>;
  blockHash(number: number): Promise<Hash>;
}

/** Serves one call's reads, and remembers those that failed. */
export class ViewReads implements Reads {
  readonly #view: StateView;
  readonly #rules: Rules;
  readonly #unreadable = new Map<Address, unknown>();
  readonly #failures: unknown[] = [];

  constructor(view: StateView, rules: Rules) {
    this.#view = view;
    this.#rules = rules;
  }

  async account(address: Address): Promise<Leaf | null> {
    try {
      const { nonce, balance, code, codeHash, storageRoot } = await this.#view.account(address);
      return { nonce, balance, code, codeHash, storageRoot };
    } catch (error) {
      this.#unreadable.set(address, error);
      return null;
    }
  }

  async required(address: Address): Promise<void> {
    this.#failures.push(this.#unreadable.get(address));
  }

  slot(address: Address, slot: Hash): Promise<Hash> {
    return this.#word(() => this.#view.storageAt(address, slot));
  }

  blockHash(number: number): Promise<Hash> {
    return this.#word(async () => {
      const { header } = this.#view;
      if (this.#rules.quirks.parentChainBlocks) {
        throw new InputError(
          'unproven_block_hash',
          "The call uses BLOCKHASH, which on this chain stands for the parent chain's blocks. Make it on a node.",
        );
      }
      if (number === header.number - 1) return header.parentHash;
      const stored = reaches(this.#rules.fork, 'prague') ? await this.#storedHash(number) : ZERO_HASH;
      if (stored !== ZERO_HASH) return stored;
      throw new InputError(
        'unproven_block_hash',
        `The call reads the hash of block ${number}, which the checkpoint of block ${header.number} does not prove. ` +
          `Where the chain has EIP-2935, use --upstream or add ${HISTORY_CONTRACT} to --accounts.`,
      );
    });
  }

  /** Throws if the call has used a value that could not be read. Later failures may only follow from the first. */
  assertComplete(): void {
    if (this.#failures.length === 0) return;
    if (!(this.#failures[0] instanceof UntrackedError)) throw this.#failures[0];
    const addresses = this.#failures.flatMap((error) => (error instanceof UntrackedError ? [error.address] : []));
    throw new UntrackedCallError(new Set(addresses), this.#view.snapshotId);
  }

  async #storedHash(number: number): Promise<Hash> {
    try {
      return await this.#view.storageAt(HISTORY_CONTRACT, historySlot(number));
    } catch (error) {
      if (error instanceof UntrackedError) return ZERO_HASH;
      throw error;
    }
  }

  async #word(read: () => Promise<Hash>): Promise<Hash> {
    if (this.#failures.some((error) => !(error instanceof UntrackedError))) return ZERO_HASH;
    try {
      return await read();
    } catch (error) {
      this.#failures.push(error);
      return ZERO_HASH;
    }
  }
}
