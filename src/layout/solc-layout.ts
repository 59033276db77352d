// solc's `storageLayout`, checked and with its types linked.
import * as z from 'zod';
import { InputError } from '../chain/errors.js';
import { figure } from '../chain/figures.js';
import { quote } from '../chain/hex.js';
import { listOf, parseInput } from '../chain/schemas.js';
import { layoutOf, type Member, type Place, partsOf, SLOT_BYTES, type StructType, type Type } from './layout.js';

const MAX_TYPE_DEPTH = 64;
const MAX_TYPES = 1000;

const count = z
  .union(
    [
      z
        .string()
        .trim()
        .regex(/^(\d{1,80}|0x[0-9a-f]{1,64})$/i, 'expected a whole number'),
      z.int().nonnegative(),
    ],
    'expected a whole number',
  )
  .transform((value) => BigInt(value));
const text = z.string().trim();
const membersSchema = listOf(
  z.object({
    label: text.regex(/^[\w$]+$/, "expected a variable's name"),
    slot: count,
    offset: count,
    type: text,
  }),
);
const typeSchema = z.object({
  encoding: text.pipe(z.enum(['inplace', 'mapping', 'dynamic_array', 'bytes'])),
  label: text,
  numberOfBytes: count.refine((bytes) => bytes > 0n, 'expected a size above 0'),
  base: text.nullish(),
  key: text.nullish(),
  value: text.nullish(),
  members: membersSchema.nullish(),
});
const layoutSchema = z.object({ storage: membersSchema, types: z.record(z.string(), typeSchema).nullish() });

type Described = z.output<typeof typeSchema>;

/** A layout does not say what a user-defined value type wraps. The ABI does, for those that it mentions. */
function wrappedTypes(abi: unknown, found = new Map<string, string>()): Map<string, string> {
  if (typeof abi !== 'object' || abi === null) return found;
  const { internalType, type } = abi as Record<string, unknown>;
  if (typeof internalType === 'string' && typeof type === 'string') {
    const [name, wrapped] = [internalType.replace(/\[.*/, ''), type.replace(/\[.*/, '')];
    // Two files may each define a type of one name.
    found.set(name, (found.get(name) ?? wrapped) === wrapped ? wrapped : '');
  }
  for (const part of Object.values(abi)) wrappedTypes(part, found);
  return found;
}

function abiTypeOf(label: string, bytes: number): string | undefined {
  if (/^(contract |address( payable)?$)/.test(label)) return bytes === 20 ? 'address' : undefined;
  if (label.startsWith('enum ')) return `uint${8 * bytes}`;
  return [`uint${8 * bytes}`, `int${8 * bytes}`, `bytes${bytes}`, 'bool'].includes(label) ? label : undefined;
}

/** Base contracts may each have a private variable of one name. Those get `#1`, `#2` and so on. */
function apart(members: Member[]): Member[] {
  const [totals, seen] = [new Map<string, number>(), new Map<string, number>()];
  const add = (counts: Map<string, number>, name: string) => counts.set(name, (counts.get(name) ?? 0) + 1).get(name);
  for (const { name } of members) add(totals, name);
  return members.map((member) =>
    totals.get(member.name) === 1 ? member : { ...member, name: `${member.name}#${add(seen, member.name)}` },
  );
}

export function parseLayout(json: unknown, abi: unknown, what: string): Place<StructType> {
  const { storage, types } = parseInput(layoutSchema, json, what);
  const described = new Map(Object.entries(types ?? {}));
  const wrapped = wrappedTypes(abi);
  const linked = new Map<string, Type>();
  const refuse = (problem: string): never => {
    throw new InputError('bad_layout', `${what} ${problem}. Save it again as the compiler wrote it.`);
  };

  function membersOf(members: z.output<typeof membersSchema>, depth: number): Member[] {
    return members.map(({ label, slot, offset, type: id }) => {
      const type = link(id, depth);
      if (offset > 0n && offset + type.bytes > SLOT_BYTES) refuse(`puts ${label} across two slots`);
      return { name: label, type, slot, shift: 8 * Number(offset) };
    });
  }

  function shapeOf({ encoding, label, numberOfBytes, base, key, value, members }: Described, depth: number) {
    if (encoding === 'bytes') return { kind: 'bytes', abi: label === 'string' ? 'string' : 'bytes' };
    if (encoding === 'dynamic_array') return { kind: 'array', item: link(base, depth) };
    if (encoding === 'mapping') {
      const keyType = link(key, depth);
      if (keyType.kind !== 'value' && keyType.kind !== 'bytes') refuse(`has the key type ${quote(keyType.label)}`);
      return { kind: 'mapping', key: keyType, value: link(value, depth) };
    }
    if (members) return { kind: 'struct', members: membersOf(members, depth) };
    const length = /\[(\d+)\]$/.exec(label)?.[1];
    if (base && length) return { kind: 'array', item: link(base, depth), length: BigInt(length) };
    if (base || numberOfBytes > SLOT_BYTES) refuse(`does not say what ${quote(label)} holds`);
    const bytes = Number(numberOfBytes);
    return {
      kind: 'value',
      bits: 8 * bytes,
      abi: abiTypeOf(label, bytes) ?? abiTypeOf(wrapped.get(label) ?? '', bytes),
    };
  }

  function link(id: string | null | undefined, depth: number): Type {
    const known = linked.get(id ?? '');
    if (known) return known;
    if (depth === MAX_TYPE_DEPTH) refuse(`passes the limit of ${MAX_TYPE_DEPTH} nested types`);
    if (linked.size === MAX_TYPES) refuse(`passes the limit of ${figure(MAX_TYPES)} types`);
    const entry = described.get(id ?? '') ?? refuse(`lacks the type ${quote(id ?? '')}`);
    // It is registered before its parts, since a struct may lead back to itself.
    const type = { label: entry.label, bytes: entry.numberOfBytes } as Type;
    linked.set(id ?? '', type);
    return Object.assign(type, shapeOf(entry, depth + 1));
  }

  const layout = layoutOf(apart(membersOf(storage, 0)));
  for (const type of linked.values()) {
    const inPlace = (outer: Type) => (outer.kind === 'struct' || 'length' in outer ? partsOf(outer) : []);
    const within = new Set(inPlace(type));
    for (const each of within) for (const part of inPlace(each)) within.add(part);
    if (within.has(type)) refuse(`has ${quote(type.label)} inside itself`);
    // The size says where the next item of an array begins.
    const parts = inPlace(type).reduce((sum, { bytes }) => sum + bytes, 0n);
    const needed = parts * (type.kind === 'array' ? (type.length ?? 0n) : 1n);
    if (needed > type.bytes) refuse(`gives ${quote(type.label)} fewer bytes than its parts take`);
  }
  return layout;
}
