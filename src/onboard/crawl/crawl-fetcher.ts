import { listAddresses } from '../../chain/accounts.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import type { Build, Staged } from '../../checkpoint/build/build.js';
import type { StateView } from '../../state/state-view.js';
import { lacksSlot } from '../../trie/leaves.js';
import { stageLeaves } from '../stage-leaves.js';
import { MAX_STALLS, Stalls } from '../stalls.js';
import { MethodFailed, type StorageFetcher, WindowMoved } from '../storage-fetcher.js';
import { watchRefetch } from './costly-refetch.js';
import { type CrawlContext, Crawler, OutOfReach, refetchAdvice } from './crawler.js';
import type { StorageSamples } from './samples.js';
import type { TrieWalk } from './trie-walk.js';
import { rowsOf } from './walk-rows.js';

const ROWS_PER_CHUNK = 4096;

async function* leavesOf(walk: TrieWalk, crawler: Crawler): AsyncGenerator<Buffer> {
  const rows: Buffer[] = [];
  for await (const row of rowsOf(walk, (key) => crawler.slotFor(key))) {
    if (rows.push(row) === ROWS_PER_CHUNK) yield Buffer.concat(rows.splice(0));
  }
  yield Buffer.concat(rows);
}

async function withUnknownSlots(crawler: Crawler): Promise<TrieWalk[]> {
  const found = new Set<TrieWalk>();
  for (const walk of crawler.walks) {
    for await (const leaves of leavesOf(walk, crawler)) if (lacksSlot(leaves)) found.add(walk);
  }
  return [...found];
}

async function stageWalks(build: Build, crawler: Crawler, accounts: Address[]): Promise<Staged> {
  const walks = new Map(crawler.walks.map((walk) => [walk.address, walk]));
  const fetched = accounts.map((address) => {
    const walk = walks.get(address);
    if (!walk) return { address, inherits: true };
    // Storage that has become empty starts anew, as after a deletion, and needs no zero for each slot.
    const isAnew = !walk.base || (walk.root === EMPTY_ROOT && walk.base.root !== EMPTY_ROOT);
    return { address, inherits: !isAnew, leaves: walk.nodes.size > 0 ? leavesOf(walk, crawler) : undefined };
  });
  return {
    source: { kind: 'proofs', hashes: crawler.miner.hashes, requests: crawler.prober.requests, accounts },
    accounts: await stageLeaves(build, fetched),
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
  let watch: NodeJS.Timeout | undefined;

  const giveUp = ({ accounts: blamed, message }: OutOfReach, cause?: unknown): UnreachableError =>
    base
      ? new UnreachableError(
          'refetch_failed',
          `The changes to ${listAddresses(blamed)} since block ${base.header.number} cannot be refetched: ${message}. Give ${refetchAdvice(context, blamed)}.`,
          { cause, accounts: blamed },
        )
      : new MethodFailed('proofs', blamed, `the crawl of ${listAddresses(blamed)} failed: ${message}.`, { cause });

  return {
    async reach(bundle) {
      isComplete = false;
      watch ??= base && watchRefetch(context, accounts, base, bundle);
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
      clearInterval(watch);
      watch = undefined;
      stalls = new Stalls();
      isComplete = true;
    },
    async stage(build) {
      if (!crawler || !isComplete) throw new Error('A crawl can be staged only after it has reached a block.');
      return [await stageWalks(build, crawler, accounts)];
    },
    async close(published) {
      clearInterval(watch);
      const closing = crawler;
      crawler = undefined;
      await closing?.miner.stop();
      // A refetch needs a leaf's probe again whenever the leaf changes. With a source of blocks there is no refetch.
      await (published && context.source ? closing?.book.discard() : closing?.book.flush());
    },
  };
}
