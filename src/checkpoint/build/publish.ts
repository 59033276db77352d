import { findCheckpoint } from '../../catalog/catalog.js';
import { type Checkpoint, MANIFEST_VERSION, type Manifest, summarizeHeader } from '../../catalog/manifest.js';
import { dropCheckpointRows } from '../../catalog/removal.js';
import { assertSameChain, writeManifest } from '../../catalog/write-manifest.js';
import { knownChain } from '../../chain/chains.js';
import { RefusedError, VerificationError } from '../../chain/errors.js';
import { weakestFinality } from '../../chain/finality.js';
import type { Header } from '../../chain/header.js';
import { type Hex, randomId } from '../../chain/hex.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import { descriptionOf, nodeForkAt, upgradesAt } from '../../chain/rules/schedule.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { encodeBundle, type ProofBundle, provenState, stateChecksum } from '../../proofs/bundle.js';
import { roomIn, withinBudget } from '../../store/budget.js';
import { measureCapacity } from '../../store/capacity.js';
import { withLock } from '../../store/lock.js';
import { ensureSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import { assertLive, assertWhole, countLayerRows } from '../layers/integrity.js';
import { dropLayers, layerName } from '../layers/layer.js';
import { insertSubtreeRows } from '../layers/subtree-table.js';
import type { Build, Staged, StagedAccount } from './build.js';
import type { HashedStack } from './hash-stack.js';
import { mergeAndHash } from './merge-and-hash.js';
import { compareWithProof, MismatchError } from './mismatch.js';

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
}

/** Has `stage` write each account of the bundle, verifies what is stored against the proofs, and only then publishes. */
export async function publish(
  store: Store,
  options: PublishOptions & LateParts & { byFollower?: boolean },
  stage: (build: Build) => Promise<Staged[]>,
): Promise<Checkpoint> {
  const { full = false, progress = SILENT } = options;
  await ensureSchema(store);
  return withLock(store, 'publisher', async (lock) => {
    await assertSameChain(store, options.bundle.chainId, 'The proofs are of');
    const base = options.base === undefined ? undefined : await usableBase(store, options.base, options.bundle.header);
    const bundle = inheritFork(options.bundle, base);
    const id = randomId();
    const unclaimed = new Set<string>();
    const newLayer = (): string => {
      const layer = layerName({ snapshot_id: id, number: bundle.header.number }, unclaimed.size);
      unclaimed.add(layer);
      return layer;
    };
    try {
      const manifest = await withinBudget(store, async (watched) => {
        const build = { store: watched, bundle, base, progress, newLayer };
        const verified = await verifyStaged(build, id, await stage(build), full);
        return options.byFollower ? { ...verified, by_follower: true as const } : verified;
      });
      roomIn(await measureCapacity(store), 0);
      const transactions = (await options.transactions?.()) ?? bundle.transactions;
      await lock.assertHeld();
      // From here a failure cannot tell whether the manifest was written, so its layers are left to a later prune.
      for (const layer of Object.keys(manifest.layer_rows)) unclaimed.delete(layer);
      await writeManifest(store, manifest, encodeBundle({ ...bundle, transactions }));
      await assertLive(store, manifest).catch(async (error) => {
        // Its layers went missing after they were verified, so the checkpoint is taken back.
        if (error instanceof VerificationError) await dropCheckpointRows(store, [id]);
        throw error;
      });
      return { ...manifest, orphaned: false };
    } finally {
      await dropLayers(store, [...unclaimed]).catch(() => {});
    }
  });
}

/** The bundle, with the fork that its base was told, unless it has its own or the chain has forked since. */
export function inheritFork(bundle: ProofBundle, base: Manifest | undefined): ProofBundle {
  if (bundle.fork !== undefined || base?.fork === undefined) return bundle;
  const upgrades = descriptionOf(bundle.chainId)?.upgrades ?? [];
  const forked =
    upgradesAt(upgrades, bundle.header).length > upgradesAt(upgrades, base.header).length ||
    (nodeForkAt(bundle.nodeForks, bundle.header.timestamp)?.activation_time ?? 0) > base.header.timestamp;
  return forked ? bundle : { ...bundle, fork: base.fork };
}

async function usableBase(store: Store, id: string, target: Header): Promise<Manifest> {
  const base = await findCheckpoint(store, id);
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
  return base;
}

async function verifyStaged(build: Build, id: string, staged: Staged[], full: boolean): Promise<Manifest> {
  const { store, bundle, base } = build;
  const byAddress = new Map(staged.flatMap((source) => source.accounts).map((account) => [account.address, account]));
  const inOrder = bundle.accounts.map((account) => byAddress.get(account.address) as StagedAccount);
  const { stacks, hashedLeaves } = await mergeAndHash(build, inOrder, full);
  const mismatches = bundle.accounts.flatMap((proven, at) => {
    const { observed, suspects } = inOrder[at] as StagedAccount;
    return compareWithProof(proven, { ...observed, storage_root: (stacks[at] as HashedStack).root }, suspects);
  });
  if (mismatches.length > 0) {
    const subject = `The state at block ${bundle.header.number} does not match its proofs, so nothing was published.`;
    throw new MismatchError(subject, mismatches);
  }
  await insertSubtreeRows(store, Buffer.concat(stacks.map((stack) => stack.subtreeRows)));
  const accounts = stacks.map(({ slotCount, unknownSlotCount, depth, layers }, at) => ({
    ...provenState(bundle.accounts[at] as ProvenAccount),
    slot_count: slotCount,
    unknown_slot_count: unknownSlotCount,
    depth,
    layers,
  }));
  const layers = [...new Set(accounts.flatMap((account) => account.layers.map((layer) => layer.id)))];
  const counted = await countLayerRows(store, layers);
  const finality = [bundle.finality, ...staged.flatMap((source) => source.finality ?? [])];
  const cancunTimes = [
    ...staged.map((source) => source.cancunTime),
    base?.cancun_time,
    knownChain(bundle.chainId)?.cancunTime,
  ];
  return {
    version: MANIFEST_VERSION,
    snapshot_id: id,
    published_at: new Date().toISOString(),
    chain_id: bundle.chainId,
    cancun_time: cancunTimes.find((time) => time !== undefined),
    ...(bundle.fork && { fork: bundle.fork }),
    header: summarizeHeader(bundle.header),
    header_trust: bundle.headerTrust,
    finality: weakestFinality(finality),
    state_checksum: stateChecksum(bundle.accounts),
    base: base?.snapshot_id ?? null,
    sources: staged.map(({ source }) => source),
    accounts,
    layer_rows: Object.fromEntries(layers.map((layer) => [layer, base?.layer_rows[layer] ?? counted[layer] ?? 0])),
    hashed_leaves: hashedLeaves,
  };
}
