// Goes through a layout and reads every value that it can name.
import { type Hex, toWord } from '../chain/hex.js';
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

export class Walk {
  readonly #batch: number;
  readonly #longest: bigint;
  #spare: bigint;

  constructor(
    private readonly slots: Slots,
    private readonly book: KeyBook,
  ) {
    this.#batch = Math.min(Math.max(slots.count, BATCH.least), BATCH.most);
    this.#longest = BigInt(slots.count) + SPARE_SLOTS;
    this.#spare = LONG_THINGS * this.#longest;
  }

  /** In the order of the variables. */
  async *from(place: Place): AsyncGenerator<Found> {
    const way = { keys: keysTo(place), breadth: 1, exists: true };
    const tops = is(place, 'struct') ? place.type.members.map((member) => memberOf(place, member)) : [place];
    for (const top of tops) yield* this.#read(this.#stops(top, way));
  }

  *#stops(place: Place, way: Way): Generator<Stop> {
    if (is(place, 'struct')) {
      for (const member of place.type.members) yield* this.#stops(memberOf(place, member), way);
    } else if (is(place, 'array') && place.type.length !== undefined) {
      yield* this.#items(place, place.type.length, {
        ...way,
        exists: way.exists && place.type.bytes <= SHORT_SLOTS * SLOT_BYTES,
      });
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
    const granted = this.#grant(wanted);
    // An item that is itself too long is still read in part.
    const count = granted === wanted ? length : ((granted + width - 1n) / width) * perSlot;
    const [breadth, exists] = [way.breadth * Number(count), way.exists && granted === wanted];
    const itemAt = itemsOf(place);
    for (let index = 0n; index < count; index++)
      yield* this.#stops(itemAt(index), { keys: [...way.keys, toWord(index)], breadth, exists });
  }

  /** How many of the slots of an array or a string to read. */
  #grant(wanted: bigint): bigint {
    if (wanted <= SHORT_SLOTS) return wanted;
    const granted = [this.#longest, this.#spare].reduce((least, limit) => (limit < least ? limit : least), wanted);
    this.#spare -= granted;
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
      const isRead = length !== undefined && this.#grant(slotsFor(length)) === slotsFor(length);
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

function* chained<Item>(lists: readonly Iterable<Item>[]): Generator<Item> {
  for (const list of lists) yield* list;
}

function keysTo({ parent, step }: Place): Hex[] {
  if (!parent) return [];
  const own = is(parent, 'mapping') ? [step as Hex] : typeof step === 'bigint' ? [toWord(step)] : [];
  return [...keysTo(parent), ...own];
}
