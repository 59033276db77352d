import type { Checkpoint } from '../catalog/manifest.js';
import { assertNoneFinalized, listUnorphaned, orphanAndStop, type Unorphaned } from '../catalog/orphans.js';
import { UnreachableError, VerificationError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { type Rpc, RpcError, readCanonicalHash } from '../net/rpc/rpc.js';
import { DEFAULT_REORG_LOOKBACK, findFork } from '../runner/reorg.js';
import type { SyncContext } from './context.js';

/** Backends of one provider can be a few blocks apart. */
const LAG_PATIENCE_MS = 1500;

/** The node's newest final block, as far as it is known. */
interface Final {
  number: number;
  hash?: Hash;
  parentHash?: Hash;
}

/**
 * Throws unless the node's chain holds the base's block. A chain id does not tell: a fork, a devnet that was reset and
 * a simulation of mainnet all have the original's, and their proofs are as good.
 */
export async function assertSameHistory(context: SyncContext, base: Checkpoint, final: Final): Promise<void> {
  await assertCanonical(context, base);
  const { snapshot_id, header } = base;
  const found = await hashOnNodesChain(context, header.number, final);
  if (found === header.hash) return;
  if (found !== undefined) {
    throw new VerificationError(
      'wrong_header',
      `Block ${header.number} is ${found} at the node, but ${header.hash} in the checkpoint ${snapshot_id}. They are of different histories. Correct the endpoint, or sync this node's history into another --database.`,
    );
  }
  if (final.number < header.number) throw nodeBehind(final.number, header.number);
  throw new UnreachableError(
    'missing_block',
    `The node does not have block ${header.number} of the checkpoint ${snapshot_id}, so its chain may be another history. Add --confirm-rpc with a provider that still has that block, or start afresh in another --database.`,
  );
}

/**
 * Throws if the node's chain has dropped a base without finality, after marking it and its dead predecessors orphaned.
 * A run notices this only for blocks that it stored. Call it after a capture, so that no reorganization before is missed.
 */
async function assertCanonical(context: SyncContext, base: Checkpoint): Promise<void> {
  if (base.finality === 'finalized') return;
  const { destination, rpc, signal, reorgLookback = DEFAULT_REORG_LOOKBACK } = context;
  const { number: top, hash } = base.header;
  const isTooDeep = ({ number }: Unorphaned): boolean => top - number >= reorgLookback;
  async function* baseAndOlder(): AsyncGenerator<Unorphaned> {
    yield { snapshot_id: base.snapshot_id, number: top, hash, finality: base.finality };
    for (const older of await listUnorphaned(destination, 0, top)) {
      if (older.snapshot_id !== base.snapshot_id) yield older;
      if (isTooDeep(older)) return;
    }
  }
  // Only another hash counts against a checkpoint, so a block that the node lacks ends the walk.
  const { dead } = await findFork(
    baseAndOlder(),
    async (block) => (await readCanonicalHash(rpc, block.number, signal)) ?? block.hash,
  );
  const deep = dead.find(isTooDeep);
  if (!deep) return orphanAndStop(destination, dead);
  assertNoneFinalized(dead);
  throw new VerificationError(
    'deep_reorg',
    `The node's chain lacks block ${deep.number} of the checkpoint ${deep.snapshot_id}, and those of the later ones up to block ${top}. Check the endpoint; then raise --reorg-lookback.`,
  );
}

export function nodeBehind(final: number, published: number): UnreachableError {
  return new UnreachableError(
    'node_behind',
    `The node is behind: its final block is ${final}, and the newest checkpoint is at block ${published}. Wait for it to catch up, or use another node.`,
  );
}

async function hashOnNodesChain(context: SyncContext, number: number, final: Final): Promise<Hash | undefined> {
  const linked = { [final.number]: final.hash, [final.number - 1]: final.parentHash }[number];
  // A node that has pruned old blocks answers with an error.
  const ask = (rpc: Rpc): Promise<Hash | undefined> =>
    readCanonicalHash(rpc, number, context.signal, LAG_PATIENCE_MS).catch((error) =>
      error instanceof RpcError ? undefined : Promise.reject(error),
    );
  const own = linked ?? (await ask(context.rpc));
  // The second provider has confirmed the node's block, so it is on the node's chain.
  return own ?? (context.confirmRpc && final.hash && final.number > number ? ask(context.confirmRpc) : undefined);
}
