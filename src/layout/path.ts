// A place by its name, such as `pools[3].owners[0x...]`.
import { InputError } from '../chain/errors.js';
import { type Address, type Hash, type Hex, parseAddress, quote, toWord } from '../chain/hex.js';
import type { StateView } from '../state/state-view.js';
import {
  type ArrayType,
  entryOf,
  is,
  itemsOf,
  type KeyType,
  lengthOf,
  type MappingType,
  memberOf,
  type Place,
  type StructType,
  UINT256,
} from './layout.js';
import {
  bitsAt,
  decodeKey,
  encodeKey,
  stringLength,
  stringOf,
  stringSlots,
  type Value,
  valueOfBits,
} from './values.js';

/** A name, a key in double or single quotes, or a bare key. */
const STEP = /\s*(?:\.\s*([\w$]+(?:#\d+)?)|\[\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|([^\]"']*?))\s*\])/gy;
const MAX_PATH_CHARACTERS = 4096;
const NAMES_SHOWN = 40;

export type Step = { name: string } | { key: string };

export interface Named {
  path: string;
  /** The keys and indexes in the path. */
  keys: Value[];
  type: string;
  slot: Hash;
}

const bad = (message: string): InputError => new InputError('bad_storage_path', message);

export function parsePath(text: string): Step[] {
  if (text.length > MAX_PATH_CHARACTERS) throw bad(`A path may have up to ${MAX_PATH_CHARACTERS} characters.`);
  const whole = `.${text.trim()}`;
  const found = [...whole.matchAll(STEP)];
  try {
    if (found.reduce((length, [step]) => length + step.length, 0) === whole.length) {
      return found.map(([, name, quoted, ...bare]) =>
        name ? { name } : { key: quoted ? JSON.parse(quoted) : (bare[0] ?? bare[1]) },
      );
    }
  } catch {}
  throw bad(`${quote(text)} is not a path. Write it like owner, balanceOf[0x...], pools[3].fee or ids["some text"].`);
}

export function nameOf(place: Place): Named {
  const keys: Value[] = [];
  let path = '';
  for (let { parent, step } = place; parent; { parent, step } = parent) {
    const { type } = parent;
    if (type.kind !== 'mapping' && typeof step === 'string') {
      path = `${parent.parent ? '.' : ''}${step}${path}`;
      continue;
    }
    const key = type.kind === 'mapping' ? decodeKey(type.key, step as Hex) : `${step}`;
    keys.unshift(key);
    path = `[${type.kind === 'mapping' && type.key.abi === 'string' ? JSON.stringify(key) : key}]${path}`;
  }
  return { path, keys, type: place.type.label, slot: toWord(place.slot) };
}

/** An account's slots in one view. One that is not proven is an error. */
export type ReadSlot = (slot: bigint) => Promise<bigint>;

export const slotReader =
  (view: StateView, address: Address): ReadSlot =>
  async (slot) =>
    BigInt(await view.storageAt(address, toWord(slot)));

function member(place: Place<StructType>, name: string): Place {
  const { members } = place.type;
  const found = members.find((each) => each.name === name);
  if (found) return memberOf(place, found);
  const namesakes = members.filter((each) => each.name.startsWith(`${name}#`)).map((each) => each.name);
  if (namesakes.length > 0) throw bad(`Several variables are named ${name}. Give one of ${namesakes.join(', ')}.`);
  const names = members.slice(0, NAMES_SHOWN).map((each) => each.name);
  const listed = `It has ${names.join(', ') || 'none'}${members.length > NAMES_SHOWN ? ' and more' : ''}.`;
  if (place.parent) throw bad(`${nameOf(place).path} has no member ${name}. ${listed}`);
  throw bad(
    `The layout has no variable ${name}. ${listed} Constants and immutables are not in storage: \`call\` them.`,
  );
}

function entry(place: Place<MappingType>, text: string): Place {
  const type = place.type.key;
  const key = encodeKey(type, type.abi === 'address' ? parseAddress(text) : text);
  if (key) return entryOf(place, key);
  const wanted =
    type.abi ?? 'a decimal number or the whole word that is hashed, since the layout does not say what the type wraps';
  throw bad(`${quote(text)} is not a key of ${nameOf(place).path}, which takes ${type.label}. Give ${wanted}.`);
}

async function item(place: Place<ArrayType>, text: string, read: ReadSlot): Promise<Place> {
  const { path } = nameOf(place);
  const index = encodeKey(UINT256, text);
  if (!index) throw bad(`${quote(text)} is not an index of ${path}. Give a whole number.`);
  const length = place.type.length ?? (await read(place.slot));
  if (BigInt(index) < length) return itemsOf(place)(BigInt(index));
  throw bad(`${path} has no item ${BigInt(index)}, since its length is ${length}.`);
}

export async function findPlace(layout: Place, steps: readonly Step[], read: ReadSlot): Promise<Place> {
  let place = layout;
  for (const step of steps) {
    const at = place;
    if ('name' in step && is(at, 'struct')) place = member(at, step.name);
    else if ('key' in step && is(at, 'mapping')) place = entry(at, step.key);
    else if ('key' in step && is(at, 'array')) place = await item(at, step.key, read);
    else if ('name' in step && step.name === 'length' && is(at, 'array') && at.type.length === undefined)
      place = lengthOf(at);
    else {
      const what = 'name' in step ? `member ${step.name}` : 'keys or items';
      throw bad(`${nameOf(at).path} has the type ${at.type.label}, and so no stored ${what}.`);
    }
  }
  return place;
}

export const isOneValue = (place: Place): place is Place<KeyType> => is(place, 'value') || is(place, 'bytes');

/** Null, if the slot of a string holds something else. */
export async function readValue(place: Place<KeyType>, read: ReadSlot): Promise<Value | null> {
  const { type } = place;
  const head = await read(place.slot);
  if (type.kind === 'value') return valueOfBits(type, bitsAt({ ...place, type }, head));
  const length = stringLength(head);
  if (length === undefined) return null;
  return stringOf(type, length, await Promise.all(stringSlots({ ...place, type }, length).map(read)));
}
