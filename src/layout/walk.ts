// Goes through a layout and reads every value that it can name.
import { getOrAdd } from '../chain/collections.js';
import { InputError } from '../chain/errors.js';
import { figure } from '../chain/figures.js';
import { type Hex, quote, toWord } from '../chain/hex.js';
import type { KeyBook, Trail } from './keys.js';
import {
  type ArrayType,
  type BytesType,
  entryOf,
  is,
  itemsOf,
  itemsPerSlot,
  type KeyType,
  lengthOf,
  memberOf,
  type Place,
  SLOT_BYTES,
  slotsFor,
  type Type,
  typesIn,
} from './layout.js';
import type { Slots } from './slots.js';
import { bitsAt, stringLength, stringOf, stringSlots, type Value, valueOfBits } from './values.js';

/** A batch may touch every bucket, so a large account is read fewer times over if batches are large. */
const BATCH = { least: 4096, most: 262_144 };
/** A struct may hold a mapping of itself. */
const MAX_KEYS_IN_PATH = 8;
/** An array of up to so many slots is read whole, and listed with its zeros. */
const SHORT_SLOTS = 32n;
/** A longer one may take so many slots more than the account has, since those that are zero are not stored. */
const SPARE_SLOTS = 2n ** 17n;
/** With a wrong layout any value can pass for a length. So all long things together get this many times what one may take. */
const LONG_THINGS = 8n;
/** Structs in structs, and mappings that lead back to their struct, multiply: a few lines can describe billions of values. */
const MAX_VALUES_PER_KEY = 100_000;

export interface Found {
  place: Place<KeyType>;
  /** Null, if the slot of a string holds something else. */
  value: Value | null;
  /** The slots that it takes. */
  slots: bigint[];
}

interface Way extends Trail {
  /** Whether what lies here is known to be in use, unlike an entry of a mapping. Then its zeros are listed too. */
  exists: boolean;
}

/** A place with a slot of its own: a value, a string or a dynamic array. */
interface Stop {
  place: Place;
  way: Way;
}

type Length = 'fixed' | 'stored';

export class Walk {
  readonly #batch: number;
  readonly #longest: bigint;
  /** A fixed array in a mapping is read under every key that is tried, and must leave enough for what is known to be there. */
  readonly #spare: Record<Length, bigint>;

  constructor(
    private readonly slots: Slots,
    private readonly book: KeyBook,
  ) {
    this.#batch = Math.min(Math.max(slots.count, BATCH.least), BATCH.most);
    this.#longest = BigInt(slots.count) + SPARE_SLOTS;
    this.#spare = { fixed: LONG_THINGS * this.#longest, stored: LONG_THINGS * this.#longest };
  }

  /** In the order of the variables. */
  async *from(place: Place): AsyncGenerator<Found> {
    assertListable(place.type);
    const way = { keys: keysTo(place), breadth: 1, exists: true };
    const tops = is(place, 'struct') ? place.type.members.map((member) => memberOf(place, member)) : [place];
    for (const top of tops) yield* this.#read(this.#stops(top, way));
  }

