// The rules and the header of a block that a caller has changed or made up.
import * as z from 'zod';
import { InputError, RefusedError } from '../../chain/errors.js';
import type { HeaderFields } from '../../chain/header.js';
import { toQuantity, ZERO_HASH } from '../../chain/hex.js';
import { type BlockRules, type RuleSources, rulesOf } from '../../chain/rules/fork-rules.js';
import {
  anyCaseAddressSchema as address,
  hashSchema,
  listOf,
  quantitySchema,
  wordSchema,
} from '../../chain/schemas.js';
import { optional, uint64 } from '../call-params.js';
import { assertKnown } from '../run.js';

const FIELDS = {
  number: optional(uint64),
  time: optional(uint64),
  gasLimit: optional(uint64),
  feeRecipient: optional(address),
  prevRandao: optional(wordSchema),
  difficulty: optional(quantitySchema),
  baseFeePerGas: optional(quantitySchema),
  blobBaseFee: optional(quantitySchema),
};

const withdrawalSchema = z.object({ index: uint64, validatorIndex: uint64, address, amount: uint64 });
export type Withdrawal = z.output<typeof withdrawalSchema>;

export const blockOverridesSchema = z.strictObject(FIELDS);
export const simulatedBlockSchema = z.strictObject({
  ...FIELDS,
  beaconRoot: optional(hashSchema),
  withdrawals: optional(listOf(withdrawalSchema)),
});
export type BlockOverrides = Partial<z.output<typeof blockOverridesSchema>>;

/** A difficulty has no effect after the merge, and a base fee none before London. */
export function overrideHeader(header: HeaderFields, overrides: BlockOverrides): HeaderFields {
  const { number, time, gasLimit, feeRecipient, prevRandao, difficulty, baseFeePerGas } = overrides;
  const isMerged = header.difficulty === '0x0';
  if (prevRandao && !isMerged)
    throw new InputError('bad_input', 'This block has a difficulty in place of prevRandao. Override `difficulty`.');
  return {
    ...header,
    ...(number !== undefined && { number: toQuantity(number) }),
    ...(time !== undefined && { timestamp: toQuantity(time) }),
    ...(gasLimit !== undefined && { gasLimit: toQuantity(gasLimit) }),
    ...(feeRecipient && { miner: feeRecipient }),
    ...(prevRandao && { mixHash: prevRandao }),
    ...(difficulty !== undefined && !isMerged && { difficulty: toQuantity(difficulty) }),
    // Opcode 0x44 gives mixHash where the difficulty is zero.
    ...(difficulty === 0n && !isMerged && { mixHash: ZERO_HASH }),
    ...(baseFeePerGas !== undefined && header.baseFeePerGas && { baseFeePerGas: toQuantity(baseFeePerGas) }),
  };
}

/** The rules that the view's chain has at the header's number and time. */
export function rulesAt(view: RuleSources, own: BlockRules, header: HeaderFields): BlockRules {
  assertKnown(own);
  if (own.quirks.parentChainBlocks && (header.number !== own.header.number || header.mixHash !== own.header.mixHash)) {
    throw new RefusedError(
      'unsupported_fork',
      "On this chain NUMBER is the parent chain's block, which is not known for any other block. Simulate it on a node.",
    );
  }
  const { chainId, cancunTime, fork, nodeForks } = view;
  const moved = { ...view.header, number: Number(header.number), timestamp: Number(header.timestamp) };
  const rules = rulesOf({ chainId, cancunTime, fork, nodeForks, header: moved });
  if (!rules.exact) {
    throw new RefusedError(
      'unsupported_fork',
      `A block ${moved.number} at Unix time ${moved.timestamp} would be before Byzantium, or across the start of ` +
        `Amsterdam from the checkpoint. Choose a nearer one, or give --fork ${own.name} to keep the checkpoint's rules.`,
    );
  }
  assertKnown(rules);
  return { ...rules, header, alternatives: rules.alternatives.map((other) => ({ ...other, header })) };
}
