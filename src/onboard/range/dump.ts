import { type Address, type Hash, toWord } from '../../chain/hex.js';
import { type Rpc, RpcError } from '../../net/rpc/rpc.js';
import type { Anchor } from './anchor.js';
import { type Entry, isInHashedOrder, type Page, requestPage, UselessRange } from './page.js';

/** Takes one page's entries. Each cursor, numbered from 0, waits for it before it goes on. */
export type PageSink = (cursor: number, entries: Entry[]) => Promise<void>;

const PAGE = { largest: 16_384, smallest: 256 };
const CURSORS = 4;
const KEY_SPACE = 2n ** 256n;
const TOO_LARGE = /limit|exceed|too (large|many|big)|max/i;
/** A node may skip cleared slots and so send a page with nothing new, but not without end. */
const IDLE_PAGES = 100;

/** The starts of cursors that share the hashed slots after the first page, one for each full page expected there. */
function cursorStarts({ entries }: Page, next: string): string[] {
  const start = BigInt(next);
  const expected = (entries.length * Number(KEY_SPACE - start)) / Number(start);
  const length = Math.min(Math.floor(expected / PAGE.largest) + 1, CURSORS);
  return Array.from({ length }, (_, at) => toWord(start + ((KEY_SPACE - start) * BigInt(at)) / BigInt(length)));
}

/** Pages through an account's storage. Entries come in no order, and may repeat. Nothing runs on after it ends. */
export async function dumpStorage(rpc: Rpc, address: Address, { block, first }: Anchor, sink: PageSink): Promise<void> {
  await sink(0, first.entries);
  if (first.next === undefined) return;
  let limit = PAGE.largest;
  const failures: unknown[] = [];

  async function pageAt(start: string): Promise<Page> {
    const asked = limit;
    return requestPage(rpc, block, address, start, asked).catch((error) => {
      if (!(error instanceof RpcError && TOO_LARGE.test(error.text)) || asked <= PAGE.smallest) throw error;
      limit = Math.min(limit, asked / 4);
      return pageAt(start);
    });
  }

  async function walk(cursor: number, start: string, stop: string | undefined): Promise<void> {
    const visited = new Set<string>();
    let previous = new Set<Hash>();
    let idle = 0;
    for (let at: string | undefined = start; at !== undefined && failures.length === 0; ) {
      visited.add(at);
      const { entries, next }: Page = await pageAt(at);
      const fresh = entries.filter(({ hashedSlot }) => !previous.has(hashedSlot) && (!stop || hashedSlot < stop));
      await sink(cursor, fresh);
      if (stop !== undefined && next !== undefined && next.toLowerCase() >= stop) return;
      idle = fresh.length > 0 ? 0 : idle + 1;
      if (next !== undefined && (visited.has(next) || idle > IDLE_PAGES)) {
        throw new UselessRange("the node's pages go round in a circle");
      }
      previous = new Set(entries.map(({ hashedSlot }) => hashedSlot));
      at = next;
    }
  }

  const starts = isInHashedOrder(first) ? cursorStarts(first, first.next) : [first.next];
  await Promise.all(
    starts.map((start, cursor) => walk(cursor, start, starts[cursor + 1]).catch((error) => failures.push(error))),
  );
  if (failures.length > 0) throw failures[0];
}
