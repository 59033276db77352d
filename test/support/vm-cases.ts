import { toBigInt, toHex } from '../../src/chain/hex.js';
import { CallType, Reason } from './firehose.js';

const FAILURES = { revert: 'a revert', 'out of gas': 'out of gas', 'create collision': 'a CREATE2 collision' };
const WRITES = { [CallType.DELEGATE]: 'a write by DELEGATECALL', [CallType.CALLCODE]: 'a write by CALLCODE' };

/** Names each interesting thing that a VmChain did, as `fork: case`, once for each time. */
export function* casesOf({ blocks }) {
  /** The block of each account's last SELFDESTRUCT, and the accounts that have been paid or have delegated. */
  const [destroyedAt, paid, delegated] = [new Map(), new Set(), new Set()];
  for (const { fork, number, transactions } of blocks.slice(1)) {
    for (const { transaction, steps } of transactions) {
      const root = steps.find((step) => step.call);
      const [created, destroyed] = [new Set(), new Set()];
      const found = [];

      const walk = ({ call, message, steps: inner }, undone) => {
        const self = String(message.to);
        const isCreate = call.type === CallType.CREATE;
        const lost = undone || call.reverted;
        if (call.reverted) found.push(FAILURES[call.failureReason]);
        if (isCreate && call.reverted && !undone)
          found.push(message.depth ? 'a failed inner creation' : 'a failed creation transaction');
        if (isCreate && !lost) {
          found.push(message.salt ? 'CREATE2' : 'CREATE');
          if (destroyedAt.has(self))
            found.push(destroyedAt.get(self) === number ? 're-creation in one block' : 're-creation in a later block');
          if (paid.has(self)) found.push('creation at an address that was paid');
          created.add(self);
        }
        for (const step of inner) {
          if (step.call) walk(step, lost);
          else if (step.list === 'storageChanges') {
            const { oldValue, newValue } = step.fields;
            if (lost) found.push(call.reverted ? 'a write in a failed call' : 'a write under a failed call');
            else found.push(WRITES[call.type], toBigInt(oldValue) && !toBigInt(newValue) && 'a cleared slot');
            if (!lost && delegated.has(self)) found.push("a write to a delegated account's storage");
          } else if (step.list === 'balanceChanges' && step.fields.reason === Reason.TRANSFER) {
            found.push(lost ? 'an undone transfer' : 'a transfer');
            const payee = toHex(step.fields.address);
            if (!lost && payee === self) paid.add(payee);
            if (!lost && destroyed.has(payee)) found.push('a transfer after SELFDESTRUCT');
          }
        }
        if (!call.suicide) return;
        if (lost) return found.push('an undone SELFDESTRUCT');
        found.push(created.has(self) ? 'SELFDESTRUCT of a new contract' : 'SELFDESTRUCT of an older contract');
        if (call.type === CallType.DELEGATE) found.push('SELFDESTRUCT by DELEGATECALL');
        destroyed.add(self);
        destroyedAt.set(self, number);
        paid.delete(self);
      };

      for (const { list, fields } of steps.slice(0, steps.indexOf(root))) {
        if (list !== 'codeChanges') continue;
        const authority = toHex(fields.address);
        delegated.add(authority);
        found.push(fields.newCode.length > 0 ? 'a delegation' : 'a cleared delegation');
        if (authority === transaction.from) found.push("the sender's own delegation");
        if (root.call.reverted) found.push('a delegation in a failed transaction');
      }
      if (root.call.reverted) found.push('a failed transaction');
      walk(root, false);
      yield* found.filter(Boolean).map((name) => `${fork}: ${name}`);
    }
  }
}
