// eth_createAccessList. A list changes the gas and so perhaps the path, so the call runs until its list stops growing.
import { getOrAdd } from '../../chain/collections.js';
import { type Address, type Hash, type Hex, toQuantity } from '../../chain/hex.js';
import { reaches } from '../../chain/rules/forks.js';
import type { Call } from '../call-params.js';
import { delegateIn } from '../call-target.js';
import { describeFailure } from '../failure.js';
import { applyOverrides, type Trial } from '../jobs.js';
import type { Session } from '../session.js';
import { hasSucceeded } from '../transaction.js';
import { authoritiesOf, type Footprint, footprintOf } from './footprint.js';

type AccessList = NonNullable<Call['accessList']>;

export interface AccessListResult {
  accessList: AccessList;
  gasUsed: Hex;
  error?: string;
}

/** Sorted, and with nothing twice. */
function merged(entries: AccessList): AccessList {
  const slotsOf = new Map<Address, Set<Hash>>();
  for (const { address, storageKeys } of entries) {
    const slots = getOrAdd(slotsOf, address, () => new Set());
    for (const slot of storageKeys) slots.add(slot);
  }
  return [...slotsOf.keys()]
    .sort()
    .map((address) => ({ address, storageKeys: [...(slotsOf.get(address) ?? [])].sort() }));
}

const sizeOf = (list: AccessList): number => list.reduce((sum, { storageKeys }) => sum + 1 + storageKeys.length, 0);

/** As in geth, a new contract or a delegate is listed only if it is called itself, and a warm account for its slots. */
function entriesOf(session: Session, { used, called, created, receipt }: Footprint, warm: Set<string>): AccessList {
  const contracts = [...called].filter((address) => !(address in session.rules.precompiles));
  const delegates = new Set(contracts.map((address) => delegateIn(session.lookUp(address).code)));
  const target = session.addressOf(receipt.target);
  const isIndirect = (address: Address) => (created.has(address) || delegates.has(address)) && !called.has(address);
  return [...used]
    .filter(([address, slots]) => slots.length > 0 || !(warm.has(address) || address === target || isIndirect(address)))
    .map(([address, storageKeys]) => ({ address, storageKeys }));
}

export function createAccessList(session: Session, trial: Trial): AccessListResult {
  const { call } = trial;
  const { precompiles, fork } = session.rules;
  const warm = new Set([call.from, call.to ?? call.from, ...Object.keys(precompiles), ...authoritiesOf(session, call)]);
  let accessList = merged((call.accessList ?? []).filter(({ address }) => !warm.has(address)));
  for (;;) {
    applyOverrides(session, trial);
    const footprint = footprintOf(session, { ...call, accessList }, { gasCap: reaches(fork, 'amsterdam') });
    const { receipt } = footprint;
    const longer = merged([...accessList, ...entriesOf(session, footprint, warm)]);
    if (sizeOf(longer) === sizeOf(accessList)) {
      const failure = hasSucceeded(receipt) ? {} : { error: describeFailure(session, receipt.status) };
      return { accessList, gasUsed: toQuantity(receipt.gasUsed), ...failure };
    }
    accessList = longer;
    session.tick();
    session.reset();
  }
}
