import { readConsensusRecord, requireVotes, writeConsensusRecord } from '../catalog/consensus-record.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { wrongChain } from '../chain/chains.js';
import { parseHash } from '../chain/hex.js';
import { type LightClient, openLightClient } from '../proofs/consensus/light-client.js';
import type { SyncContext } from './context.js';
import type { SyncOptions } from './options.js';

/**
 * The light client that the options or the database ask for, if any. It goes on from what the database remembers, unless
 * it is given another hash. Call it under the sync's lock.
 */
export async function resumeLightClient(
  { destination, chain, rpc, progress, signal }: SyncContext,
  latest: Checkpoint | undefined,
  options: Pick<SyncOptions, 'trustedHash' | 'trustProvider'>,
): Promise<LightClient | undefined> {
  const record = await readConsensusRecord(destination);
  const given = options.trustedHash === undefined ? undefined : parseHash(options.trustedHash);
  if (record && !given && options.trustProvider) {
    progress.note('No more votes are verified. To begin again, give --trusted-hash.');
    return void (await writeConsensusRecord(destination, null));
  }
  const trustedHash = given ?? record?.trusted_hash;
  if (!trustedHash) return undefined;
  const state = trustedHash === record?.trusted_hash ? record.state : undefined;
  if (record && (state || !given) && record.chain_id !== chain.id) {
    const whose = `the database ${destination.database} verifies the votes of`;
    throw wrongChain(
      'The node serves',
      chain.id,
      whose,
      record.chain_id,
      'Correct the endpoint, or use another --database.',
    );
  }
  const save = (next: unknown): Promise<void> =>
    writeConsensusRecord(destination, { version: 1, chain_id: chain.id, trusted_hash: trustedHash, state: next });
  const lowest = latest?.header.number;
  const client = await openLightClient({ rpc, chainId: chain.id, trustedHash, state, save, lowest, progress, signal });
  // Before the node is asked anything, so that no failure or kill lets the next run do without votes.
  if (given) await requireVotes(destination, chain.id, given);
  return client;
}
