// Finds many slots of an account at once, and counts those that were never asked for.
import { findAccount } from '../chain/accounts.js';
import { getOrAdd } from '../chain/collections.js';
import { type Address, type Hash, hashAt, toBytes, toWord } from '../chain/hex.js';
import type { ProvenSlot } from '../proofs/account-proof.js';
import type { StateView } from '../state/state-view.js';
import type { StorageTrie } from '../state/storage-trie.js';
import { hashHex } from '../trie/kernel.js';
import { LEAF, LEAF_BYTES, SUBTREE } from '../trie/leaves.js';
import { seek } from '../trie/trie-node.js';

/** To read a slot is to name it. */
export interface Slots {
  /** How many the account holds. */
  readonly count: number;
  readonly unnamed: number;
  /** Whether a slot that is known is of interest even if it is zero. */
  readonly hasZeros: boolean;
  /** Each slot's value, or nothing if it is not known. Only those that `leadsOn` passes tell where other slots lie. */
  read(slots: readonly bigint[], leadsOn: (at: number) => boolean): Promise<(bigint | undefined)[]>;
}

export const hashedSlot = (slot: bigint): Hash => hashHex(toWord(slot));

class CompleteSlots implements Slots {
  readonly hasZeros = false;
  unnamed: number;
  /** For each bucket, a flag for each of its leaves. */
  readonly #named = new Map<number, Uint8Array>();

  constructor(
    private readonly trie: StorageTrie,
    readonly count: number,
  ) {
    this.unnamed = count;
  }

  async read(slots: readonly bigint[]): Promise<bigint[]> {
    const table = await this.trie.table();
    const values = slots.map(() => 0n);
    const wanted = new Map<number, { at: number; key: Hash }[]>();
    for (const [at, slot] of slots.entries()) {
      const key = hashedSlot(slot);
      getOrAdd(wanted, Number(`0x0${key.slice(2, 2 + table.depth)}`), () => []).push({ at, key });
    }
    const buckets = [...wanted.keys()].filter((bucket) => table.record(bucket)).sort((a, b) => a - b);
    const next = buckets.values();
    for await (const chunk of this.trie.scan(buckets, true)) {
      for (let start = 0; start < chunk.length; ) {
        const bucket = next.next().value as number;
        const count = (table.record(bucket) as Buffer).readUInt32LE(SUBTREE.leaves);
        const leaves = chunk.subarray(start, start + count * LEAF_BYTES);
        const named = getOrAdd(this.#named, bucket, () => new Uint8Array(count));
        for (const { at, key } of wanted.get(bucket) ?? []) {
          const offset = seek(leaves, LEAF_BYTES, toBytes(key));
          if (hashAt(leaves, offset) !== key) continue;
          values[at] = BigInt(hashAt(leaves, offset + LEAF.value));
          if (!named[offset / LEAF_BYTES]) this.unnamed--;
          named[offset / LEAF_BYTES] = 1;
        }
        start += leaves.length;
      }
    }
    return values;
  }
}

function partialSlots(proven: ReadonlyMap<Hash, ProvenSlot>): Slots {
  const unnamed = new Set(proven.keys());
  return {
    count: proven.size,
    hasZeros: true,
    get unnamed() {
      return unnamed.size;
    },
    read: async (slots) =>
      slots.map(toWord).map((slot) => {
        unnamed.delete(slot);
        const value = proven.get(slot)?.value;
        return value === undefined ? undefined : BigInt(value);
      }),
  };
}

export async function slotsOf(view: StateView, address: Address): Promise<Slots> {
  if (findAccount(view.accounts, address)?.storage === 'partial')
    return partialSlots((await view.account(address)).slots ?? new Map());
  const trie = view.trieOf(address);
  return new CompleteSlots(trie, (await trie.table()).summary.slotCount);
}
