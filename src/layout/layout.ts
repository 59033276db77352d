// A contract's storage layout, as solc describes it, and where it puts each thing.
import { type Hex, toWord } from '../chain/hex.js';
import { hashHex } from '../trie/kernel.js';

interface Sized {
  /** As the source spells it. */
  label: string;
  bytes: bigint;
}

/** A type that fits in a slot. `abi` is what a getter returns it as, where the layout says. */
export interface ValueType extends Sized {
  kind: 'value';
  abi?: string;
  bits: number;
}

export interface BytesType extends Sized {
  kind: 'bytes';
  abi: 'string' | 'bytes';
}

export interface ArrayType extends Sized {
  kind: 'array';
  item: Type;
  /** A dynamic array has none here: its length is in its slot. */
  length?: bigint;
}

export interface MappingType extends Sized {
  kind: 'mapping';
  key: KeyType;
  value: Type;
  /** What is hashed for an entry's slot, where that is not as in Solidity. */
  preimage?(key: Hex): Hex;
  /** How many bits up its slot a value lies. */
  shift?: number;
}

export interface StructType extends Sized {
  kind: 'struct';
  members: Member[];
}

export type KeyType = ValueType | BytesType;
export type Type = KeyType | ArrayType | MappingType | StructType;

export interface Member {
  name: string;
  type: Type;
  slot: bigint;
  shift: number;
}

/** A variable, or a part of one. The layout itself is a place too: a struct at slot 0. */
export interface Place<Of extends Type = Type> {
  type: Of;
  slot: bigint;
  /** How many bits up its slot it lies. */
  shift: number;
  parent?: Place;
  /** The way from the parent: a member's name, an index, or a key as it is hashed. */
  step?: string | bigint;
}

export const SLOT_BYTES = 32n;
export const UINT256: ValueType = { kind: 'value', label: 'uint256', abi: 'uint256', bytes: SLOT_BYTES, bits: 256 };

const wrapped = (slot: bigint): bigint => BigInt.asUintN(256, slot);
const hashOf = (preimage: Hex): bigint => BigInt(hashHex(preimage));

export const slotsFor = (bytes: bigint): bigint => (bytes + SLOT_BYTES - 1n) / SLOT_BYTES;

export const is = <Kind extends Type['kind']>(place: Place, kind: Kind): place is Place<Type & { kind: Kind }> =>
  place.type.kind === kind;

export const layoutOf = (members: Member[]): Place<StructType> => ({
  type: { kind: 'struct', label: 'contract', bytes: 0n, members },
  slot: 0n,
  shift: 0,
});

export function memberOf(parent: Place<StructType>, { name, type, slot, shift }: Member): Place {
  return { type, slot: wrapped(parent.slot + slot), shift, parent, step: name };
}

export function entryOf(parent: Place<MappingType>, key: Hex): Place {
  const { value, preimage, shift = 0 } = parent.type;
  const slot = hashOf(preimage?.(key) ?? `${key}${toWord(parent.slot).slice(2)}`);
  return { type: value, slot, shift, parent, step: key };
}

/** A dynamic array's own slot. */
export const lengthOf = (parent: Place<ArrayType>): Place<ValueType> => ({
  type: UINT256,
  slot: parent.slot,
  shift: 0,
  parent,
  step: 'length',
});

/** The slot `index` of the content of a dynamic array, or of a long string, whose own slot is given. */
export function contentSlots({ slot }: Place): (index: bigint) => bigint {
  const first = hashOf(toWord(slot));
  return (index) => wrapped(first + index);
}

/** Small items share slots, and none lies across two. */
export const itemsPerSlot = ({ item }: ArrayType): bigint => (item.bytes < SLOT_BYTES ? SLOT_BYTES / item.bytes : 1n);

export function itemsOf(parent: Place<ArrayType>): (index: bigint) => Place {
  const { item, length } = parent.type;
  const slotAt = length === undefined ? contentSlots(parent) : (index: bigint) => wrapped(parent.slot + index);
  const [perSlot, width] = [itemsPerSlot(parent.type), slotsFor(item.bytes)];
  return (index) => {
    const shift = Number((index % perSlot) * item.bytes * 8n);
    return { type: item, slot: slotAt((index / perSlot) * width), shift, parent, step: index };
  };
}

/** The types that lie directly in a type, or that it leads to. */
export function partsOf(type: Type): Type[] {
  if (type.kind === 'struct') return type.members.map((member) => member.type);
  return type.kind === 'array' ? [type.item] : type.kind === 'mapping' ? [type.value] : [];
}

/** A type and all that it leads to, each once. */
export function typesIn(type: Type): Type[] {
  const found = new Set([type]);
  for (const each of found) for (const part of partsOf(each)) found.add(part);
  return [...found];
}
