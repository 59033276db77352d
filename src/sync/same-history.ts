import type { Checkpoint } from '../catalog/manifest.js';
import { UnreachableError, VerificationError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { type Rpc, RpcError, readCanonicalHash } from '../net/rpc/rpc.js';
import type { SyncContext } from './context.js';
import { assertCanonical } from './orphans.js';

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
