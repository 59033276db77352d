// What one transaction has named and used, also in frames that failed.
import type { Address, Hash } from '../../chain/hex.js';
import { authorityOf } from '../authorizations.js';
import type { Call } from '../call-params.js';
import type { Session } from '../session.js';
import { type Receipt, transact } from '../transaction.js';
import type { Checks } from '../validity.js';
import { isCreation, kindName } from './frames.js';

export interface Footprint {
  receipt: Receipt;
  /** The accounts that opcodes have named or whose storage they have used, with those slots. */
  used: Map<Address, Hash[]>;
  called: Set<Address>;
  created: Set<Address>;
  paid: Set<Address>;
  /** The accounts that have run SELFDESTRUCT. */
  ended: Set<Address>;
}

export function footprintOf(session: Session, call: Call, checks: Checks): Footprint {
  const set = () => new Set<Address>();
  const [called, created, paid, ended] = [set(), set(), set(), set()];
  const used = new Map<Address, Hash[]>();
  session.tracer = {
    enter({ kind, from, to, value }) {
      (isCreation(kind) ? created : called).add(to);
      if (value > 0n) paid.add(to);
      if (kindName(kind) === 'SELFDESTRUCT') ended.add(from);
    },
    exit() {},
  };
  const beforeRemoval = (): void => {
    for (const { account, address, slots } of session.touched())
      if (slots.length > 0 || session.engine.runtime.wasNamed(account)) used.set(address, slots);
  };
  return { receipt: transact(session, call, { ...checks, beforeRemoval }), used, called, created, paid, ended };
}

/** Who has signed those of the call's authorizations that are valid on this chain. */
export function authoritiesOf(session: Session, { authorizations = [] }: Call): Address[] {
  return authorizations.flatMap((authorization) => {
    session.tick();
    return authorityOf(authorization, session.rules.chainId) ?? [];
  });
}
