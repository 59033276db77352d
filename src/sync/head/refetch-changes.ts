import { listAddresses } from '../../chain/accounts.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Address, hashAt } from '../../chain/hex.js';
import { type CrawlContext, Crawler, OutOfReach } from '../../onboard/crawl/crawler.js';
import { rowsOf } from '../../onboard/crawl/walk-rows.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { StateView } from '../../state/state-view.js';
import type { StorageChange } from '../../state/storage-overlay.js';
import { LEAF } from '../../trie/leaves.js';
import { sortWrites } from '../../trie/splice.js';
import type { Guesser } from './guesser.js';

/** A refetch that takes longer is left to a checkpoint, which can outlast the node's window. */
const REFETCH_MS = 10_000;

/** A block's writes, from the trie nodes that differ from its parent's. The guesser learns of each. */
export async function refetchChanges(
  context: CrawlContext,
  parent: StateView,
  block: Pick<ProofBundle, 'header' | 'accounts'>,
  accounts: readonly Address[],
  guesser: Guesser,
): Promise<Map<Address, StorageChange>> {
  const { number } = block.header;
  const crawler = await Crawler.open(context, accounts, { base: parent });
  try {
    await crawler.complete(block, performance.now() + REFETCH_MS);
  } catch (error) {
    if (!(error instanceof OutOfReach)) throw error;
    const message = `The changes to ${listAddresses(error.accounts)} in block ${number} cannot be refetched: ${error.message}. Use a node with traces, or a --source.`;
    throw new UnreachableError('refetch_failed', message);
  } finally {
    void crawler.miner.stop();
  }
  const changes = new Map<Address, StorageChange>();
  for (const walk of crawler.walks) {
    const writes: Buffer[] = [];
    const paths = new Map(Array.from(walk.nodes, ([path, { end }]) => [`0x${end}`, path]));
    for await (const write of rowsOf(walk, (key) => crawler.slotFor(key))) {
      writes.push(write);
      const [key, isOwn] = [hashAt(write), write[LEAF.known] === 1];
      const path = paths.get(key);
      const probe = isOwn ? hashAt(write, LEAF.slot) : path !== undefined && crawler.slotFor(path);
      if (probe) guesser.note(walk.address, { key, probe, isOwn }, number);
    }
    changes.set(walk.address, { number, writes: sortWrites(writes), isCleared: false });
  }
  return changes;
}
