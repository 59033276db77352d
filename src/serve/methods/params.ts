import * as z from 'zod';
import { MAX_ACCOUNTS } from '../../chain/accounts.js';
import type { Hash } from '../../chain/hex.js';
import {
  anyCaseAddressSchema as address,
  countSchema,
  hashSchema,
  listOf,
  quantitySchema,
  shortHexSchema,
} from '../../chain/schemas.js';

const MAX_PROOF_SLOTS = 1024;
const MAX_RANGE_SLOTS = 10_000;
const MAX_PERCENTILES = 100;
const MAX_TOPIC_CHOICES = 1000;

export type BlockChoice = 'latest' | 'finalized' | { block: number | Hash; canonical?: boolean };

const TAGS = new Map<string, BlockChoice>([
  ['latest', 'latest'],
  ['pending', 'latest'],
  ['safe', 'finalized'],
  ['finalized', 'finalized'],
  ['earliest', { block: 0 }],
]);

const EXPECTED_BLOCK = 'expected a hex block number, a block hash or a tag';

const blockText = z.string().transform((text, context): BlockChoice => {
  const tag = TAGS.get(text);
  if (tag) return tag;
  if (/^0x[0-9a-f]{64}$/i.test(text)) return { block: text.toLowerCase() as Hash };
  if (/^0x[0-9a-f]{1,16}$/i.test(text)) return { block: Number(text) };
  context.addIssue(EXPECTED_BLOCK);
  return z.NEVER;
});

/** A tag, number or hash, bare or in the object of EIP-1898. */
const block: z.ZodType<BlockChoice> = z.union(
  [
    blockText,
    z.strictObject({ blockNumber: blockText }).transform(({ blockNumber }) => blockNumber),
    z
      .strictObject({ blockHash: hashSchema, requireCanonical: z.boolean().optional() })
      .transform(({ blockHash, requireCanonical }) => ({ block: blockHash, canonical: requireCanonical })),
  ],
  EXPECTED_BLOCK,
);

const optionalBlock = block.nullish();

const oneOrMore = <Item>(item: z.ZodType<Item>, most: number) =>
  z.preprocess((given) => (Array.isArray(given) ? given : [given]), listOf(item, most));

/** As in geth, a null among a position's choices takes any topic. */
const topicChoices = oneOrMore(hashSchema.nullable(), MAX_TOPIC_CHOICES).transform((choices) =>
  choices.includes(null) ? [] : (choices as Hash[]),
);

export const logParams = z
  .object({
    address: oneOrMore(address, MAX_ACCOUNTS).nullish(),
    topics: z.array(topicChoices).max(4).nullish(),
    fromBlock: blockText.nullish(),
    toBlock: blockText.nullish(),
    blockHash: hashSchema.nullish(),
  })
  .refine(
    ({ blockHash, fromBlock, toBlock }) => !blockHash || !(fromBlock ?? toBlock),
    'blockHash cannot go with fromBlock or toBlock',
  );

export type LogParams = z.output<typeof logParams>;

export const PARAMS = {
  none: z.tuple([]),
  account: z.tuple([address, optionalBlock]),
  slot: z.tuple([address, shortHexSchema, optionalBlock]),
  proof: z.tuple([address, z.array(shortHexSchema).max(MAX_PROOF_SLOTS), optionalBlock]),
  blockByNumber: z.tuple([blockText, z.boolean().optional()]),
  blockByHash: z.tuple([hashSchema, z.boolean().optional()]),
  feeHistory: z.tuple([
    z.union([countSchema, quantitySchema.transform(Number)], 'expected a number of blocks'),
    blockText,
    z.array(z.number().min(0).max(100)).max(MAX_PERCENTILES).nullish(),
  ]),
  transaction: z.tuple([hashSchema]),
  logs: z.tuple([logParams]),
  subscription: z.tuple([z.string()], z.unknown()),
  call: z.tuple([z.unknown(), optionalBlock, z.unknown().optional(), z.unknown().optional()]),
  /** A request, its block, and one more parameter. */
  inBlock: z.tuple([z.unknown(), optionalBlock, z.unknown().optional()]),
  simulation: z.tuple([z.unknown(), optionalBlock]),
  range: z.tuple([block, countSchema, address, shortHexSchema, z.int().min(0).max(MAX_RANGE_SLOTS)]),
};
