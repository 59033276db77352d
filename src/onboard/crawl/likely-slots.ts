import { type Hash, type Hex, keccak, toBytes, toWord } from '../../chain/hex.js';
import { hashHex } from '../../trie/kernel.js';
import { type Probe, ProbeIndex, probesOf } from './probe-index.js';

/** Some 100 MB. */
const MAX_GUESSES = 400_000;
const MAX_NAMED_ADDRESSES = 1024;
const VARIABLES = 256;
const ARRAYS = 64;
/** How far to look on either side of a slot that exists, for the fields of a struct or the elements of an array. */
const NEIGHBOURS = [-4n, -3n, -2n, -1n, 1n, 2n, 3n, 4n];
const ELEMENT_WORDS = [1n, 2n, 3n, 4n];

const run = (first: bigint, count: number): bigint[] => Array.from({ length: count }, (_, at) => first + BigInt(at));
const hashOfText = (text: string): bigint => BigInt(keccak(Buffer.from(text)));
const hashOfWords = (...words: bigint[]): bigint =>
  BigInt(hashHex(`0x${words.map((word) => toWord(word).slice(2)).join('')}`));

/** ERC-7201: where an upgradeable OpenZeppelin contract keeps its variables. */
const namespace = (name: string): bigint =>
  BigInt(keccak(toBytes(toWord(hashOfText(`openzeppelin.storage.${name}`) - 1n)))) & ~0xffn;

/** Where Solidity mappings often are. 51, 101, 151 and 201 follow OpenZeppelin's storage gaps. */
const MAPPINGS = [...run(0n, 16), 51n, 101n, 151n, 201n, namespace('ERC20'), namespace('ERC721') + 3n];
/** Vyper hashes the mapping's slot before the key. */
const VYPER_MAPPINGS = run(0n, 8);

const entriesOf = (address: bigint): bigint[] => [
  ...MAPPINGS.map((mapping) => hashOfWords(address, mapping)),
  ...VYPER_MAPPINGS.map((mapping) => hashOfWords(mapping, address)),
];

/** An address at either end of a packed word. A smaller number is an amount, and a longer one a hash or text. */
function addressesIn(value: bigint): bigint[] {
  const bytes = Math.ceil(value.toString(16).length / 2);
  if (bytes < 18 || bytes > 30) return [];
  return bytes <= 20 ? [value] : [BigInt.asUintN(160, value), value >> BigInt(8 * (bytes - 20))];
}

/** The slots that one which exists suggests: its neighbours, and the data of an array or a long string. */
function suggestedBy(slot: bigint, value: bigint): bigint[] {
  const neighbours = NEIGHBOURS.map((step) => slot + step);
  if (value >= 2n ** 32n) return neighbours;
  const data = hashOfWords(slot);
  // An array changes at its end, which a refetch would not reach from the start.
  const ends = slot < VARIABLES ? ELEMENT_WORDS.map((words) => data + value * words - 1n) : [];
  return [...neighbours, data, data + 1n, ...ends];
}

const asProbes = (slots: readonly bigint[]): Probe[] =>
  probesOf(slots.map((slot) => toWord(BigInt.asUintN(256, slot))));

/** The slots that any contract may use, and the entries of these addresses in its mappings. */
export function commonSlots(addresses: readonly Hex[]): ProbeIndex {
  const named = addresses.slice(0, MAX_NAMED_ADDRESSES).map(BigInt);
  const few = named.slice(0, 8);
  const allowances = few.flatMap((owner) =>
    run(0n, 8).flatMap((mapping) => few.map((spender) => hashOfWords(spender, hashOfWords(owner, mapping)))),
  );
  const slots = [
    ...run(0n, VARIABLES),
    ...run(0n, ARRAYS).flatMap((array) => run(hashOfWords(array), 4)),
    ...['implementation', 'admin', 'beacon', 'rollback'].map((name) => hashOfText(`eip1967.proxy.${name}`) - 1n),
    ...['ERC20', 'ERC721', 'Ownable', 'Initializable', 'Pausable', 'ReentrancyGuard'].flatMap((name) =>
      run(namespace(name), 6),
    ),
    // Mappings keyed by a small number, and the zero and dead addresses.
    ...[0n, 1n, 2n, 0xdeadn, ...named].flatMap(entriesOf),
    ...allowances,
  ];
  const index = new ProbeIndex();
  for (const probe of asProbes(slots)) index.add(probe);
  return index;
}

/**
 * Guesses at the slots of a crawl, and grows with every leaf. A guess is asked for only where it leads to an unseen
 * node, so a wrong one wastes no request.
 */
export class LikelySlots {
  readonly #guesses = new ProbeIndex();
  readonly #addresses = new Set<bigint>();
  /** The values of leaves whose slots no guess has hit yet. */
  readonly #unnamed = new Map<string, Hash>();

  constructor(
    private readonly common: ProbeIndex,
    addresses: readonly Hex[],
  ) {
    this.#guess(this.#entriesOfNew(addresses.slice(0, MAX_NAMED_ADDRESSES).map(BigInt)));
  }

  find(prefix: string): Probe | undefined {
    return this.common.find(prefix) ?? this.#guesses.find(prefix);
  }

  /** Takes in a leaf, with its slot if that is known from elsewhere. */
  learn(key: string, value: Hash, slot = this.find(key)?.slot): void {
    if (this.#guesses.size >= MAX_GUESSES) return;
    if (slot === undefined) this.#unnamed.set(key, value);
    else this.#guess(suggestedBy(BigInt(slot), BigInt(value)));
    this.#guess(this.#entriesOfNew(addressesIn(BigInt(value))));
  }

  #entriesOfNew(addresses: readonly bigint[]): bigint[] {
    return addresses.flatMap((address) => {
      if (this.#addresses.has(address)) return [];
      this.#addresses.add(address);
      return entriesOf(address);
    });
  }

  /** A guess that names an earlier leaf leads to further guesses. */
  #guess(first: bigint[]): void {
    for (let slots = first; slots.length > 0 && this.#guesses.size < MAX_GUESSES; ) {
      slots = asProbes(slots).flatMap((probe) => {
        const value = this.#guesses.add(probe) ? this.#unnamed.get(probe.key) : undefined;
        if (value === undefined) return [];
        this.#unnamed.delete(probe.key);
        return suggestedBy(BigInt(probe.slot), BigInt(value));
      });
    }
  }
}
