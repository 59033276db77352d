import { addressesOf, listAddresses } from '../../chain/accounts.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import type { Build, Staged } from '../../checkpoint/build/build.js';
import { type AddLeaves, writeLayer } from '../../checkpoint/layers/layer-writer.js';
import type { StateView } from '../../state/state-view.js';
import { LEAF } from '../../trie/leaves.js';
import { MAX_STALLS, Stalls } from '../stalls.js';
import { MethodFailed, type StorageFetcher, WindowMoved } from '../storage-fetcher.js';
import { sourceAdvice } from '../traces.js';
import { type CrawlContext, Crawler, OutOfReach } from './crawler.js';
import type { StorageSamples } from './samples.js';
import type { TrieWalk } from './trie-walk.js';
import { rowsOf } from './walk-rows.js';

const ROWS_PER_CHUNK = 4096;
export const NOT_KEPT = ['The database did not keep the rows as they were sent. Check its disk, then run sync again.'];

async function withUnknownSlots(crawler: Crawler): Promise<TrieWalk[]> {
  const found = new Set<TrieWalk>();
  for (const walk of crawler.walks) {
    for await (const row of rowsOf(walk, (key) => crawler.slotFor(key))) if (!row[LEAF.known]) found.add(walk);
  }
  return [...found];
}

async function stageWalks({ store, newLayer }: Build, crawler: Crawler, accounts: Address[]): Promise<Staged> {
  const { walks } = crawler;
  async function fill(add: AddLeaves): Promise<void> {
    for (const walk of walks) {
      const rows: Buffer[] = [];
      const flush = (): Promise<void> => add(walk.address, Buffer.concat(rows.splice(0)));
      for await (const row of rowsOf(walk, (key) => crawler.slotFor(key))) {
        if (rows.push(row) === ROWS_PER_CHUNK) await flush();
      }
      await flush();
    }
  }
  const shares = walks.some(({ nodes }) => nodes.size > 0) ? await writeLayer(store, newLayer(), fill) : undefined;
  // Storage that has become empty starts anew, as after a deletion, and needs no zero for each slot.
  const anew = new Set(
    addressesOf(walks.filter(({ base, root }) => !base || (root === EMPTY_ROOT && base.root !== EMPTY_ROOT))),
  );
  return {
    source: { kind: 'proofs', hashes: crawler.miner.hashes, requests: crawler.prober.requests, accounts },
    accounts: accounts.map((address) => ({
      address,
      inherits: !anew.has(address),
      layer: shares?.get(address),
      suspects: NOT_KEPT,
    })),
  };
}

/**
 * Storage from eth_getProof alone. Without `base` it crawls each account's whole trie; with it, it fetches only the
 * nodes that differ, and stages a delta. It gives up on the accounts that take longer than `patienceMs` to reach a block.
 */
export function crawlFetcher(
  context: CrawlContext,
  accounts: Address[],
  base?: StateView,
  samples?: StorageSamples,
  patienceMs = Number.POSITIVE_INFINITY,
): StorageFetcher {
  let crawler: Crawler | undefined;
  let stalls = new Stalls();
  let isComplete = false;

  const giveUp = ({ accounts: blamed, message }: OutOfReach, cause?: unknown): UnreachableError =>
    base
      ? new UnreachableError(
          'refetch_failed',
          `The changes to ${listAddresses(blamed)} since block ${base.header.number} cannot be refetched: ${message}. Give ${sourceAdvice(context.chain, blamed)}.`,
          { cause, accounts: blamed },
        )
      : new MethodFailed('proofs', blamed, `the crawl of ${listAddresses(blamed)} failed: ${message}.`, { cause });

  return {
    async reach(bundle) {
      isComplete = false;
      crawler ??= await Crawler.open(context, accounts, { base, samples });
      try {
        await crawler.complete(bundle, performance.now() + patienceMs);
      } catch (error) {
        const unseen = crawler.walks.reduce((sum, walk) => sum + walk.unseenShare, 0);
        // The search needs no node, so it goes on while a newer block is captured.
        if (error instanceof WindowMoved && !stalls.areTooMany(unseen)) throw error;
        await crawler.miner.stop();
        if (error instanceof OutOfReach) throw giveUp(error);
        if (!(error instanceof WindowMoved)) throw error;
        const unfinished = crawler.walks.filter(({ open }) => open.size > 0);
        const reason = `the node stopped proving ${MAX_STALLS} blocks before anything was gained`;
        throw giveUp(new OutOfReach(unfinished, reason), error);
      }
      const unnamed = context.requireSlots ? await withUnknownSlots(crawler) : [];
      if (unnamed.length > 0) {
        const reason = new OutOfReach(
          unnamed,
          'some raw slots cannot be guessed, and --require-slots asks for them all',
        );
        // Unlike a node's refusal, that does not pass.
        throw base ? new UnreachableError('no_method', `${giveUp(reason).message} Or drop that flag.`) : giveUp(reason);
      }
      stalls = new Stalls();
      isComplete = true;
    },
    async stage(build) {
      if (!crawler || !isComplete) throw new Error('A crawl can be staged only after it has reached a block.');
      return [await stageWalks(build, crawler, accounts)];
    },
    async close(published) {
      const closing = crawler;
      crawler = undefined;
      await closing?.miner.stop();
      // A refetch needs a leaf's probe again whenever the leaf changes. With a source of blocks there is no refetch.
      await (published && context.source ? closing?.book.discard() : closing?.book.flush());
    },
  };
}
