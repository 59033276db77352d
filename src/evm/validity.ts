// What a node refuses before it runs any code. The messages begin as geth's do, since clients match on them.

import { InputError } from '../chain/errors.js';
import { byteLength } from '../chain/hex.js';
import { type Fork, reaches } from '../chain/rules/forks.js';
import type { Call } from './call-params.js';
import { delegateIn } from './call-target.js';
import { SCHEDULES, type Schedule } from './engine/schedule.js';
import type { Session } from './session.js';

/** The checks of a real transaction that eth_call leaves out. */
export interface Checks {
  /** The call's nonce must be the sender's. */
  nonce?: boolean;
  /** The base fee holds even for a call that offers none. */
  baseFee?: boolean;
  /** EIP-7825, which EIP-8037 turns into a cap on the gas for execution. */
  gasCap?: boolean;
  /** EIP-3607: the sender may have no code. */
  wallet?: boolean;
}

export const MAX_TRANSACTION_GAS = 2n ** 24n;
export const MAX_NONCE = 2n ** 64n - 1n;
export const BLOB_GAS = 2n ** 17n;
/** EIP-7594. */
const MAX_BLOBS = 6;

/** Osaka caps all of a transaction's gas. Amsterdam caps only the part that is not for state. */
export const capsAllGas = (fork: Fork): boolean => fork === 'osaka';

export const invalid = (reason: string): InputError => new InputError('invalid_call', reason);

export function assertWithinCap(gas: bigint): void {
  if (gas > MAX_TRANSACTION_GAS)
    throw invalid(`transaction gas limit too high (cap: ${MAX_TRANSACTION_GAS}, tx: ${gas})`);
}

export function assertNonceLeft(from: string, nonce: bigint): void {
  if (nonce === MAX_NONCE) throw invalid(`nonce has max value: address ${from}, nonce: ${nonce}`);
}

function assertSender(session: Session, sender: number, { from, nonce: given, gas }: Call, checks: Checks): void {
  if (checks.nonce) {
    const nonce = session.nonceOf(sender);
    if (given !== undefined && given !== nonce)
      throw invalid(`nonce too ${given > nonce ? 'high' : 'low'}: address ${from}, tx: ${given} state: ${nonce}`);
    assertNonceLeft(from, nonce);
  }
  if (checks.gasCap && capsAllGas(session.rules.fork)) assertWithinCap(gas);
  const code = checks.wallet ? session.codeOf(sender) : '0x';
  if (code !== '0x' && !(delegateIn(code) && reaches(session.rules.fork, 'prague')))
    throw invalid(`sender not an eoa: address ${from}, len(code): ${byteLength(code)}`);
}

function assertBlobs(session: Session, { to, blobHashes = [], blobFeeCap = 0n }: Call, checks: Checks): void {
  const { fork } = session.rules;
  if (!reaches(fork, 'cancun')) throw invalid('transaction type not supported: blob tx');
  if (!to) throw invalid('blob transaction of type create');
  if (blobHashes.length === 0) throw invalid('blob transaction missing blob hashes');
  if (reaches(fork, 'osaka') && blobHashes.length > MAX_BLOBS) throw invalid('blob transaction has too many blobs');
  const wrong = blobHashes.findIndex((hash) => !hash.startsWith('0x01'));
  if (wrong >= 0) throw invalid(`blob ${wrong} has invalid hash version`);
  if ((blobFeeCap > 0n || checks.baseFee) && blobFeeCap < session.blobPrice())
    throw invalid(`max fee per blob gas less than block blob gas fee: ${blobFeeCap} and ${session.blobPrice()}`);
}

export function assertValid(session: Session, sender: number, call: Call, checks: Checks): void {
  const { fork, header, chainId } = session.rules;
  const { feeCap, tip, to, authorizations } = call;
  if (call.chainId !== undefined && call.chainId !== BigInt(chainId))
    throw invalid(`The call is for chain ${call.chainId}, but this is chain ${chainId}.`);
  assertSender(session, sender, call, checks);
  if (feeCap < tip) throw invalid(`max priority fee per gas higher than max fee per gas: ${tip} and ${feeCap}`);
  if ((feeCap > 0n || checks.baseFee) && feeCap < BigInt(header.baseFeePerGas ?? 0))
    throw invalid(`max fee per gas less than block base fee: ${feeCap} and ${BigInt(header.baseFeePerGas ?? 0)}`);
  if (call.accessList?.length && !reaches(fork, 'berlin'))
    throw invalid('transaction type not supported: access list tx');
  if (call.blobHashes) assertBlobs(session, call, checks);
  if (authorizations && !reaches(fork, 'prague')) throw invalid('transaction type not supported: setcode tx');
  if (authorizations && !to) throw invalid('EIP-7702 transaction cannot be used to create contract');
  if (authorizations?.length === 0) throw invalid('EIP-7702 transaction with empty auth list');
  const [size, { maxInitCode }] = [byteLength(call.data), SCHEDULES[fork]];
  if (!to && size > maxInitCode) throw invalid(`max initcode size exceeded: code size ${size} limit ${maxInitCode}`);
}

interface Intrinsic {
  /** What the transaction costs before it runs. */
  intrinsic: bigint;
  /** The least that it costs in all, and what that would be from Prague on. */
  floor: bigint;
  laterFloor: bigint;
}

/** `filled` counts the bytes of the data that are not zero. */
export function intrinsicGas(prices: Schedule, call: Call, length: number, filled: number, checks: Checks): Intrinsic {
  const { from, to, value, gas, accessList = [], authorizations = [] } = call;
  const zeros = length - filled;
  const recipient = to === from ? 0 : prices.txRecipient + (value > 0n ? prices.txValue : 0);
  let slots = 0;
  for (const { storageKeys } of accessList) slots += storageKeys.length;
  const listedBytes = prices.listedByte * (20 * accessList.length + 32 * slots);
  const base = prices.transaction + (to ? recipient : prices.txCreate) + listedBytes;
  const data = 4 * zeros + prices.txFilledByte * filled + (to ? 0 : prices.initCodeWord * Math.ceil(length / 32));
  const lists = prices.txListedAccount * accessList.length + prices.txListedSlot * slots;
  const intrinsic = BigInt(base + data + lists + prices.txAuthorization * authorizations.length);

  const floorUnder = ({ floorZeroByte, floorFilledByte, chargesRecipient, transaction }: Schedule): bigint =>
    BigInt((chargesRecipient ? base : transaction) + floorZeroByte * zeros + floorFilledByte * filled);
  const floor = prices.floorZeroByte ? floorUnder(prices) : 0n;
  if (gas < intrinsic) throw invalid(`intrinsic gas too low: have ${gas}, want ${intrinsic}`);
  if (gas < floor) throw invalid(`insufficient gas for floor data gas cost: have ${gas}, want ${floor}`);
  if (checks.gasCap && prices.stateAccount && (intrinsic > MAX_TRANSACTION_GAS || floor > MAX_TRANSACTION_GAS))
    throw invalid(`insufficient gas for floor data gas cost: intrinsic cost ${intrinsic}, floor: ${floor}`);
  return { intrinsic, floor, laterFloor: prices.floorZeroByte ? 0n : floorUnder(SCHEDULES.prague) };
}
