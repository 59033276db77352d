import { addressesOf, inAddressOrder } from '../../chain/accounts.js';
import { EvmStateError } from '../../chain/errors.js';
import type { Address, Hash } from '../../chain/hex.js';
import { forkReads, KEPT_ANCESTORS } from '../../chain/rules/fork-reads.js';
import { partialEntry } from '../../checkpoint/build/partial.js';
import { inheritFork } from '../../checkpoint/build/publish.js';
import type { StorageSamples } from '../../onboard/crawl/samples.js';
import { hintedNeeds } from '../../onboard/partial/hint.js';
import { PartialProver } from '../../onboard/partial/partial-prover.js';
import { MAX_PARTIAL_SLOTS, type ProvenAccount } from '../../proofs/account-proof.js';
import { provenView } from '../../state/proven-view.js';
import { withUpstream } from '../../state/upstream.js';
import type { ChainSync } from '../chain-sync.js';
import { CallRunner, LIKELY_SLOTS, type Outcome } from './run-calls.js';
import type { RememberedCall, TrackedCall } from './tracked-call.js';

export interface FirstRun {
  outcomes: Outcome[];
  /** The calls that succeeded, and what they need. */
  calls: RememberedCall[];
  accounts: ProvenAccount[];
}

/** For more calls, guessed slots would take the room of those that are needed. */
const FEW_CALLS = 50;

function noStorage(): never {
  throw new Error('Only a complete account has stored storage.');
}

/**
 * Runs calls on the node's proofs alone, to find all that they need. The storage nodes that come go into `samples`. It
 * touches nothing that a follower's publications use.
 */
export async function firstRun(
  chainSync: ChainSync,
  calls: readonly TrackedCall[],
  samples: StorageSamples,
  fork = chainSync.fork,
): Promise<FirstRun> {
  const { context, latest } = chainSync;
  const hasExtras = chainSync.extras !== undefined;
  const block = inheritFork({ ...(await context.capturer().capture([])), fork }, latest);
  const { header } = block;
  chainSync.fetchAhead(block);
  const headers = withUpstream(provenView({ snapshot_id: '', accounts: [] }, block, noStorage), context.rpc).ancestors;
  const viewWith = async (partial: readonly ProvenAccount[]) => {
    const accounts = inAddressOrder(partial);
    const manifest = {
      snapshot_id: 'being made',
      cancun_time: context.chain.cancunTime,
      accounts: accounts.map(partialEntry),
    };
    const view = provenView(manifest, { ...block, accounts }, noStorage);
    // A checkpoint will have these headers among its extras.
    return hasExtras ? { ...view, ancestors: (count: number) => headers(Math.min(count, KEPT_ANCESTORS)) } : view;
  };
  const prover = new PartialProver(context.rpc, samples);
  const runner = new CallRunner(prover, header, [], viewWith);
  const hints = Promise.all(calls.map((call) => hintedNeeds(context.rpc, call, header.number)));
  const named = calls.flatMap(({ to, from }) => [to, ...(from ? [from] : [])].map((address) => ({ address })));
  await runner.add(named, calls.length <= FEW_CALLS ? LIKELY_SLOTS : []);
  await runner.add((await hints).flat().slice(0, MAX_PARTIAL_SLOTS / 2));
  const outcomes = await runner.run(calls);

  // An extra that is read without its storage needs no tracking.
  const extras = hasExtras ? forkReads(header) : undefined;
  const succeeded = outcomes.filter(({ result }) => !(result instanceof EvmStateError));
  const needsOf = ({ needs }: Outcome) => needs.filter(({ address, slot }) => slot || !extras?.has(address));
  const needed = new Map<Address, Set<Hash | undefined>>();
  for (const { address, slot } of succeeded.flatMap(needsOf))
    needed.set(address, (needed.get(address) ?? new Set()).add(slot));
  return {
    outcomes,
    calls: succeeded.map((outcome) => ({ call: outcome.call, accounts: [...new Set(addressesOf(needsOf(outcome)))] })),
    accounts: runner.partial.flatMap(({ slots = new Map(), ...account }) => {
      const own = needed.get(account.address);
      return own ? { ...account, slots: new Map([...slots].filter(([slot]) => own.has(slot))) } : [];
    }),
  };
}
