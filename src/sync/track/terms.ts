// What a follower must know of the options of a `track`, so that none that guards the result is silently ignored.
import { resolveChain, wrongChain } from '../../chain/chains.js';
import { RefusedError } from '../../chain/errors.js';
import { openRpc } from '../../net/rpc/client.js';
import { readChainId } from '../../net/rpc/rpc.js';
import { unlessUnreachable } from '../../proofs/capture.js';
import type { SyncContext } from '../context.js';
import type { SyncOptions } from '../options.js';

export interface Terms extends Pick<SyncOptions, 'fork' | 'startBlock' | 'requireSlots'> {
  chainId?: number;
  isConfirmed?: boolean;
  needsVotes?: boolean;
  needsPeers?: boolean;
}

/** It holds no URL, since a request is a file. A node that does not answer is no obstacle: the follower has its own. */
export async function termsOf(options: Partial<SyncOptions>): Promise<Terms> {
  const { chain, cancunTime, rpc, confirmRpc, trustedHash, fork, startBlock, requireSlots, signal } = options;
  const askNode = () => (rpc ? readChainId(openRpc(rpc, { signal })).catch(unlessUnreachable) : undefined);
  const chainId = chain === undefined ? await askNode() : resolveChain(chain, cancunTime).id;
  const needsVotes = trustedHash !== undefined;
  const needsPeers = Boolean(options.peers?.length);
  return { chainId, isConfirmed: confirmRpc !== undefined, needsVotes, needsPeers, fork, startBlock, requireSlots };
}

export function assertTermsMet(context: SyncContext, terms: Terms): void {
  const { chainId, isConfirmed, needsVotes, needsPeers, requireSlots } = terms;
  const { chain, store } = context;
  if (chainId !== undefined && chainId !== chain.id) {
    const follower = `the follower of the database ${store.database} is on`;
    throw wrongChain('The request is for', chainId, follower, chain.id, 'Check the node, or use another --database.');
  }
  const lacking =
    (isConfirmed && !context.confirmRpc && '--confirm-rpc') ||
    (needsVotes && !context.lightClient && '--trusted-hash') ||
    (needsPeers && !context.peers && '--peer') ||
    (requireSlots && !context.requireSlots && '--require-slots');
  if (!lacking) return;
  throw new RefusedError(
    'locked',
    `The follower of the database ${store.database} runs without ${lacking}. Restart it with that flag, or leave it out here.`,
  );
}
