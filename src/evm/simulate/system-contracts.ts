// A node calls a few contracts as each block begins and ends. Few checkpoints track them, so their known writes are
// made here without reading them, and a call that reads what is not known is refused.
import { InputError } from '../../chain/errors.js';
import type { HeaderFields } from '../../chain/header.js';
import { type Address, type Hash, toWord } from '../../chain/hex.js';
import { AMSTERDAM_QUEUES, BEACON_ROOTS, PRAGUE_QUEUES } from '../../chain/rules/descriptions.js';
import { HISTORY, historySlot } from '../../chain/rules/fork-reads.js';
import { reaches } from '../../chain/rules/forks.js';
import type { Overrides } from '../call-params.js';
import { unknownBlockHash } from '../errors.js';
import type { Session } from '../session.js';

/** EIP-4788 keeps this many times, and after them as many roots. */
const BEACON_RING = 8191n;

export class SystemContracts {
  readonly #session: Session;
  readonly #base: HeaderFields;
  /** The simulated blocks whose hashes the EIP-2935 contract would have, by their slots. */
  readonly #unknownHashes = new Map<Hash, number>();
  /** The contracts whose storage a node would have changed in a way that is not followed here, with their names. */
  readonly #unknown = new Map<Address, string>();

  constructor(session: Session, base: HeaderFields) {
    this.#session = session;
    this.#base = base;
  }

  /** Follows the block's overrides, as in geth. */
  beginBlock(overrides: Overrides): void {
    const { header, fork } = this.#session.rules;
    if (header.parentBeaconBlockRoot && reaches(fork, 'cancun')) {
      const time = BigInt(header.timestamp);
      const slot = time % BEACON_RING;
      const root = header.parentBeaconBlockRoot as Hash;
      this.#write(BEACON_ROOTS, { [toWord(slot)]: toWord(time), [toWord(slot + BEACON_RING)]: root }, overrides);
    }
    if (!reaches(fork, 'prague')) return;
    const parent = Number(header.number) - 1;
    const isOnBase = parent === Number(this.#base.number);
    if (!isOnBase) this.#unknownHashes.set(historySlot(parent), parent);
    const history = { address: HISTORY.address, name: 'the EIP-2935 history contract' };
    this.#write(history, isOnBase ? { [historySlot(parent)]: this.#base.hash } : {}, overrides);
  }

  endBlock(): void {
    const { fork } = this.#session.rules;
    const queues = [
      ...(reaches(fork, 'prague') ? PRAGUE_QUEUES : []),
      ...(reaches(fork, 'amsterdam') ? AMSTERDAM_QUEUES : []),
    ];
    for (const { address, name } of queues) this.#unknown.set(address, name);
  }

  /** For the end of each transaction. */
  assertUnread(): void {
    const slotsOf = (address: Address): Hash[] => this.#session.slotsUsed(this.#session.account(address));
    for (const slot of this.#unknownHashes.size > 0 ? slotsOf(HISTORY.address) : []) {
      const number = this.#unknownHashes.get(slot);
      if (number !== undefined) throw unknownBlockHash(number);
    }
    for (const [address, name] of this.#unknown) {
      if (slotsOf(address).length === 0) continue;
      throw new InputError(
        'unknown_system_call',
        `The call uses the storage of ${name}, which a system call between blocks would have changed. Simulate it on a node.`,
      );
    }
  }

  #write({ address, name }: { address: Address; name: string }, slots: Record<Hash, Hash>, overrides: Overrides): void {
    if (overrides[address]?.code !== undefined) this.#unknown.set(address, name);
    this.#session.override({ [address]: { stateDiff: slots } });
  }
}
