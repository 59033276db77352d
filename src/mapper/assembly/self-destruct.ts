// SELFDESTRUCT is only a flag on a call: no producer lists the storage that it clears.
import { addressOf, Change, compareBalances, compareOrder, Kind, Reason, readChange } from './change';
import { Ledger } from './ledger';
import { Frame, Trace } from './trace';
import { BYTES, field } from './wire';

/** `first` is where the trace's own changes start in the ledger. */
export function applySelfDestructs(ledger: Ledger, trace: Trace, first: i32): void {
  const cancun = ledger.header.timestamp >= ledger.params.cancunTime;
  const deleted = new Set<usize>();
  const created = createdAccounts(trace);
  let deletesAny = false;
  for (let index = 0; index < trace.frameCount; index++) {
    const frame = trace.frames[index];
    if (!frame.selfDestructs || frame.reverted) continue;
    if (frame.executor === 0) trace.refuse('self-destructs without an address');
    const account = ledger.params.select(frame.executor);
    if (account === 0 ? deletesAny : deleted.has(account)) continue;
    // EIP-6780: from Cancun on, only an account made by the same transaction is deleted.
    const deletes = !cancun || includes(created, frame.executor);
    if (deletes) deletesAny = true;
    if (account === 0) continue;
    if (deletes) deleted.add(account);
    else markSurvivor(ledger, trace, frame, account);
  }
  if (deletesAny) markLostCredits(ledger, trace, first);
  const accounts = deleted.values();
  for (let index = 0; index < accounts.length; index++) ledger.inferLast(Kind.Deletion, accounts[index], trace);
}

/** The addresses that a trace's successful creations made, in ascending order. */
function createdAccounts(trace: Trace): usize[] {
  const accounts: usize[] = [];
  for (let index = 0; index < trace.frameCount; index++) {
    const frame = trace.frames[index];
    if (frame.creates && !frame.reverted && frame.executor !== 0) accounts.push(frame.executor);
  }
  return accounts.sort((a: usize, b: usize): i32 => memory.compare(a, b, 20));
}

function includes(sorted: usize[], account: usize): bool {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    const order = memory.compare(sorted[middle], account, 20);
    if (order === 0) return true;
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return false;
}

/**
 * Version 3 may pay the beneficiary without debiting the contract, and ends a payment to itself with the debit.
 * Old blocks get relabelled, so the records are judged and not the version.
 */
function markSurvivor(ledger: Ledger, trace: Trace, frame: Frame, account: usize): void {
  let credit: Change | null = null;
  let debit: Change | null = null;
  for (let at = frame.start; at < frame.end; ) {
    at = field.read(at, frame.end);
    if (field.tag !== ((22 << 3) | BYTES)) continue;
    const start = field.start;
    const change = readChange(Kind.Balance, ledger.params.select(addressOf(start, at)), start, at);
    if (change.reason === Reason.SuicideRefund && compareBalances(change, change) !== 0) credit = change;
    if (change.reason === Reason.SuicideWithdraw && change.account === account) debit = change;
  }
  if (!credit) return;
  let ordinal = credit.ordinal;
  if (debit) {
    if (credit.account !== account || debit.ordinal < ordinal) return;
    ordinal = debit.ordinal;
  }
  ledger.infer(Kind.Balance, account, ordinal, trace).unobserved = true;
}

/** After a deletion, some Reth producers base the beneficiary's gas refund or fee on a balance without the credit. */
function markLostCredits(ledger: Ledger, trace: Trace, first: i32): void {
  const changes = ledger.changes.slice(first).sort(compareOrder);
  /** Each beneficiary's latest balance change. */
  const latest = new Map<usize, Change>();
  for (let index = 0; index < changes.length; index++) {
    const change = changes[index];
    if (change.kind !== Kind.Balance) continue;
    if (change.reason !== Reason.SuicideRefund && !latest.has(change.account)) continue;
    if (change.reason === Reason.GasRefund || change.reason === Reason.TransactionFee) {
      const follows = compareBalances(latest.get(change.account), change) === 0;
      const falls = compareBalances(change, change) < 0;
      if (!follows || falls) ledger.inferLast(Kind.Balance, change.account, trace).unobserved = true;
    }
    latest.set(change.account, change);
  }
}
