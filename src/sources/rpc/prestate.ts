import * as z from 'zod';
import { getOrAdd } from '../../chain/collections.js';
import { UnreachableError } from '../../chain/errors.js';
import type { Address, Hash } from '../../chain/hex.js';
import { bytesSchema, hashSchema, quantitySchema, whenHot, wordSchema } from '../../chain/schemas.js';
import { nodeText, numberOrQuantitySchema, parseReply } from '../../net/rpc/rpc.js';

export const PRESTATE_DIFF = { tracer: 'prestateTracer', tracerConfig: { diffMode: true }, timeout: '60s' } as const;

const sideSchema = z.object({
  balance: quantitySchema.optional(),
  nonce: numberOrQuantitySchema.transform(BigInt).optional(),
  code: bytesSchema.optional(),
  storage: z
    .record(z.string(), z.unknown())
    .nullish()
    .transform((slots): unknown[] => Object.entries(slots ?? {}))
    .pipe(z.array(z.tuple([wordSchema, wordSchema]))),
});

const hotSideSchema = whenHot(sideSchema);

/** What one transaction did to one account, as prestateTracer tells it. At least one side is there. */
export interface AccountDiff {
  pre?: z.output<typeof sideSchema>;
  post?: z.output<typeof sideSchema>;
}

/** For each chosen account that a block changed, its diffs in transaction order. */
export type BlockDiffs = Map<Address, AccountDiff[]>;

/** Nearly all of a block's accounts are passed over, so their lists are not copied. */
const sidesSchema = z.custom<Record<string, unknown>>(z.util.isPlainObject, 'expected an object');
const traceSchema = whenHot(
  z.array(z.object({ txHash: hashSchema.nullish(), result: z.unknown().optional(), error: z.unknown().optional() })),
);
const resultSchema = whenHot(z.object({ pre: sidesSchema, post: sidesSchema }));

/** Checks a block's trace against its transaction list, if that is given, and keeps the diffs of the chosen accounts. */
export function parseBlockTrace(
  reply: unknown,
  block: { number: number; transactions?: readonly Hash[] },
  accounts: ReadonlySet<string>,
): BlockDiffs {
  const what = `prestateTracer diff of block ${block.number}`;
  const incomplete = (how: string) =>
    new UnreachableError(
      'incomplete_trace',
      `The node's trace of block ${block.number} ${how}. Run the command again, or use a node that holds that block's state.`,
    );
  const items = parseReply(traceSchema(), reply, what);
  if (block.transactions && items.length !== block.transactions.length) {
    throw incomplete(`covers ${items.length} transactions, but the block has ${block.transactions.length}`);
  }

  const diffs: BlockDiffs = new Map();
  for (const [index, { txHash, result, error }] of items.entries()) {
    const expected = block.transactions?.[index];
    if (error) throw incomplete(`failed at transaction ${expected ?? index} (${nodeText(JSON.stringify(error))})`);
    // Older clients leave the hash out.
    if (txHash && expected && txHash !== expected)
      throw incomplete(`has transaction ${txHash} where the block has ${expected}`);

    const sides = parseReply(resultSchema(), result, what);
    const touched = new Map<Address, AccountDiff>();
    for (const side of ['pre', 'post'] as const) {
      for (const key in sides[side]) {
        const address = key.toLowerCase() as Address;
        if (!accounts.has(address)) continue;
        touched.set(address, { ...touched.get(address), [side]: parseReply(hotSideSchema(), sides[side][key], what) });
      }
    }
    for (const [address, diff] of touched) getOrAdd(diffs, address, () => []).push(diff);
  }
  return diffs;
}
