import { UnreachableError } from '../chain/errors.js';
import { figure } from '../chain/figures.js';
import type { Address } from '../chain/hex.js';
import type { Method } from './storage-fetcher.js';

/** Up to here a crawl takes a second or two, and it learns slots that a range dump may not. */
export const QUICK_CRAWL_SLOTS = 500;
/** The search grows with the square of the slots. Here it takes minutes. */
export const LARGEST_CRAWL_SLOTS = 12_000;

/** What is known of an account and of what the node can do for it. */
export interface Findings {
  address: Address;
  isEmpty: boolean;
  /** The slots, and the hashes that a crawl would search, as the first proofs suggest. */
  estimate(): Promise<{ slots: number; hashes: number }>;
  /** Why no peer can serve, if none can. Absent where the user has named none. */
  snap?(): Promise<string | undefined>;
  range(): Promise<{ available: true; hasKeys: boolean } | { available: false; reason: string }>;
  /** Methods that were tried and failed, with what went wrong. */
  failed: Partial<Record<Method, string>>;
}

export interface Choice {
  address: Address;
  method: Method;
  reason: string;
}

const listed = (...reasons: (string | undefined)[]): string => reasons.filter(Boolean).join('; ');

/** The cheapest method that can work for an account, and why. */
export async function chooseMethod(
  found: Findings,
  wanted: { bootstrap?: Method; requireSlots?: boolean },
): Promise<Choice> {
  const { address, isEmpty, failed } = found;
  // A method that was asked for by name needs no estimate, and so no storage proofs from the node.
  const estimates = !isEmpty && (wanted.bootstrap ?? 'proofs') === 'proofs';
  const { slots, hashes } = estimates ? await found.estimate() : { slots: 0, hashes: 0 };
  const size = estimates ? `about ${figure(slots, 2)} slots` : `${isEmpty ? 'no' : 'some'} storage`;
  const crawl = `${size}, some ${figure(hashes, 2)} hashes to search`;
  const choose = (method: Method, reason: string): Choice => ({ address, method, reason });
  const refuse = (reasons: (string | undefined)[]): never => {
    throw new UnreachableError(
      'no_method',
      `${address} (${size}) cannot be onboarded: ${listed(...reasons)}. To prove only the slots that a call reads, give \`track\` that call.`,
      { accounts: [address] },
    );
  };
  const rangeObstacle = async (): Promise<string | undefined> => {
    const range =
      failed.range === undefined ? await found.range() : { available: false as const, reason: failed.range };
    if (!range.available) return `debug_storageRangeAt does not work (${range.reason})`;
    return wanted.requireSlots && !range.hasKeys ? 'debug_storageRangeAt gives no raw slots' : undefined;
  };
  const snapObstacle = async (): Promise<string | undefined> =>
    wanted.requireSlots ? 'a peer gives no raw slots' : (failed.snap ?? found.snap?.());

  if (wanted.bootstrap) {
    const { bootstrap } = wanted;
    const probe = isEmpty ? undefined : { range: rangeObstacle, snap: snapObstacle }[bootstrap as string];
    const obstacle = probe ? await probe() : failed[bootstrap];
    if (obstacle) refuse([obstacle, 'drop --bootstrap to allow another method']);
    return choose(bootstrap, `--bootstrap says so; ${bootstrap === 'proofs' ? crawl : size}`);
  }
  const fits = (most: number): boolean => !failed.proofs && slots <= most;
  // A crawl learns every raw slot only if it can guess them all, which is rare in a large account.
  const isGamble = wanted.requireSlots && !isEmpty;
  if (fits(QUICK_CRAWL_SLOTS) && !isGamble) return choose('proofs', isEmpty ? size : crawl);
  const noSnap = found.snap && (await snapObstacle());
  if (found.snap && !noSnap) return choose('snap', `${size}, and a peer serves snap`);
  const noRange = await rangeObstacle();
  if (!noRange) return choose('range', listed(`${size}, and the node has debug_storageRangeAt`, noSnap));
  const largest = isGamble && !failed.replay ? QUICK_CRAWL_SLOTS : LARGEST_CRAWL_SLOTS;
  if (fits(largest)) return choose('proofs', listed(crawl, noSnap, noRange));
  const noCrawl =
    failed.proofs ??
    (isGamble
      ? 'a crawl may not learn every raw slot'
      : `${crawl} are too many for a crawl (--bootstrap proofs insists)`);
  const noPeer = noSnap ?? (wanted.requireSlots ? undefined : "no peer is named (give a node's enode as --peer)");
  if (failed.replay) refuse([noCrawl, noPeer, noRange, failed.replay]);
  return choose('replay', listed(noCrawl, noPeer, noRange));
}

/** How far to go for an account that nobody has named, and that can stay partial. */
export interface Effort {
  mostCrawledSlots: number;
  patienceMs: number;
}

/** As `chooseMethod`, or nothing if the account would take more than the effort. It is never replayed. */
export async function chooseWithin(
  found: Findings,
  effort: Effort,
  requireSlots?: boolean,
): Promise<Choice | undefined> {
  const estimate = await found.estimate();
  if (estimate.slots > LARGEST_CRAWL_SLOTS) return undefined;
  const choice = await chooseMethod({ ...found, estimate: async () => estimate }, { requireSlots });
  const fits = choice.method === 'proofs' ? estimate.slots <= effort.mostCrawledSlots : choice.method !== 'replay';
  return fits ? choice : undefined;
}
