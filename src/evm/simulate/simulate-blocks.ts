// eth_simulateV1: blocks of calls, each on the state that the one before has left.
import { hasCode } from '../../chain/errors.js';
import type { HeaderFields } from '../../chain/header.js';
import { type Address, type Hex, NO_UNCLES, toQuantity } from '../../chain/hex.js';
import type { Rules } from '../../chain/rules/fork-rules.js';
import { lesser } from '../bigints.js';
import { GAS_CAP } from '../call-params.js';
import { Status } from '../engine/codes.js';
import { SCHEDULES } from '../engine/schedule.js';
import { RevertError } from '../errors.js';
import { describeFailure } from '../failure.js';
import type { Session } from '../session.js';
import { hasSucceeded, logsOf, type Receipt, transact } from '../transaction.js';
import { assertNonceLeft, BLOB_GAS } from '../validity.js';
import { BlockBody } from './block-body.js';
import { nextBaseFee, nextExcessBlobGas } from './block-fees.js';
import { BlockGas } from './block-gas.js';
import type { Plan, PlannedBlock, PlannedCall } from './block-plan.js';
import { ReplyBudget } from './reply.js';
import { SystemContracts } from './system-contracts.js';
import { TransferLogs } from './transfer-logs.js';

const GWEI = 10n ** 9n;
/** A tick ends a run that lacks state, so ticks are rare enough for one run to find what many calls lack. */
const STEPS_PER_TICK = 32;
/** What a log's place in its block takes as JSON. */
const LOG_PLACE_BYTES = 100;

/** One block while its calls run. */
interface OpenBlock {
  gas: BlockGas;
  body: BlockBody;
  logCount: number;
}

function failureOf(session: Session, { status, output }: Receipt, wasLowered: boolean): object {
  if (status === Status.Revert) return { message: new RevertError(output).message, code: 3, data: output };
  const note = wasLowered ? " (gas limit was capped by the RPC server's global gas cap)" : '';
  return { message: describeFailure(session, status) + note, code: -32015 };
}

class Simulation {
  readonly #system: SystemContracts;
  readonly #budget = new ReplyBudget('Simulate fewer calls at once.');
  /** Which of the forks that the blocks may have this run follows. */
  readonly #choice: number;
  readonly #givenNonces = new Set<string>();
  #parent: HeaderFields;
  #isExcessKnown = true;
  /** All the calls share the gas that one may have. */
  #gasLeft = GAS_CAP;
  #steps = 0;

  constructor(
    private readonly session: Session,
    private readonly plan: Plan,
  ) {
    this.#system = new SystemContracts(session, plan.base);
    this.#choice = plan.rules.alternatives.findIndex(({ name }) => name === session.rules.name);
    this.#parent = plan.base;
  }

