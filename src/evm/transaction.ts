// One transaction on a session, as geth applies it: the checks, the fees and the gas around its frames.

import { type Address, addressAt, type Hash, type Hex, hashAt, toHex } from '../chain/hex.js';
import { SYSTEM_ADDRESS } from '../chain/rules/fork-reads.js';
import { applyAuthorizations } from './authorizations.js';
import { greater, lesser } from './bigints.js';
import type { Call } from './call-params.js';
import { Context, Field, Status } from './engine/codes.js';
import { SCHEDULES } from './engine/schedule.js';
import type { Session } from './session.js';
import { assertValid, BLOB_GAS, type Checks, intrinsicGas, invalid, MAX_TRANSACTION_GAS } from './validity.js';

export interface Log {
  address: Address;
  topics: Hash[];
  data: Hex;
}

export interface Receipt {
  /** A `Status`. */
  status: number;
  output: Hex;
  /** After the refund, and before it. */
  gasUsed: bigint;
  peakGas: bigint;
  refund: bigint;
  /** EIP-8037: what the transaction takes of a block's gas for new state, and of its gas for all else. */
  stateGas: bigint;
  executionGas: bigint;
  /** The recipient, or the new contract. */
  target: number;
}

export interface TransactionOptions extends Checks {
  /** Code sees the block's fees even if the call pays none. */
  showsFees?: boolean;
  /** Called at the end, while the accounts that have destroyed themselves still have their slots. */
  beforeRemoval?(): void;
}

/** Reading a log out takes much longer than the gas for writing it allows for. */
const LOGS_PER_TICK = 256;

/** Gives what the sender has paid for blobs. */
function buyGas(session: Session, sender: number, call: Call, price: bigint): bigint {
  const blobGas = BLOB_GAS * BigInt(call.blobHashes?.length ?? 0);
  const want = call.gas * call.feeCap + blobGas * (call.blobFeeCap ?? 0n) + call.value;
  if (want === 0n) return 0n;
  const balance = session.balanceOf(sender);
  if (balance < want) {
    throw invalid(`insufficient funds for gas * price + value: address ${call.from} have ${balance} want ${want}`);
  }
  const blobFee = blobGas && call.blobFeeCap ? blobGas * session.blobPrice() : 0n;
  session.engine.runtime.takeBalance(sender, session.engine.wire.word(call.gas * price + blobFee));
  return blobFee;
}

/** An account without code never uses a nonce twice, so nothing can be where its next contract goes but a balance. */
function newContractOf(session: Session, sender: number, from: Address): number {
  const { runtime } = session.engine;
  const created = runtime.nextContractOf(sender);
  const isWallet = session.codeOf(sender) === '0x' && !session.hasOwnPast(from);
  if (isWallet && !runtime.fetch(created, true)) runtime.assumeZero(created, Field.All & ~Field.Balance);
  return created;
}

/** Throws `invalid_call` for what a node would refuse to run. Anything else has a receipt. */
export function transact(session: Session, call: Call, options: TransactionOptions): Receipt {
  const { engine, rules } = session;
  const { runtime, wire } = engine;
  const schedule = SCHEDULES[rules.fork];
  runtime.beginTransaction(session.tracer !== undefined);
  const sender = session.account(call.from);
  assertValid(session, sender, call, options);

  const showsFees = options.baseFee || options.showsFees;
  // geth lowers the base fee to zero for a call that pays nothing.
  const isFree = call.feeCap === 0n && !showsFees;
  const baseFee = isFree ? 0n : BigInt(rules.header.baseFeePerGas ?? 0);
  const price = lesser(call.tip + baseFee, call.feeCap);
  const blobFee = buyGas(session, sender, call, price);
  const length = wire.send(call.data);
  const { intrinsic, floor, laterFloor } = intrinsicGas(schedule, call, length, runtime.setInput(length), options);

  engine.setContext(Context.GasPrice, price);
  engine.setContext(Context.BaseFee, baseFee);
  engine.setContext(Context.Value, call.value);
  engine.setContext(Context.TransferLogger, schedule.logsTransfers ? SYSTEM_ADDRESS : 0n);
  session.blobHashes = call.blobHashes ?? [];
  session.areBlobsFree = !showsFees && call.blobHashes !== undefined && !call.blobFeeCap;
  for (const { address, storageKeys } of call.accessList ?? []) {
    const account = session.account(address);
    runtime.warm(account);
    for (const slot of storageKeys) runtime.warmKey(account, wire.word(slot));
  }
  // EIP-8037: gas above the cap can pay only for state.
  const hasReservoir = schedule.stateAccount > 0 && options.gasCap && call.gas > MAX_TRANSACTION_GAS;
  const reservoir = hasReservoir ? call.gas - MAX_TRANSACTION_GAS : 0n;
  runtime.openFrame(sender, call.gas - intrinsic - reservoir, reservoir, !call.to);
  const target = call.to ? session.account(call.to) : newContractOf(session, sender, call.from);
  const isPaidFor = !call.authorizations || applyAuthorizations(session, call);
  const status = !isPaidFor ? runtime.abandon() : call.to ? runtime.sendCall(target) : runtime.sendCreation(target);

  const reservoirLeft = runtime.reservoirLeft();
  const spent = call.gas - runtime.gasLeft() - reservoirLeft;
  const refund = lesser(runtime.refund(), spent / BigInt(schedule.refundQuotient));
  const refunded = spent - refund;
  const gasUsed = greater(refunded, floor);
  session.isBelowLaterFloor ||= refunded < laterFloor;
  const output = wire.shownHex(runtime.showOutput());
  if (price > 0n) {
    runtime.addBalance(sender, wire.word((call.gas - gasUsed) * price));
    const { feesToSystem } = rules.quirks;
    const payee = session.account(feesToSystem ? SYSTEM_ADDRESS : (rules.header.miner as Address));
    runtime.addBalance(payee, wire.word(gasUsed * (price - baseFee) + (feesToSystem ? blobFee : 0n)));
  }
  options.beforeRemoval?.();
  runtime.removeDestroyed(schedule.burns === 1);
  const stateGas = reservoir - reservoirLeft + runtime.spilledGas();
  const executionGas = greater(spent - stateGas, floor);
  return { status, output, gasUsed, peakGas: greater(spent, floor), refund, stateGas, executionGas, target };
}

/** The logs of the running transaction so far, or of the last one. `after` is an earlier `runtime.lastLog()`. */
export function logsOf(session: Session, after = 0): Log[] {
  const { runtime, wire } = session.engine;
  const logs: Log[] = [];
  for (let log = runtime.lastLog(); log !== after; log = runtime.logBefore(log)) {
    if ((logs.length + 1) % LOGS_PER_TICK === 0) session.tick();
    const bytes = wire.shown(runtime.showLog(log));
    const topics = Array.from({ length: runtime.topicsOf(log) }, (_, at) => hashAt(bytes, 32 * (at + 1)));
    logs.push({ address: addressAt(bytes, 12), topics, data: toHex(bytes, 32 * (topics.length + 1)) });
  }
  return logs.reverse();
}

export const hasSucceeded = ({ status }: Pick<Receipt, 'status'>): boolean => status === Status.Success;
