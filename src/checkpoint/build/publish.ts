import { findCheckpoint } from '../../catalog/catalog.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { dropCheckpointRows } from '../../catalog/removal.js';
import { assertSameChain, writeManifest } from '../../catalog/write-manifest.js';
import { BudgetError, RefusedError, VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Hex, randomId } from '../../chain/hex.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import { descriptionOf, nodeForkAt, upgradesAt } from '../../chain/rules/schedule.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { completeOf } from '../../state/account-state.js';
import type { StateView } from '../../state/state-view.js';
import { roomIn, wantMoreRoom, withinBudget } from '../../store/budget.js';
import { measureCapacity } from '../../store/capacity.js';
import { withSchemaAndLock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { assertLive, assertWhole } from '../layers/integrity.js';
import { dropLargeLayers, dropLayers, layerName } from '../layers/layer.js';
import { openCheckpointView } from '../read/checkpoint-view.js';
import type { Build, Staged } from './build.js';
import { packCheckpoint } from './pack.js';
import { withPartial } from './partial.js';
import { movedAccounts, type Unpacked, verifyStaged } from './verify-staged.js';

export interface PublishOptions {
  bundle: ProofBundle;
  /** The checkpoint to continue from: an id, a prefix or `latest`. */
  base?: string;
  /** Rewrites and rehashes every account instead of trusting the base's subtree hashes. */
  full?: boolean;
  progress?: Progress;
}

export interface LateParts {
  /** Collects the block's transactions at the last moment, so that they can arrive during the build. */
  transactions?(): Promise<Hex[] | undefined>;
  /** Gives the partial accounts in place of the bundle's, once the complete ones are verified and can be read. */
  partial?(viewWith: (partial: readonly ProvenAccount[]) => Promise<StateView>): Promise<readonly ProvenAccount[]>;
}

/** Has `stage` write each complete account of the bundle, verifies what is stored against the proofs, and only then publishes. */
export async function publish(
  store: Store,
  options: PublishOptions & LateParts & { by?: 'sync' | 'follower' },
  stage: (build: Build) => Promise<Staged[]>,
): Promise<Checkpoint> {
  const { full = false, progress = SILENT } = options;
  return withSchemaAndLock(store, 'publisher', async (lock) => {
    const base = options.base === undefined ? undefined : await findCheckpoint(store, options.base);
    await assertSameChain(store, options.bundle.chainId, 'The proofs are of', base);
    if (base) await assertUsable(store, base, options.bundle.header);
    const { accounts, ...block } = inheritFork(options.bundle, base);
    let bundle: ProofBundle = { ...block, accounts: accounts.filter(({ slots }) => !slots) };
    const id = randomId();
    const layers: string[] = [];
    const newLayer = (): string => {
      layers.push(layerName({ snapshot_id: id, number: bundle.header.number }, layers.length));
      return layers.at(-1) as string;
    };
    let verified: Unpacked;
    let transactions: Hex[] | undefined;
    try {
      verified = await withinBudget(store, async (watched) => {
        const held = completeOf(base?.accounts ?? []);
        const moved = movedAccounts(held, bundle.accounts);
        const build = { store: watched, bundle, base: base && { ...base, accounts: held }, moved, progress, newLayer };
        return verifyStaged(build, id, await stage(build), full);
      });
      const viewWith = (partial: readonly ProvenAccount[]): Promise<StateView> => {
        const whole = withPartial(verified, bundle, partial);
        return openCheckpointView(store, { ...whole.manifest, packs: { accounts: [], proofs: [] } }, whole.bundle);
      };
      const partial = (await options.partial?.(viewWith)) ?? accounts.filter(({ slots }) => slots);
      ({ manifest: verified, bundle } = withPartial(verified, bundle, partial));
      roomIn(await measureCapacity(store), 0);
      transactions = (await options.transactions?.()) ?? bundle.transactions;
    } catch (error) {
      await dropLayers(store, layers).catch(() => {});
      if (error instanceof BudgetError) await wantMoreRoom(store).catch(() => {});
      throw error;
    }
    // From here on, what a failure leaves goes with the next prune, as do the small layers that were only a step on the way.
    if (options.by) verified.by_sync = true;
    if (options.by === 'follower') verified.by_follower = true;
    const steps = layers.filter((layer) => !(layer in verified.layer_rows));
    await dropLargeLayers(store, steps);
    const packed = await packCheckpoint(store, verified, { ...bundle, transactions }, base);
    await lock.assertHeld();
    await writeManifest(store, packed.manifest, packed.proofs, base);
    const manifest = { ...verified, packs: packed.manifest.packs };
    await assertLive(store, manifest).catch(async (error) => {
      // Its layers went missing after they were verified, so the checkpoint is taken back.
      if (error instanceof VerificationError) await dropCheckpointRows(store, [id]);
      throw error;
    });
    return { ...manifest, orphaned: false };
  });
}

/** The bundle, with the fork that its base was told, unless it has its own or the chain has forked since. */
export function inheritFork<Block extends Pick<ProofBundle, 'chainId' | 'header' | 'fork' | 'nodeForks'>>(
  bundle: Block,
  base: { fork?: string; header: Pick<Header, 'number' | 'timestamp'> } | undefined,
): Block {
  if (bundle.fork !== undefined || base?.fork === undefined) return bundle;
  const upgrades = descriptionOf(bundle.chainId)?.upgrades ?? [];
  const forked =
    upgradesAt(upgrades, bundle.header).length > upgradesAt(upgrades, base.header).length ||
    (nodeForkAt(bundle.nodeForks, bundle.header.timestamp)?.activation_time ?? 0) > base.header.timestamp;
  return forked ? bundle : { ...bundle, fork: base.fork };
}

async function assertUsable(store: Store, base: Checkpoint, target: Header): Promise<void> {
  const { number, hash } = base.header;
  if (base.orphaned || (number === target.number && hash !== target.hash)) {
    throw new RefusedError('bad_base', `The base ${base.snapshot_id} is on another fork. Choose an earlier base.`);
  }
  if (number > target.number) {
    throw new RefusedError(
      'bad_base',
      `The base is at block ${number}, after the proofs' block ${target.number}. Capture newer proofs, or choose an earlier base.`,
    );
  }
  await assertWhole(store, base);
}
