// eth_estimateGas. It tries the limits that geth tries, and gives only one under which the call has succeeded.

import { hasCode, InputError, RefusedError } from '../../chain/errors.js';
import { toQuantity } from '../../chain/hex.js';
import { lesser } from '../bigints.js';
import { type Call, GAS_CAP } from '../call-params.js';
import { Status } from '../engine/codes.js';
import { describeFailure } from '../failure.js';
import { applyOverrides, type Output, type Trial } from '../jobs.js';
import type { Session } from '../session.js';
import { hasSucceeded, type Receipt, transact } from '../transaction.js';
import { BLOB_GAS, capsAllGas, invalid, MAX_TRANSACTION_GAS } from '../validity.js';

const PAYMENT_GAS = 21_000n;
const STIPEND = 2300n;
/** The search ends once the least limit that works is known to within this share. */
const TOLERANCE = 0.015;

/** The most gas that the call, the fork and the sender's balance allow. A call's gas below a payment's means none. */
function allowanceOf(session: Session, { from, gas, feeCap, value, blobHashes = [], blobFeeCap = 0n }: Call): bigint {
  const { header, fork } = session.rules;
  const asked = gas >= PAYMENT_GAS ? gas : BigInt(header.gasLimit);
  const most = lesser(asked, capsAllGas(fork) ? MAX_TRANSACTION_GAS : GAS_CAP);
  if (feeCap === 0n) return most;
  const spare = session.balanceOf(session.account(from)) - value;
  if (spare <= 0n) throw invalid('insufficient funds for transfer');
  const forGas = spare - BLOB_GAS * BigInt(blobHashes.length) * blobFeeCap;
  if (forGas <= 0n) throw invalid('insufficient funds for gas * price + value');
  return lesser(most, forGas / feeCap);
}

/** Gives nothing if the gas does not even cover the transaction's fixed cost. */
function runWith(session: Session, trial: Trial, gas: bigint): Receipt | undefined {
  session.reset();
  applyOverrides(session, trial);
  try {
    return transact(session, { ...trial.call, gas }, { gasCap: true });
  } catch (error) {
    if (!hasCode(error, ['invalid_call'])) throw error;
    if (error.message.startsWith('intrinsic gas too low')) return undefined;
    throw invalid(`failed with ${gas} gas: ${error.message}`);
  }
}

function search(works: (gas: bigint) => boolean, { gasUsed, peakGas }: Receipt, allowance: bigint): bigint {
  let [low, high] = [gasUsed - 1n, allowance];
  // Most calls need what they used before the refund, and the 64th and the stipend that one inner call holds back.
  const likely = ((peakGas + STIPEND) * 64n) / 63n;
  if (likely < high) [low, high] = works(likely) ? [low, likely] : [likely, high];
  while (high - low > 1n && Number(high - low) / Number(high) >= TOLERANCE) {
    const middle = lesser((low + high) / 2n, 2n * low);
    [low, high] = works(middle) ? [low, middle] : [middle, high];
  }
  return high;
}

export function estimateGas(session: Session, trial: Trial): Output {
  const { call } = trial;
  if (session.rules.quirks.parentChainBlocks) {
    throw new RefusedError(
      'unsupported_fork',
      'On this chain a transaction also pays gas for its data on the parent chain, so an estimate from here would be ' +
        'too low. Ask a node for it.',
    );
  }
  applyOverrides(session, trial);
  const allowance = allowanceOf(session, call);
  const isPayment = call.data === '0x' && call.to !== undefined && session.lookUp(call.to).code === '0x';
  const payment = isPayment && allowance >= PAYMENT_GAS ? runWith(session, trial, PAYMENT_GAS) : undefined;
  if (payment && hasSucceeded(payment)) return { reverted: false, data: toQuantity(payment.peakGas) };

  const receipt = runWith(session, trial, allowance);
  if (!receipt || receipt.status === Status.OutOfGas)
    throw new InputError('execution_failed', `gas required exceeds allowance (${allowance})`);
  if (receipt.status === Status.Revert) return { reverted: true, data: receipt.output };
  if (!hasSucceeded(receipt)) throw new InputError('execution_failed', describeFailure(session, receipt.status));
  const works = (gas: bigint): boolean => {
    session.tick();
    return runWith(session, trial, gas)?.status === Status.Success;
  };
  return { reverted: false, data: toQuantity(search(works, receipt, allowance)) };
}
