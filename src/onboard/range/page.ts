import * as z from 'zod';
import { UnreachableError, VerificationError } from '../../chain/errors.js';
import { type Address, type Hash, keccak, padWord, toBytes } from '../../chain/hex.js';
import { shortHexSchema } from '../../chain/schemas.js';
import { parseReply, type Rpc, requestPatiently } from '../../net/rpc/rpc.js';
import { LEAF_BYTES, writeLeaf } from '../../trie/leaves.js';

export interface Entry {
  hashedSlot: Hash;
  /** Absent where the node recorded no preimage. */
  slot?: Hash;
  value: Hash;
}

export interface Page {
  entries: Entry[];
  /** The next page's start, in the node's own spelling. Absent on the last page. */
  next?: string;
}

/** The node's dumps are of no use, whichever block is asked for. The message is a reason, without a full stop. */
export class UselessRange extends UnreachableError {
  constructor(reason: string) {
    super('useless_range', reason);
  }
}

const pageSchema = z.object({
  storage: z.record(shortHexSchema, z.object({ key: shortHexSchema.nullish(), value: shortHexSchema })).nullish(),
  nextKey: z.string().max(1000).nullish(),
});

/** Part of an account's storage as it was before the first transaction of `block`. */
export async function requestPage(
  rpc: Rpc,
  block: Hash,
  address: Address,
  start: string,
  limit: number,
): Promise<Page> {
  const params = [block, 0, address, start, limit];
  const reply = await requestPatiently(rpc, 'debug_storageRangeAt', params, { patienceMs: 300 });
  // reth's stub succeeds with null. Storage that is really empty comes as an object.
  if (reply === null) throw new UselessRange('the node answers null');
  const { storage, nextKey } = parseReply(pageSchema, reply, `storage range of ${address}`);
  const entries = Object.entries(storage ?? {}).map(([hashedSlot, { key, value }]) => ({
    hashedSlot: padWord(hashedSlot),
    slot: key == null ? undefined : padWord(key),
    value: padWord(value),
  }));
  return { entries, next: nextKey ?? undefined };
}

/**
 * Whether the next page's start is a position among the hashed slots, so that a cursor may begin anywhere.
 * Erigon pages by raw slot, and a page that fits both orders is not taken for either.
 */
export function isInHashedOrder({ entries, next }: Page): boolean {
  if (next?.length !== 66 || !shortHexSchema.safeParse(next).success) return false;
  const position = padWord(next);
  return (
    entries.every(({ hashedSlot }) => hashedSlot <= position) &&
    entries.some(({ slot }) => slot === undefined || slot > position)
  );
}

export function toLeaves(address: Address, entries: readonly Entry[]): Buffer {
  const leaves = Buffer.alloc(entries.length * LEAF_BYTES);
  for (const [index, { hashedSlot, slot, value }] of entries.entries()) {
    if (slot !== undefined && keccak(toBytes(slot)) !== hashedSlot) {
      throw new VerificationError(
        'wrong_preimage',
        `The node's dump of ${address} lists slot ${slot} under ${hashedSlot}, which is not its hash. Use another node.`,
      );
    }
    writeLeaf(leaves, index * LEAF_BYTES, hashedSlot, value, slot);
  }
  return leaves;
}