  runBlock(block: PlannedBlock): object {
    const { session, plan } = this;
    const rules = this.#begin(block);
    const { header } = rules;
    const body = new BlockBody(rules, plan.returnFullTransactions);
    const open = { gas: new BlockGas(rules, plan.validation), body, logCount: 0 };
    const calls = block.calls.map((call, index) => this.#runCall(call, index, open));
    for (const { address, amount } of header.withdrawalsRoot ? block.withdrawals : []) {
      this.#step();
      session.engine.runtime.addBalance(session.account(address), session.engine.wire.word(amount * GWEI));
    }
    this.#system.endBlock();

    const blobs = block.calls.reduce((sum, { blobHashes = [] }) => sum + blobHashes.length, 0);
    const used = {
      gasUsed: toQuantity(open.gas.used),
      ...(header.blobGasUsed && { blobGasUsed: toQuantity(BLOB_GAS * BigInt(blobs)) }),
    };
    const { number, timestamp, miner, difficulty, mixHash, gasLimit, baseFeePerGas } = header;
    const { parentBeaconBlockRoot, slotNumber, excessBlobGas } = header;
    const shown = {
      ...(this.#parent === plan.base && { parentHash: plan.base.hash }),
      ...{ number, timestamp, miner, difficulty, mixHash, gasLimit, ...used },
      ...(baseFeePerGas && { baseFeePerGas }),
      ...(excessBlobGas && this.#isExcessKnown && { excessBlobGas }),
      ...(parentBeaconBlockRoot && { parentBeaconBlockRoot }),
      ...(slotNumber && { slotNumber }),
      ...{ extraData: '0x', nonce: '0x0000000000000000', sha3Uncles: NO_UNCLES, uncles: [] },
    };
    this.#parent = { ...header, ...used };
    return { ...shown, ...body.fields(block.withdrawals), calls };
  }

  #begin(block: PlannedBlock): Rules {
    const { session } = this;
    const { alternatives, ...first } = block.rules;
    const rules = { ...(alternatives[Math.min(this.#choice, alternatives.length - 1)] ?? first) };
    const baseFee = block.baseFee ?? (this.plan.validation ? nextBaseFee(rules, this.#parent) : 0n);
    const excess = this.#isExcessKnown ? nextExcessBlobGas(rules, this.#parent) : undefined;
    this.#isExcessKnown = excess !== undefined;
    // With an excess and no fraction, whatever needs the blob fee is refused.
    if (!this.#isExcessKnown) rules.blobFraction = undefined;
    rules.header = {
      ...rules.header,
      ...(rules.header.baseFeePerGas && { baseFeePerGas: toQuantity(baseFee) }),
      ...(rules.header.excessBlobGas && { excessBlobGas: toQuantity(excess ?? 1n) }),
    };
    this.#step();
    session.setBlock(rules);
    session.blobFee = block.blobFee;
    session.restorePrecompiles();
    session.override(block.overrides);
    for (const [address, { nonce }] of Object.entries(block.overrides))
      if (nonce !== undefined) this.#givenNonces.add(address);
    this.#system.beginBlock(block.overrides);
    return rules;
  }

  /** Without validation only the transaction's hash depends on it, so an untracked sender can do without. */
  #nonceOf(from: Address): bigint | undefined {
    const { session } = this;
    const sender = session.account(from);
    if (!this.#givenNonces.has(from) && !session.engine.runtime.fetch(sender, !this.plan.validation)) return undefined;
    const nonce = session.nonceOf(sender);
    assertNonceLeft(from, nonce);
    return nonce;
  }

  #runCall(planned: PlannedCall, index: number, block: OpenBlock): object {
    const { session } = this;
    const { validation, traceTransfers } = this.plan;
    const { header, fork } = session.rules;
    this.#step();
    const granted = block.gas.grant(planned.gas);
    const nonce = this.#nonceOf(planned.from);
    const call = { ...planned, gas: lesser(granted, this.#gasLeft), nonce: planned.nonce ?? nonce };
    const transfers = traceTransfers && !SCHEDULES[fork].logsTransfers ? new TransferLogs(session) : undefined;
    session.tracer = transfers;
    const checks = { nonce: validation, baseFee: validation, gasCap: validation, showsFees: true };
    const receipt = transact(session, call, checks);
    this.#system.assertUnread();
    this.#gasLeft -= receipt.gasUsed;
    block.gas.charge(receipt);

    const succeeded = hasSucceeded(receipt);
    const ownLogs = logsOf(session);
    const logs = transfers?.logs ?? ownLogs;
    // A revert's reason is repeated as text, where JSON spells a control character with six.
    this.#budget.take((succeeded ? 1 : 4) * receipt.output.length);
    for (const log of logs) this.#budget.takeLog(log, LOG_PLACE_BYTES);
    const transactionHash = block.body.add(call, { succeeded, paid: block.gas.paid, logs: ownLogs });
    const place = {
      blockNumber: header.number,
      blockTimestamp: header.timestamp,
      ...(transactionHash && { transactionHash }),
      transactionIndex: toQuantity(index),
    };
    const returnData: Hex = succeeded ? receipt.output : '0x';
    return {
      returnData,
      logs: logs.map((log) => ({ ...log, ...place, logIndex: toQuantity(block.logCount++), removed: false })),
      gasUsed: toQuantity(receipt.gasUsed),
      maxUsedGas: toQuantity(receipt.peakGas),
      status: toQuantity(Number(succeeded)),
      ...(!succeeded && { error: failureOf(session, receipt, call.gas < granted) }),
    };
  }

  #step(): void {
    if (++this.#steps % STEPS_PER_TICK === 0) this.session.tick();
  }
}

/** Gives the blocks, or why a node would not take one of the calls. */
export function simulateBlocks(session: Session, plan: Plan): object[] | string {
  const simulation = new Simulation(session, plan);
  try {
    return plan.blocks.map((block) => simulation.runBlock(block));
  } catch (error) {
    if (hasCode(error, ['invalid_call'])) return error.message;
    throw error;
  }
}
