import pMap from 'p-map';
import type { LayerRef, ManifestAccount } from '../../catalog/manifest.js';
import { EMPTY_ROOT } from '../../chain/hex.js';
import { mergeLayers } from '../layers/layer.js';
import { layersToKeep, mostlyDeadLayers, totalRows } from '../layers/merge-plan.js';
import { readSubtreeTable } from '../layers/subtree-table.js';
import type { Build, StagedAccount } from './build.js';
import { type HashedStack, hashStack, type VerifiedLayers } from './hash-stack.js';

/** An account's verified lower layers, and the layers that are to become its one new layer. */
interface Plan {
  staged: StagedAccount;
  inherited?: ManifestAccount;
  beneath?: VerifiedLayers;
  pending: LayerRef[];
}

interface Hashed {
  /** In the order of the staged accounts. */
  stacks: HashedStack[];
  hashedLeaves: number;
}

const SMALL_ACCOUNTS_AT_ONCE = 4;
const LARGE_ROWS = 50_000;

/** Gives each account its final stack of layers, merging where they have piled up, and hashes what is new in it. */
export async function mergeAndHash(build: Build, accounts: readonly StagedAccount[], full: boolean): Promise<Hashed> {
  const { store, base, progress } = build;
  const inBase = new Map(base?.accounts.map((account) => [account.address, account]));
  const inherited = accounts.map((account) => (account.inherits ? inBase.get(account.address) : undefined));
  const oldStacks = inherited.map((account) => account?.layers ?? []);
  const dead = mostlyDeadLayers(oldStacks, base?.layer_rows ?? {});
  const plans = await pMap(accounts, (staged, at) => planAccount(build, staged, inherited[at], full, dead), {
    concurrency: SMALL_ACCOUNTS_AT_ONCE,
  });
  await mergePending(build, plans);

  const isFresh = plans.every((plan) => !plan.beneath);
  const total = isFresh ? totalRows(plans.flatMap((plan) => plan.pending)) : undefined;
  let hashedLeaves = 0;
  const onLeaves = (count: number): void => {
    hashedLeaves += count;
    progress.step({ task: 'Hashing', unit: 'slots', done: hashedLeaves, total });
  };
  const stacks = new Map<Plan, HashedStack>();
  const hash = async (plan: Plan): Promise<void> => {
    const [top] = plan.pending;
    stacks.set(plan, top ? await hashStack(store, plan.staged.address, plan.beneath, top, onLeaves) : unchanged(plan));
  };
  // A large account keeps every core busy by itself, and several at once would only multiply the memory.
  const isLarge = (plan: Plan): boolean => totalRows([...(plan.beneath?.layers ?? []), ...plan.pending]) > LARGE_ROWS;
  const small = plans.filter((plan) => !isLarge(plan));
  await pMap(small, hash, { concurrency: SMALL_ACCOUNTS_AT_ONCE });
  for (const plan of plans.filter(isLarge)) await hash(plan);
  return { stacks: plans.map((plan) => stacks.get(plan) as HashedStack), hashedLeaves };
}

async function planAccount(
  { store, progress }: Build,
  staged: StagedAccount,
  inherited: ManifestAccount | undefined,
  full: boolean,
  dead: ReadonlySet<string>,
): Promise<Plan> {
  const old = inherited?.layers ?? [];
  const stack = [...old, ...(staged.layer ? [staged.layer] : [])];
  const keep = full ? 0 : Math.min(layersToKeep(stack, dead), old.length);
  if (!inherited || keep === 0) return { staged, pending: stack };
  const beneath = { layers: old.slice(0, keep), depth: inherited.depth };
  const plan = { staged, inherited, beneath, pending: stack.slice(keep) };
  if (plan.pending.length === 0 || beneath.depth === 0) return plan;
  const table = await readSubtreeTable(store, staged.address, beneath.layers);
  if (table) return { ...plan, beneath: { ...beneath, table } };
  progress.note(`The base's subtree hashes for ${staged.address} are damaged, so the account is hashed in full.`);
  return { staged, pending: stack };
}

/** Leaves each plan with at most one pending layer, which belongs to this build. */
async function mergePending(build: Build, plans: readonly Plan[]): Promise<void> {
  const merging = plans.filter((plan) => plan.pending.some((layer) => layer !== plan.staged.layer));
  if (merging.length === 0) return;
  const { store, progress } = build;
  progress.step({ task: 'Merging layers', unit: 'accounts', done: 0, total: merging.length });
  const id = build.newLayer();
  const merges = merging.map((plan) => ({
    address: plan.staged.address,
    layers: plan.pending,
    inherits: !!plan.beneath,
  }));
  const shares = await mergeLayers(store, id, store.database, merges);
  for (const plan of merging) {
    const share = shares.get(plan.staged.address);
    // A delta that came out empty is still hashed, so that its loss shows as a wrong root.
    plan.pending = share || plan.beneath ? [share ?? { id, rows: 0 }] : [];
  }
}

function unchanged({ inherited }: Plan): HashedStack {
  return {
    root: inherited?.storage_root ?? EMPTY_ROOT,
    slotCount: inherited?.slot_count ?? 0,
    unknownSlotCount: inherited?.unknown_slot_count ?? 0,
    depth: inherited?.depth ?? 0,
    layers: inherited?.layers ?? [],
    subtreeRows: Buffer.alloc(0),
  };
}
