import * as z from 'zod';
import { codeOf, messageOf } from '../../chain/errors.js';
import { countSchema } from '../../chain/schemas.js';
import { Setback } from '../../net/gate/retry.js';
import { type PortalClient, parsePortalReply } from './client.js';
import { readLines } from './lines.js';
import type { Range } from './query.js';

/** A search for one kind of item. */
export interface Scan<T> {
  /** The key of the filter in a query, and of the matches in a block. */
  list: 'logs' | 'traces';
  filter: object;
  /** The query's `fields`, besides the block's. */
  fields: object;
  item: z.ZodType<T>;
}

/** A line may be cut short by accident, but not this many times in a row. */
const FLAWED_REPLIES = 5;

/** Hands over each match in a range that ends at or below the Portal's head, once and in the order of blocks. */
export async function scanPortal<T>(
  portal: PortalClient,
  { list, filter, fields, item }: Scan<T>,
  range: Range,
  onBlock: (number: number, items: T[]) => void,
): Promise<void> {
  const items = z.array(item).nullish();
  const lineSchema = z.object({ header: z.object({ number: countSchema }), logs: items, traces: items });
  const query = {
    type: 'evm',
    toBlock: range.stop - 1,
    fields: { block: { number: true }, ...fields },
    [list]: [filter],
  };
  let next = range.start;
  let flaws = 0;

  /** A reply may end at any block, and its last line tells how far it got. */
  async function readReply(): Promise<void> {
    const reply = await portal.stream({ ...query, fromBlock: next });
    try {
      for await (const lines of readLines(reply.body)) {
        for (const line of lines) {
          const block = parsePortalReply(lineSchema, line, 'block');
          const { number } = block.header;
          if (number < next) continue;
          if (number < range.stop) onBlock(number, block[list] ?? []);
          next = number + 1;
          flaws = 0;
        }
      }
    } catch (error) {
      throw codeOf(error) === 'bad_reply' && ++flaws < FLAWED_REPLIES
        ? new Setback('bad_reply', messageOf(error))
        : error;
    } finally {
      reply.close();
    }
  }

  while (next < range.stop) {
    const asked = next;
    await portal.retrying(async () => {
      // Patience is spent only on getting nowhere.
      await readReply().catch((error) =>
        error instanceof Setback && next > asked ? undefined : Promise.reject(error),
      );
      if (next > asked) return;
      throw new Setback('portal_no_progress', `${portal.origin} sent nothing when asked for block ${next}. Try later.`);
    });
  }
}
