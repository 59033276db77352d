import type { LayerRef, ManifestAccount } from '../../catalog/manifest.js';
import type { Address } from '../../chain/hex.js';
import { mergeLayers } from '../layers/merge-layers.js';
import { layersToKeep, spentLayers, totalRows } from '../layers/merge-plan.js';
import { readSubtreeTables } from '../layers/subtree-table.js';
import type { Build, StagedAccount } from './build.js';
import { type HashedStack, hashLayers, type VerifiedLayers } from './hash-layers.js';

/** An account as its source has staged it, if it has, with its entry in the base if it keeps that storage. */
export interface Continued {
  address: Address;
  staged?: StagedAccount;
  inherited?: ManifestAccount;
}

/** An account's verified lower layers, and the layers that are to become its one new layer. */
interface Plan extends Pick<Continued, 'address' | 'staged'> {
  beneath?: VerifiedLayers;
  pending: LayerRef[];
}

interface Hashed {
  /** The accounts whose layers are not just those that they inherit. Nothing stands for one that has no layer left. */
  stacks: Map<Address, HashedStack | undefined>;
  hashedLeaves: number;
}

/** Gives each account its final stack of layers, merging where they have piled up, and hashes what is new in it. */
export async function mergeAndHash(build: Build, accounts: readonly Continued[], full: boolean): Promise<Hashed> {
  const { store, base, progress } = build;
  const oldStacks = accounts.map(({ inherited }) => inherited?.layers ?? []);
  const spent = spentLayers(oldStacks, base?.layer_rows ?? {});
  const plans = accounts.map((account) => planAccount(account, full, spent)).filter((plan) => plan !== undefined);
  await addTables(build, plans);
  await mergePending(build, plans);

  const isFresh = plans.every((plan) => !plan.beneath);
  const total = isFresh ? totalRows(plans.flatMap((plan) => plan.pending)) : undefined;
  let hashedLeaves = 0;
  const onLeaves = (count: number): void => {
    hashedLeaves += count;
    progress.step({ task: 'Hashing', unit: 'slots', done: hashedLeaves, total });
  };
  const tops = plans.flatMap(({ address, staged, beneath, pending }) =>
    pending.map((top) => ({
      address,
      beneath,
      top,
      ...(top === staged?.layer && { hashed: staged.hashed, whole: staged.whole }),
    })),
  );
  const hashed = await hashLayers(store, tops, onLeaves);
  return { stacks: new Map(plans.map(({ address }) => [address, hashed.get(address)])), hashedLeaves };
}

/** Nothing, for an account that stays as it is. */
function planAccount(
  { address, staged, inherited }: Continued,
  full: boolean,
  spent: ReadonlySet<string>,
): Plan | undefined {
  const old = inherited?.layers ?? [];
  const stack = staged?.layer ? [...old, staged.layer] : old;
  const keep = full ? 0 : Math.min(layersToKeep(stack, spent), old.length);
  if (keep === stack.length) return undefined;
  const beneath = inherited && keep > 0 ? { layers: old.slice(0, keep), depth: inherited.depth } : undefined;
  return { address, staged, beneath, pending: stack.slice(keep) };
}

/** Gives each plan the subtree table of its verified layers, or else has it do without them. */
async function addTables({ store, progress }: Build, plans: readonly Plan[]): Promise<void> {
  const deep = plans.flatMap((plan) => (plan.beneath?.depth ? { plan, address: plan.address, ...plan.beneath } : []));
  const tables = await readSubtreeTables(store, deep);
  for (const { plan, address, layers, depth } of deep) {
    const table = tables.get(address);
    plan.beneath = table && { layers, depth, table };
    if (table) continue;
    progress.note(`The base's subtree hashes for ${address} are damaged, so the account is hashed in full.`);
    plan.pending = [...layers, ...plan.pending];
  }
}

/** Leaves each plan with at most one pending layer, which belongs to this build. */
async function mergePending(build: Build, plans: readonly Plan[]): Promise<void> {
  const merging = plans.filter((plan) => plan.pending.some((layer) => layer !== plan.staged?.layer));
  if (merging.length === 0) return;
  const { store, progress } = build;
  progress.step({ task: 'Merging layers', unit: 'accounts', done: 0, total: merging.length });
  const id = build.newLayer();
  const merges = merging.map((plan) => ({
    address: plan.address,
    layers: plan.pending,
    inherits: !!plan.beneath,
  }));
  const shares = await mergeLayers(store, id, store, merges);
  for (const plan of merging) {
    const share = shares.get(plan.address);
    // A delta that came out empty is still hashed, so that its loss shows as a wrong root.
    plan.pending = share || plan.beneath ? [share ?? { id, rows: 0 }] : [];
  }
}
