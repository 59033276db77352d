// What `track` and `untrack` ask of a sync, whether that is their own or a follower's.
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { addressesOf, normalizeAccounts, without } from '../../chain/accounts.js';
import { type EvmStateError, RefusedError, UnreachableError } from '../../chain/errors.js';
import type { Address, Hex } from '../../chain/hex.js';
import { parseFork } from '../../chain/rules/schedule.js';
import { findUntraceable } from '../../chain/rules/system-accounts.js';
import { type Choice, type Effort, LARGEST_CRAWL_SLOTS } from '../../onboard/choose-method.js';
import { StorageSamples } from '../../onboard/crawl/samples.js';
import type { Onboarding, OnboardingOptions } from '../../onboard/onboarding.js';
import type { ChainSync } from '../chain-sync.js';
import { type FirstRun, firstRun } from './first-run.js';
import { assertTermsMet, type Terms } from './terms.js';
import { callKey, MAX_CALLS, type TrackedCall } from './tracked-call.js';
import { type Untracked, untrackIn } from './untrack.js';

export type Request = { accounts: Address[]; calls: TrackedCall[]; terms?: Terms } | { untrack: Address };

export interface Tracked {
  checkpoint: CheckpointSummary;
  /** How each account that has become complete was onboarded, and why. */
  onboarded: Choice[];
  /** For each call, what it returned on that checkpoint, or why it failed and is not tracked. */
  results: (Hex | EvmStateError)[];
}

/** Work for a sync, in two parts. */
export interface Errand<Result = Tracked | Untracked> {
  /** The long part, which may run beside publications. After `finish` has asked for it, it goes on by another method. */
  prepare(): Promise<void>;
  /** Publishes, or gives nothing if it must be prepared again. */
  finish(): Promise<Result | undefined>;
  close(): Promise<void>;
}

/** A first answer waits only for what takes seconds. A follower later goes on with what is within the crawl's size. */
export const EFFORTS: Record<'quick' | 'thorough', Effort> = {
  quick: { mostCrawledSlots: 2500, patienceMs: 4000 },
  thorough: { mostCrawledSlots: LARGEST_CRAWL_SLOTS, patienceMs: 3600_000 },
};

/** Publications in a row whose block the node may lose before the calls have run on it. */
const LOST_BLOCKS = 3;

/** The onboarding of those of some reached accounts that the effort allows. */
export function completion(
  chainSync: ChainSync,
  accounts: readonly Address[],
  options: Required<Pick<OnboardingOptions, 'effort' | 'name'>> & Pick<OnboardingOptions, 'known' | 'samples'>,
) {
  // One account that traces do not show would have all complete ones refetched.
  const traceable = accounts.filter((address) => !findUntraceable(chainSync.context.chain, [address]));
  return chainSync.onboarding(traceable.toSorted(), options);
}

export function errandFor(chainSync: ChainSync, request: Request): Errand {
  return 'untrack' in request ? untrackErrand(chainSync, request.untrack) : trackErrand(chainSync, request);
}

function untrackErrand(chainSync: ChainSync, address: Address): Errand<Untracked> {
  return {
    prepare: async () => {},
    close: async () => {},
    async finish() {
      const untracked = await untrackIn(chainSync.memory, chainSync.latest, address);
      chainSync.roster.unlist(address);
      return { ...untracked, snapshot_id: (await chainSync.publishNext()).snapshot_id };
    },
  };
}

/** `listed` are accounts that the publication must not lose, and that nothing else onboards if they need it. */
export function trackErrand(
  chainSync: ChainSync,
  { accounts, calls, terms = {} }: Exclude<Request, { untrack: Address }>,
  listed: readonly Address[] = [],
): Errand<Tracked> {
  let found: FirstRun | undefined;
  let named: Onboarding | undefined;
  let reached: Onboarding | undefined;
  let fork: string | undefined;
  let lostBlocks = 0;
  const onboardings = (): Onboarding[] => [named, reached].filter((one) => one !== undefined);
  return {
    async prepare() {
      if (!found) {
        assertTermsMet(chainSync.context, terms);
        assertFits(chainSync, accounts, calls);
        fork = terms.fork === undefined ? undefined : parseFork(terms.fork, chainSync.context.chain.id);
        const samples = new StorageSamples();
        found =
          calls.length > 0
            ? await firstRun(chainSync, calls, samples, fork)
            : { outcomes: [], calls: [], accounts: [] };
        const [failed] = found.outcomes;
        // With nothing to add there is nothing to publish.
        if (failed && accounts.length + found.calls.length === 0) throw failed.result;
        const whole = [...new Set([...listed, ...accounts])].sort();
        named = chainSync.onboarding(whole, { name: 'named', startBlock: terms.startBlock });
        reached = completion(chainSync, without(addressesOf(found.accounts), whole), {
          effort: EFFORTS.quick,
          name: 'reached',
          known: found.accounts,
          samples,
        });
      }
      for (const onboarding of onboardings()) await onboarding.prepare();
    },
    async finish() {
      const { outcomes: first, ...added } = found as FirstRun;
      chainSync.fork = fork ?? chainSync.fork;
      const published = await chainSync.publishOrGiveUp(onboardings(), { ...added, named: accounts });
      if (!published) return undefined;
      const { checkpoint, outcomes } = published;
      const onboarded = onboardings().flatMap(({ choices }) => choices);
      for (const onboarding of onboardings()) await onboarding.close(true);
      if (!outcomes && calls.length > 0) {
        if (++lostBlocks === LOST_BLOCKS) throw windowTooShort();
        [named, reached] = [undefined, undefined];
        return undefined;
      }
      const byKey = new Map([...first, ...(outcomes ?? [])].map(({ call, result }) => [callKey(call), result]));
      const results = calls.map((call) => byKey.get(callKey(call)) as Hex | EvmStateError);
      return { checkpoint: summarize(checkpoint), onboarded, results };
    },
    close: async () => void (await Promise.all(onboardings().map((onboarding) => onboarding.close(false)))),
  };
}

function assertFits(chainSync: ChainSync, accounts: readonly Address[], calls: readonly TrackedCall[]): void {
  if (accounts.length > 0) normalizeAccounts([...chainSync.roster.tracked, ...accounts]);
  const remembered = (chainSync.memory.record.calls ?? []).map(({ call }) => call);
  if (new Set([...remembered, ...calls].map(callKey)).size <= MAX_CALLS) return;
  throw new RefusedError(
    'too_much_tracked',
    `A database remembers up to ${MAX_CALLS} calls, and this one has ${remembered.length}. \`untrack\` a contract, or use another --database.`,
  );
}

function windowTooShort(): UnreachableError {
  return new UnreachableError(
    'window_moved',
    `The node stopped proving ${LOST_BLOCKS} blocks before the calls had run on them. Use a node that keeps more state, or a higher --rate-limit.`,
  );
}
