import { addressesOf, findAccount, listAddresses } from '../chain/accounts.js';
import { getOrAdd } from '../chain/collections.js';
import { InputError } from '../chain/errors.js';
import type { Address, Hash } from '../chain/hex.js';
import type { Change } from '../state/changes.js';
import type { StateView } from '../state/state-view.js';
import { UntrackedError } from '../state/untracked.js';
import type { KeyBook } from './keys.js';
import { is, type KeyType, type Place } from './layout.js';
import type { LayoutFile } from './layout-file.js';
import { nameOf, readValue, slotReader } from './path.js';
import { hashedSlot, type Slots, slotsOf } from './slots.js';
import { bitsAt, type Value, valueOfBits } from './values.js';
import { Walk } from './walk.js';

/** So many changed slots are named by one walk through the layout. */
const SLOTS_PER_WALK = 250_000;

export interface VariableChange {
  path: string;
  type: string;
  /** Null where the value is not known. A long string has the two only at the first of its changed slots. */
  from?: Value | null;
  to?: Value | null;
}

type SlotChange = Change & { kind: 'slot' };
/** `variables` is empty where the slot has no name. */
export type NamedChange = Change & { variables?: VariableChange[] };

export interface Naming {
  layout: Place;
  /** Those that have the layout. */
  accounts: ReadonlySet<Address>;
  keysOf(address: Address): Promise<KeyBook>;
}

/** The accounts that a layout must be meant for: those with its contract's code, or else all, if they have one code. */
export async function accountsWith({ hasCode }: LayoutFile, views: readonly StateView[]): Promise<Address[]> {
  const stored = views.flatMap((view) =>
    view.accounts.filter(({ slot_count }) => slot_count > 0).map(({ address }) => view.account(address)),
  );
  const accounts = await Promise.all(stored);
  const matching = accounts.filter(({ code }) => hasCode?.(code));
  if (matching.length > 0) return addressesOf(matching);
  if (new Set(accounts.map(({ codeHash }) => codeHash)).size <= 1) return addressesOf(accounts);
  const listed = listAddresses([...new Set(addressesOf(accounts))]);
  throw new InputError('bad_usage', `The layout may be that of ${listed}. Say which with --address.`);
}

/** Only the changed slots are wanted, so no other is read unless it says where more lie. */
function onlyChanged(all: Slots, changed: ReadonlySet<Hash>): Slots {
  const unnamed = new Set(changed);
  return {
    count: all.count,
    hasZeros: true,
    get unnamed() {
      return unnamed.size;
    },
    async read(slots, leadsOn) {
      const values = slots.map((slot): bigint | undefined => {
        const key = hashedSlot(slot);
        unnamed.delete(key);
        // The walk need only know that the slot is there, since the change has its values.
        return changed.has(key) ? 0n : undefined;
      });
      const needed = [...slots.keys()].filter(leadsOn);
      const words = await all.read(
        needed.map((at) => slots[at] as bigint),
        () => true,
      );
      for (const [index, at] of needed.entries()) values[at] = words[index];
      return values;
    },
  };
}

async function* withNames(
  views: StateView[],
  layout: Place,
  book: KeyBook,
  changes: SlotChange[],
): AsyncGenerator<NamedChange> {
  const [{ address, storage }] = changes as [SlotChange];
  const changed = new Set(changes.map(({ hashed_slot }) => hashed_slot));
  const holding = (view: StateView) => findAccount(view.accounts, address)?.storage === (storage ?? 'complete');
  const places = new Map<Hash, Map<string, Place<KeyType>>>();
  // An array or a string may have shrunk or grown, so either view may be the only one to reach a slot.
  for (const view of views.filter(holding)) {
    for await (const { place, slots } of new Walk(onlyChanged(await slotsOf(view, address), changed), book).from(
      layout,
    )) {
      for (const key of slots.map(hashedSlot).filter((key) => changed.has(key)))
        getOrAdd(places, key, () => new Map()).set(nameOf(place).path, place);
    }
  }

  const unknown = (error: unknown) => (error instanceof UntrackedError ? null : Promise.reject(error));
  const shown = new Set<string>();
  for (const change of changes) {
    const variables: VariableChange[] = [];
    for (const [path, place] of places.get(change.hashed_slot) ?? []) {
      const named = { path, type: place.type.label };
      if (is(place, 'value')) {
        const [from, to] = [change.from, change.to].map(
          (word) => word && valueOfBits(place.type, bitsAt(place, BigInt(word))),
        );
        if (from !== to) variables.push({ ...named, from, to });
      } else if (shown.size === shown.add(path).size) variables.push(named);
      else {
        const [from, to] = await Promise.all(
          views.map((view) => (holding(view) ? readValue(place, slotReader(view, address)).catch(unknown) : null)),
        );
        variables.push({ ...named, from, to });
      }
    }
    yield { ...change, variables };
  }
}

/** The same changes, in the same order. Those of slots get the variables that differ in them. */
export async function* nameChanges(
  views: [from: StateView, to: StateView],
  changes: AsyncIterable<Change>,
  { layout, accounts, keysOf }: Naming,
): AsyncGenerator<NamedChange> {
  let pending: SlotChange[] = [];
  let keys: { address: Address; book: KeyBook } | undefined;
  async function* flush(): AsyncGenerator<NamedChange> {
    if (keys && pending.length > 0) yield* withNames(views, layout, keys.book, pending);
    pending = [];
  }
  for await (const change of changes) {
    const { address } = change;
    const isNamed = change.kind === 'slot' && accounts.has(address);
    if (!isNamed || address !== keys?.address || pending.length === SLOTS_PER_WALK) yield* flush();
    if (isNamed && address !== keys?.address) keys = { address, book: await keysOf(address) };
    if (isNamed) pending.push(change);
    else yield change.kind === 'slot' ? { ...change, variables: [] } : change;
  }
  yield* flush();
}