  *#stops(place: Place, way: Way): Generator<Stop> {
    if (is(place, 'struct')) {
      for (const member of place.type.members) yield* this.#stops(memberOf(place, member), way);
    } else if (is(place, 'array') && place.type.length !== undefined) {
      yield* this.#items(place, place.type.length, { ...way, exists: way.exists && isShort(place.type) });
    } else if (is(place, 'mapping')) {
      if (way.keys.length >= MAX_KEYS_IN_PATH) return;
      const keys = this.book.keysAfter(way, place.type.key);
      const breadth = way.breadth * keys.size;
      for (const key of keys) {
        if (this.slots.unnamed === 0) return;
        yield* this.#stops(entryOf(place, key), { keys: [...way.keys, key], breadth, exists: false });
      }
    } else yield { place, way };
  }

  *#items(place: Place<ArrayType>, length: bigint, way: Way): Generator<Stop> {
    const [perSlot, width] = [itemsPerSlot(place.type), slotsFor(place.type.item.bytes)];
    const wanted = ((length + perSlot - 1n) / perSlot) * width;
    const granted = this.#grant(wanted, place.type.length === undefined ? 'stored' : 'fixed');
    // An item that is itself too long is still read in part.
    const count = granted === wanted ? length : ((granted + width - 1n) / width) * perSlot;
    const [breadth, exists] = [way.breadth * Number(count), way.exists && granted === wanted];
    const itemAt = itemsOf(place);
    for (let index = 0n; index < count; index++)
      yield* this.#stops(itemAt(index), { keys: [...way.keys, toWord(index)], breadth, exists });
  }

  /** How many of the slots of an array or a string to read. */
  #grant(wanted: bigint, length: Length): bigint {
    if (wanted <= SHORT_SLOTS) return wanted;
    const granted = [this.#longest, this.#spare[length]].reduce(
      (least, limit) => (limit < least ? limit : least),
      wanted,
    );
    this.#spare[length] -= granted;
    return granted;
  }

  async *#read(stops: Iterable<Stop>): AsyncGenerator<Found> {
    let batch: Stop[] = [];
    for (const stop of stops) {
      if (batch.push(stop) < this.#batch) continue;
      yield* this.#readBatch(batch);
      batch = [];
    }
    if (batch.length > 0) yield* this.#readBatch(batch);
  }

  async *#readBatch(batch: readonly Stop[]): AsyncGenerator<Found> {
    const words = await this.slots.read(
      batch.map(({ place }) => place.slot),
      (at) => batch[at]?.place.type.kind !== 'value',
    );
    const held = batch.flatMap(({ place, way }, at) => {
      const word = words[at];
      const bits = word !== undefined && is(place, 'value') ? bitsAt(place, word) : word;
      return bits === undefined || (bits === 0n && !way.exists && !this.slots.hasZeros) ? [] : { place, way, bits };
    });
    const strings = await this.#strings(
      held.flatMap(({ place, bits }) => (is(place, 'bytes') ? { place, head: bits } : [])),
    );
    const arrays: Generator<Stop>[] = [];
    for (const { place, way, bits } of held) {
      const slots = [place.slot];
      if (is(place, 'value')) yield { place, slots, value: valueOfBits(place.type, bits) };
      else if (is(place, 'array')) {
        yield { place: lengthOf(place), slots, value: `${bits}` };
        // Of the keys that were tried, only those that lead to an array go on.
        arrays.push(
          this.#items(place, bits, { ...way, breadth: Math.min(way.breadth, this.slots.count), exists: true }),
        );
      } else yield* strings.get(place) ?? [];
    }
    if (arrays.length > 0) yield* this.#read(chained(arrays));
  }

  /** A string gives nothing if some of its slots are not known. */
  async #strings(heads: readonly { place: Place<BytesType>; head: bigint }[]): Promise<Map<Place, Found[]>> {
    const strings = heads.map(({ place, head }) => {
      const length = stringLength(head);
      const isRead = length !== undefined && this.#grant(slotsFor(length), 'stored') === slotsFor(length);
      return { place, length: isRead ? length : undefined, slots: isRead ? stringSlots(place, length) : [] };
    });
    const all = strings.flatMap(({ slots }) => slots);
    const words = all.length > 0 ? await this.slots.read(all, () => true) : [];
    let end = 0;
    return new Map(
      strings.map(({ place, length, slots }) => {
        end += slots.length;
        const own = words.slice(end - slots.length, end).filter((word) => word !== undefined);
        const value = length === undefined ? null : stringOf(place.type, length, own);
        return [place, own.length === slots.length ? [{ place, value, slots: [place.slot, ...slots] }] : []];
      }),
    );
  }
}

const isShort = ({ bytes }: ArrayType): boolean => bytes <= SHORT_SLOTS * SLOT_BYTES;

function assertListable(outermost: Type): void {
  const counted = new Map<Type, number[]>();
  /** With one key in each mapping, and one item in each long array. */
  function valuesIn(type: Type, keys: number): number {
    const known = getOrAdd(counted, type, (): number[] => []);
    if (known[keys] !== undefined) return known[keys];
    let count = 1;
    if (type.kind === 'struct') for (const member of type.members) count += valuesIn(member.type, keys);
    else if (type.kind === 'mapping' && keys < MAX_KEYS_IN_PATH) count = valuesIn(type.value, keys + 1);
    else if (type.kind === 'array' && type.length !== undefined)
      count = valuesIn(type.item, keys) * (isShort(type) ? Number(type.length) : 1);
    known[keys] = count;
    return count;
  }
  const large = typesIn(outermost).find((type) => valuesIn(type, 0) > MAX_VALUES_PER_KEY);
  if (!large) return;
  throw new InputError(
    'bad_layout',
    `The layout's ${quote(large.label)} has more than ${figure(MAX_VALUES_PER_KEY)} values, the most to list. Give \`storage\` a path to a part of it.`,
  );
}

function* chained<Item>(lists: readonly Iterable<Item>[]): Generator<Item> {
  for (const list of lists) yield* list;
}

function keysTo({ parent, step }: Place): Hex[] {
  if (!parent) return [];
  const own = is(parent, 'mapping') ? [step as Hex] : typeof step === 'bigint' ? [toWord(step)] : [];
  return [...keysTo(parent), ...own];
}
