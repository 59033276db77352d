import { inPieces } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';

/** An address takes 45 bytes of a request, and the Portal refuses a body above 256 KiB. */
const ACCOUNTS_PER_QUERY = 5500;

const FIELDS = {
  block: { number: true, hash: true, parentHash: true, stateRoot: true, timestamp: true },
  stateDiff: { transactionIndex: true, address: true, key: true, kind: true, next: true },
};

/** Blocks from `start` up to the exclusive `stop`, which may be infinite. */
export interface Range {
  start: number;
  stop: number;
}

/** Lists that each fit one query. There is always one, since the headers are needed in any case. */
export function splitAccounts(accounts: readonly Address[]): Address[][] {
  return accounts.length === 0 ? [[]] : inPieces(accounts, ACCOUNTS_PER_QUERY);
}

export function* splitRange({ start, stop }: Range, size: number): Iterable<Range> {
  for (let at = start; at < stop; at += size) yield { start: at, stop: Math.min(at + size, stop) };
}

export function stateDiffQuery(accounts: readonly Address[], { start, stop }: Range, requestsHash: boolean): object {
  return {
    type: 'evm',
    fromBlock: start,
    toBlock: Number.isFinite(stop) ? stop - 1 : undefined,
    includeAllBlocks: true,
    fields: requestsHash ? { ...FIELDS, block: { ...FIELDS.block, requestsHash } } : FIELDS,
    stateDiffs: [{ address: accounts, kind: ['+', '*', '-'] }],
  };
}
