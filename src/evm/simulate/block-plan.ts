// The parameter of eth_simulateV1, as a list of blocks without gaps, each with its header and its rules.
import * as z from 'zod';
import { RefusedError } from '../../chain/errors.js';
import type { HeaderFields } from '../../chain/header.js';
import { toQuantity, ZERO_HASH } from '../../chain/hex.js';
import type { BlockRules, RuleSources } from '../../chain/rules/fork-rules.js';
import { descriptionOf } from '../../chain/rules/schedule.js';
import { listOf, parseInput } from '../../chain/schemas.js';
import {
  type Call,
  callSchema,
  flag,
  type Overrides,
  optional,
  overridesSchema,
  withDefaults,
} from '../call-params.js';
import { NumberedError } from '../errors.js';
import { overrideHeader, rulesAt, simulatedBlockSchema, type Withdrawal } from './block-overrides.js';

const LIMITS = { blocks: 256, callsInBlock: 5000, calls: 10_000 };
const BLOCK_SECONDS = 12n;
const CODES = { number: -38020, time: -38021, limit: -38026, params: -32602 };

const blockSchema = z.object({
  blockOverrides: optional(simulatedBlockSchema),
  stateOverrides: optional(overridesSchema),
  calls: optional(listOf(callSchema)),
});
const requestSchema = z.object({
  blockStateCalls: optional(listOf(blockSchema)),
  traceTransfers: flag,
  validation: flag,
  returnFullTransactions: flag,
});
type AskedBlock = Partial<z.output<typeof blockSchema>>;

export interface PlannedCall extends Omit<Call, 'gas'> {
  /** As it was given. */
  gas: bigint | undefined;
  hasGasPrice: boolean;
}

export interface PlannedBlock {
  /** Its header still lacks the fees, which follow from the gas that the block before it uses. */
  rules: BlockRules;
  baseFee: bigint | undefined;
  blobFee: bigint | undefined;
  withdrawals: Withdrawal[];
  overrides: Overrides;
  calls: PlannedCall[];
}

export interface Plan {
  base: HeaderFields;
  blocks: PlannedBlock[];
  /** The rules of the block whose fork is least certain. The job runs once for each fork that it may have. */
  rules: BlockRules;
  traceTransfers: boolean;
  validation: boolean;
  returnFullTransactions: boolean;
}

const refuse = (code: number, message: string): NumberedError => new NumberedError(code, 'bad_input', message);

const tooManyBlocks = (): NumberedError =>
  refuse(CODES.limit, `too many blocks: a simulation reaches at most ${LIMITS.blocks} past the block that it is on`);

function assertWithinLimits(blocks: AskedBlock[]): void {
  if (blocks.length === 0) throw refuse(CODES.params, 'empty input: give at least one block in blockStateCalls');
  if (blocks.length > LIMITS.blocks) throw tooManyBlocks();
  let total = 0;
  for (const { calls: { length } = [] } of blocks) {
    total += length;
    if (length > LIMITS.callsInBlock)
      throw refuse(CODES.limit, `too many calls in block: ${length} > ${LIMITS.callsInBlock}`);
    if (total > LIMITS.calls) throw refuse(CODES.limit, `too many calls: ${total} > ${LIMITS.calls}`);
  }
}

/** Puts empty blocks where numbers are skipped. */
function withoutGaps(blocks: AskedBlock[], base: bigint): AskedBlock[] {
  const all: AskedBlock[] = [];
  for (const block of blocks) {
    const last = base + BigInt(all.length);
    const number = block.blockOverrides?.number ?? last + 1n;
    if (number <= last) throw refuse(CODES.number, `block numbers must be in order: ${number} <= ${last}`);
    if (number - base > LIMITS.blocks) throw tooManyBlocks();
    all.push(...Array<AskedBlock>(Number(number - last - 1n)).fill({}), block);
  }
  return all;
}

function headerAfter(parent: HeaderFields, { blockOverrides: given }: AskedBlock): HeaderFields {
  const [number, lastTime] = [BigInt(parent.number) + 1n, BigInt(parent.timestamp)];
  const time = given?.time ?? lastTime + BLOCK_SECONDS;
  if (time <= lastTime) throw refuse(CODES.time, `block timestamps must be in order: ${time} <= ${lastTime}`);
  if (given?.difficulty !== undefined && parent.difficulty === '0x0')
    throw refuse(CODES.params, `block ${number}: difficulty override is not allowed after the merge`);
  const blank = {
    ...parent,
    mixHash: ZERO_HASH,
    ...(parent.parentBeaconBlockRoot && { parentBeaconBlockRoot: given?.beaconRoot ?? ZERO_HASH }),
    ...(parent.slotNumber && { slotNumber: toQuantity(BigInt(parent.slotNumber) + 1n) }),
  };
  return overrideHeader(blank, { ...given, number, time });
}

/** Rollups set their base fee by rules of their own. */
function assertBaseFeesKnown(chainId: number, blocks: PlannedBlock[]): void {
  const chain = descriptionOf(chainId);
  if (!chain || chain.upgrades || blocks.every(({ baseFee }) => baseFee !== undefined)) return;
  throw new RefusedError(
    'unsupported_fork',
    `How ${chain.name} sets its base fee is not known here. Give each block a baseFeePerGas, or turn validation off.`,
  );
}

export function planBlocks(view: RuleSources, own: BlockRules, raw: unknown): Plan {
  const request = parseInput(requestSchema, raw, 'The simulation');
  const { blockStateCalls = [], traceTransfers = false, validation = false, returnFullTransactions = false } = request;
  assertWithinLimits(blockStateCalls);
  let { header } = own;
  const blocks = withoutGaps(blockStateCalls, BigInt(header.number)).map((block): PlannedBlock => {
    const { blockOverrides, stateOverrides = {}, calls = [] } = block;
    header = headerAfter(header, block);
    return {
      rules: rulesAt(view, own, header),
      baseFee: blockOverrides?.baseFeePerGas,
      blobFee: blockOverrides?.blobBaseFee,
      withdrawals: blockOverrides?.withdrawals ?? [],
      overrides: stateOverrides,
      calls: calls.map((call) => ({ ...withDefaults(call), gas: call.gas, hasGasPrice: call.gasPrice !== undefined })),
    };
  });
  if (validation) assertBaseFeesKnown(view.chainId, blocks);
  const rules = blocks
    .map((block) => block.rules)
    .reduce((most, next) => (next.alternatives.length > most.alternatives.length ? next : most));
  return { base: own.header, blocks, rules, traceTransfers, validation, returnFullTransactions };
}
