import { asBuffer, type Hash } from '../../chain/hex.js';
import { threadKernel } from '../../trie/kernel.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';

/** A slot to ask the node about, with its trie key as 64 hex digits. Its proof shows the nodes along that key. */
export interface Probe {
  key: string;
  slot: Hash;
}

const BUCKET_NIBBLES = 4;

export function probesOf(slots: readonly Hash[]): Probe[] {
  const leaves = Buffer.alloc(slots.length * LEAF_BYTES);
  for (const [at, slot] of slots.entries()) leaves.write(`${slot.slice(2)}01`, at * LEAF_BYTES + LEAF.slot, 'hex');
  const keyed = asBuffer(threadKernel().run({ entry: 'fillKeys' }, leaves).bytes);
  return slots.map((slot, at) => ({ slot, key: keyed.toString('hex', at * LEAF_BYTES, at * LEAF_BYTES + 32) }));
}

/** Probes, found by any prefix of their keys. Of several that fit, the first one added is given. */
export class ProbeIndex {
  size = 0;
  readonly #buckets = new Map<string, Probe[]>();
  readonly #short = new Map<string, Probe>();

  /** False if the probe was here already. */
  add(probe: Probe): boolean {
    const name = probe.key.slice(0, BUCKET_NIBBLES);
    const bucket = this.#buckets.get(name);
    if (bucket?.some(({ key }) => key === probe.key)) return false;
    if (bucket) bucket.push(probe);
    else this.#buckets.set(name, [probe]);
    for (let length = BUCKET_NIBBLES - 1; length >= 0 && !this.#short.has(name.slice(0, length)); length--) {
      this.#short.set(name.slice(0, length), probe);
    }
    this.size++;
    return true;
  }

  find(prefix: string): Probe | undefined {
    if (prefix.length < BUCKET_NIBBLES) return this.#short.get(prefix);
    return this.#buckets.get(prefix.slice(0, BUCKET_NIBBLES))?.find(({ key }) => key.startsWith(prefix));
  }
}
