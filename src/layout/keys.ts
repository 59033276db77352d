// Guesses at the keys of mappings. A wrong guess costs only time, since its hash matches no slot.
import { getOrAdd } from '../chain/collections.js';
import { type Address, type Hex, padWord, toWord } from '../chain/hex.js';
import type { BlockLog } from '../chain/logs.js';
import { type KeyType, partsOf, type Type, typesIn, type ValueType } from './layout.js';
import { guessKeys, isKeyOf } from './values.js';

/** Keys, and places of keys in groups. Each takes about a hundred bytes. */
export const MAX_KEYS = 5_000_000;
/** The words of a log or the cells of a row that count as one group. */
const GROUP_SIZE = 64;
/** A nested mapping is tried with every key under every other, as long as that makes no more entries than this. */
const MAX_CROSSED = 500_000;
/** So many mappings side by side, as in a short array, are each tried with every key. */
const ALWAYS_CROSSED = 16;
/** An address that begins with this many zeros is taken for an amount, where it stands in a log's data. */
const AMOUNT = `0x${'0'.repeat(36)}`;

const idOf = ({ abi, bytes }: KeyType): string => abi ?? `${bytes}`;
const mappingsIn = (type: Type) => typesIn(type).filter((each) => each.kind === 'mapping');

/** How a place was reached. */
export interface Trail {
  /** The keys and indexes on the way, as they are hashed. */
  keys: readonly Hex[];
  /** How many places were tried beside it. */
  breadth: number;
}

/** Keys by their type. Those that came together, in one log or one row, are a **group**, for nested mappings. */
export class KeyBook {
  readonly #byType = new Map<string, { type: KeyType; keys: Set<Hex> }>();
  readonly #groups: Map<Hex, Hex[][]> | undefined;
  readonly #seen = new Set<string>();
  readonly #tracked: Hex[];
  /** Whether an array holds mappings, so that a number in a row may be its index. */
  readonly #hasIndexes: boolean;
  #size = 0;
  /** Whether some nested mapping has been tried with only some of the keys. */
  hasNarrowed = false;

  constructor(layout: Type, tracked: readonly Address[]) {
    for (const { key } of mappingsIn(layout)) this.#byType.set(idOf(key), { type: key, keys: new Set() });
    const leadsToMapping = (kind: Type['kind']) =>
      typesIn(layout).some((type) => type.kind === kind && partsOf(type).flatMap(mappingsIn).length > 0);
    this.#hasIndexes = leadsToMapping('array');
    if (this.#hasIndexes || leadsToMapping('mapping')) this.#groups = new Map();
    this.#tracked = tracked.map(padWord);
    for (const word of this.#tracked) this.#addWord(word, (type) => type.bits >= 160);
    // A type of one byte has few enough values to try them all.
    for (let byte = 0n; byte < 256n; byte++) {
      for (const value of [byte, byte << 248n, BigInt.asUintN(256, -byte)])
        this.#addWord(toWord(value), ({ bits }) => bits === 8);
    }
  }

  get types(): KeyType[] {
    return [...this.#byType.values()].map(({ type }) => type);
  }

  get isFull(): boolean {
    return this.#size > MAX_KEYS;
  }

  /** Takes each text as a key of every type that it could be, and gives the texts that could be none. */
  addRow(texts: readonly string[]): string[] {
    const group: Hex[] = [];
    const unused = texts.filter((text) => {
      const before = group.length;
      for (const { type, keys } of this.#byType.values())
        for (const key of guessKeys(type, text)) group.push(this.#add(keys, key));
      return group.length === before;
    });
    const indexes = this.#hasIndexes
      ? texts.filter((text) => /^\d{1,9}$/.test(text)).map((text) => toWord(BigInt(text)))
      : [];
    if (texts.length <= GROUP_SIZE) this.#addGroup([...group, ...indexes]);
    return unused;
  }

  addLog({ topics, data }: Pick<BlockLog, 'topics' | 'data'>): void {
    const group: Hex[] = [];
    // The first topic is the event's own, unless it is anonymous. Then it is seldom a key.
    for (const topic of topics.slice(1)) {
      this.#addWord(topic, () => true);
      group.push(topic);
    }
    for (let at = 2; at + 64 <= data.length; at += 64) {
      const word: Hex = `0x${data.slice(at, at + 64)}`;
      const isKey = this.#addWord(word, ({ abi }) => abi !== 'address' || !word.startsWith(AMOUNT));
      if (isKey && group.length < GROUP_SIZE) group.push(word);
    }
    this.#addGroup(group);
  }

  /** The keys to try in a mapping of this key type. */
  keysAfter({ keys, breadth }: Trail, type: KeyType): ReadonlySet<Hex> {
    const all = this.#byType.get(idOf(type))?.keys ?? new Set();
    if (breadth <= ALWAYS_CROSSED || breadth * all.size <= MAX_CROSSED) return all;
    this.hasNarrowed = true;
    const last = keys.at(-1) as Hex;
    const groups = this.#groups?.get(last)?.filter((group) => keys.every((key) => group.includes(key))) ?? [];
    const tracked = breadth * this.#tracked.length <= MAX_CROSSED ? this.#tracked : [];
    // An owner is often its own spender. In a struct that holds itself, that guess would be made again at every level.
    const again = keys.at(-2) === last ? [] : [last];
    return new Set([...again, ...groups.flat(), ...tracked].filter((key) => all.has(key)));
  }

  #addWord(word: Hex, wants: (type: ValueType) => boolean): boolean {
    let isKey = false;
    for (const { type, keys } of this.#byType.values()) {
      if (type.kind !== 'value' || !wants(type) || !(keys.has(word) || isKeyOf(type, word))) continue;
      this.#add(keys, word);
      isKey = true;
    }
    return isKey;
  }

  #add(keys: Set<Hex>, key: Hex): Hex {
    this.#size -= keys.size - keys.add(key).size;
    return key;
  }

  #addGroup(keys: readonly Hex[]): void {
    const group = this.#groups ? [...new Set(keys)] : [];
    if (!this.#groups || group.length < 2 || this.#seen.size === this.#seen.add(group.join()).size) return;
    this.#size += group.length;
    for (const key of group) getOrAdd(this.#groups, key, () => []).push(group);
  }
}
