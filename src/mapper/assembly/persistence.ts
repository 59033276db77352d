// Which records of a call tree outlive it.
import { Change, Kind, Origin, Reason } from './change';
import { Ledger } from './ledger';
import { refuseBlock } from './refusal';
import { applySelfDestructs } from './self-destruct';
import { Trace } from './trace';
import { sameBytes } from './wire';

const SET_CODE: u64 = 4;
const POLYGON_STATE_SYNC: u64 = 200;

export function persistTrace(ledger: Ledger, trace: Trace): void {
  const first = ledger.changes.length;
  if (trace.failed) persistFailed(ledger, trace);
  else {
    persistSucceeded(ledger, trace);
    if (trace.selfDestructs) applySelfDestructs(ledger, trace, first);
  }
  if (ledger.params.parlia && ledger.header.number > 0 && trace.origin === Origin.Transaction) {
    stepSender(ledger, trace, first);
  }
}

function persistSucceeded(ledger: Ledger, trace: Trace): void {
  for (let index = 0; index < trace.records.length; index++) {
    const change = trace.records[index];
    if (trace.frames[change.frame].reverted && !isCreatorStep(trace, change)) continue;
    // Polygon's state syncs restart their ordinals in every call at depth 1.
    if (trace.type === POLYGON_STATE_SYNC) change.part = trace.frames[change.frame].branch;
    ledger.keep(change, trace);
  }
}

/** The EVM raises a creator's nonce before it takes the snapshot, yet producers file that in the CREATE that fails. */
function isCreatorStep(trace: Trace, change: Change): bool {
  const frame = trace.frames[change.frame];
  if (change.kind !== Kind.Nonce || !frame.creates || trace.frames[frame.parent].reverted) return false;
  return sameBytes(change.account, frame.caller, 20);
}

/** What happens around the root call persists, and producers file it in that call. */
function persistFailed(ledger: Ledger, trace: Trace): void {
  let rank: u64 = 0;
  for (let index = 0; index < trace.records.length; index++) {
    const change = trace.records[index];
    if (change.frame !== 0) break;
    if (outlivesFailure(trace, change)) {
      // A reverted call may have lost its ordinals; its lists are still in order.
      if (change.ordinal === 0) change.rank = rank;
      rank = change.rank;
      ledger.keep(change, trace);
    } else if (isOutsideRoot(trace, change)) {
      const where = `outside the root call of failed ${trace.describe()}, at ordinal ${change.ordinal}`;
      refuseBlock('unexplained_change', `changes a chosen account ${where}, and no rule says whether that persists`);
    }
  }
}

function outlivesFailure(trace: Trace, change: Change): bool {
  if (change.kind === Kind.Storage) return false;
  if (change.kind === Kind.Balance) {
    const reason = change.reason;
    if (reason === Reason.GasBuy || reason === Reason.GasRefund || reason === Reason.TransactionFee) return true;
    // BSC pays out blob fees, and an OP deposit mints even when it fails.
    if (reason === Reason.BlobFee || reason === Reason.Mint) return true;
    // Polygon burns the base fee, and Arbitrum moves fees by transfer.
    return (reason === Reason.Burn || reason === Reason.Transfer) && isOutsideRoot(trace, change);
  }
  if (isSenderStep(trace, change)) return true;
  // EIP-7702 authorizations apply before the root call. Where its start is not recorded, they are still its only
  // other nonce and code records, since this type of transaction cannot create a contract.
  const begin = trace.frames[0].beginOrdinal;
  return begin === 0 ? trace.type === SET_CODE : change.ordinal > 0 && change.ordinal < begin;
}

/** Found by value, because in a creation it lies inside the root call. */
function isSenderStep(trace: Trace, change: Change): bool {
  if (change.kind !== Kind.Nonce || !sameBytes(change.account, trace.sender, 20)) return false;
  return change.oldNonce === trace.nonce && change.newNonce === trace.nonce + 1;
}

function isOutsideRoot(trace: Trace, change: Change): bool {
  const root = trace.frames[0];
  if (change.ordinal === 0) return false;
  return change.ordinal < root.beginOrdinal || (root.endOrdinal > 0 && change.ordinal > root.endOrdinal);
}

/** Producers may leave out the nonce step of BSC's system transactions. */
function stepSender(ledger: Ledger, trace: Trace, first: i32): void {
  const sender = ledger.params.select(trace.sender);
  if (sender === 0) return;
  for (let index = first; index < ledger.changes.length; index++) {
    const change = ledger.changes[index];
    if (change.kind === Kind.Nonce && change.account === sender && change.newNonce > trace.nonce) return;
  }
  const step = ledger.infer(Kind.Nonce, sender, trace.beginOrdinal, trace);
  step.oldNonce = trace.nonce;
  step.newNonce = trace.nonce + 1;
}
