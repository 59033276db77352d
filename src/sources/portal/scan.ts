import * as z from 'zod';
import { countSchema } from '../../chain/schemas.js';
import { type PortalClient, parsePortalReply } from './client.js';
import type { Range } from './query.js';
import { readReplies } from './replies.js';

/** A search for one kind of item. */
interface Scan<T> {
  /** The key of the filter in a query, and of the matches in a block. */
  list: 'logs' | 'traces';
  filter: object;
  /** The query's `fields`, besides the block's. */
  fields: object;
  item: z.ZodType<T>;
}

/** Hands over each match in a range that ends at or below the Portal's head, once and in the order of blocks. */
export async function scanPortal<T>(
  portal: PortalClient,
  { list, filter, fields, item }: Scan<T>,
  range: Range,
  onBlock: (number: number, items: T[]) => void,
): Promise<void> {
  const items = z.array(item).nullish();
  const lineSchema = z.object({ header: z.object({ number: countSchema }), logs: items, traces: items });
  const query = (fromBlock: number) => ({
    type: 'evm',
    fromBlock,
    toBlock: range.stop - 1,
    fields: { block: { number: true }, ...fields },
    [list]: [filter],
  });
  const parse = (line: string) => {
    const block = parsePortalReply(lineSchema, line, 'block');
    return { number: block.header.number, matches: block[list] ?? [] };
  };
  for await (const blocks of readReplies({ portal }, range, query, parse)) {
    for (const { number, matches } of blocks) if (number < range.stop) onBlock(number, matches);
  }
}
