import * as z from 'zod';
import { type BlockState, type Changes, KIND, packBlockState } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { getOrAdd } from '../../chain/collections.js';
import { VerificationError } from '../../chain/errors.js';
import { type Address, type Hex, padWord } from '../../chain/hex.js';
import { HISTORY_CONTRACT, hasKnownHistory, historyWrites } from '../../chain/rules/system-accounts.js';
import { countSchema, hashSchema } from '../../chain/schemas.js';
import { type AccountChanges, listChanges, noChanges } from '../rpc/net-changes.js';
import { parsePortalReply } from './client.js';
import { portalFork } from './join.js';
import { type Range, stateDiffQuery } from './query.js';
import { type ReplyContext, readReplies } from './replies.js';

/** The Portal converts traces, so it has their gaps, and most deletions leave no row at all. */
const COMPLETE = KIND.storage;

const hexSchema = z.string().regex(/^0x[0-9a-fA-F]*$/, 'expected 0x and hex digits');

function fits(key: string, value: string): boolean {
  if (key === 'code') return value.length % 2 === 0;
  return value.length <= (key === 'nonce' ? 18 : 66);
}

const rowSchema = z
  .object({
    transactionIndex: countSchema,
    address: hexSchema.length(42),
    key: z.string().regex(/^(balance|nonce|code|0x[0-9a-fA-F]{1,64})$/, 'expected a slot, balance, nonce or code'),
    kind: z.enum(['+', '*', '-', '=']),
    next: hexSchema.nullish(),
  })
  .refine(
    ({ key, kind, next }) => kind === '-' || kind === '=' || (next != null && fits(key, next)),
    'expected a next value that fits the key',
  );
type Row = z.output<typeof rowSchema>;

const lineSchema = z.object({
  header: z.object({
    number: countSchema,
    hash: hashSchema,
    parentHash: hashSchema,
    stateRoot: hashSchema,
    timestamp: countSchema,
    requestsHash: z.string().nullish(),
  }),
  stateDiffs: z.array(rowSchema).nullish(),
});

/** Every block of a range, once and in order, for accounts that fit one query. */
export function readRange(
  { chain, ...context }: ReplyContext & { chain: Chain },
  accounts: readonly Address[],
  range: Range,
): AsyncIterable<BlockState[]> {
  const chosen = new Set(accounts);
  const needsRequestsHash = chosen.has(HISTORY_CONTRACT) && !hasKnownHistory(chain);
  const query = (start: number) => stateDiffQuery(accounts, { ...range, start }, needsRequestsHash);
  let last: BlockState | undefined;
  return readReplies(context, range, query, (line, next) => {
    const block = parseLine(line, chain, chosen);
    if (block.number === last?.number && block.hash !== last.hash) throw portalFork(last, block);
    if (block.number > next) {
      throw new VerificationError(
        'gap',
        `The Portal sent block ${block.number} where block ${next} was due. Use another --source for that block.`,
      );
    }
    if (block.number === next) last = block;
    return block;
  });
}

export function parseLine(line: string, chain: Chain, accounts: ReadonlySet<string>): BlockState {
  const { header, stateDiffs } = parsePortalReply(lineSchema, line, 'block');
  const changes = netChanges(stateDiffs ?? [], accounts);
  if (accounts.has(HISTORY_CONTRACT)) changes.storage.push(...historyWrites(chain, header));
  return packBlockState(header, COMPLETE, changes);
}

function netChanges(rows: Row[], accounts: ReadonlySet<string>): Changes {
  const net = new Map<Address, AccountChanges>();
  for (const row of rows.sort((a, b) => a.transactionIndex - b.transactionIndex)) {
    const address = row.address.toLowerCase() as Address;
    if (row.kind === '=' || !accounts.has(address)) continue;
    const own = getOrAdd(net, address, noChanges);
    const { key, kind } = row;
    const value = kind === '-' ? undefined : (row.next as Hex);
    if (key.startsWith('0x')) own.slots.set(padWord(key), padWord(value ?? '0x'));
    else if (value === undefined) {
      // Only rows made from Parity-style traces remove the code, and they do so just when the account goes.
      if (key === 'code') net.set(address, noChanges(true));
    } else if (key === 'code') own.code = value;
    else own[key as 'balance' | 'nonce'] = BigInt(padWord(value));
  }
  return listChanges(net).changes;
}
