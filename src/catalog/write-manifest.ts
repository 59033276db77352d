import { wrongChain } from '../chain/chains.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import type { Named } from './catalog.js';
import { packsOf } from './manifest.js';
import type { StoredManifest } from './stored-manifest.js';

/** `subject` opens the refusal: "The node serves". A `known` checkpoint of the database spares the query. */
export async function assertSameChain(
  store: Store,
  chainId: number,
  subject: string,
  known?: { chain_id: number },
): Promise<void> {
  const chains = known
    ? [known]
    : await store.rows<{ chain_id: number }>('SELECT chain_id FROM checkpoints GROUP BY chain_id');
  const other = chains.find(({ chain_id }) => chain_id !== chainId);
  if (other) {
    const holds = `the database ${store.database} holds checkpoints of chain`;
    const advice = 'Check which chain is meant, and give each chain a database of its own.';
    throw wrongChain(subject, chainId, holds, other.chain_id, advice);
  }
}

/**
 * Publishes: the row alone means that the checkpoint is ready. It is not written once `base` is gone, since a prune
 * may then have taken the layers and packs that it inherits, as happens when the publisher is frozen past its lock.
 */
export async function writeManifest(
  store: Store,
  manifest: StoredManifest,
  proofs: object,
  base?: Named,
): Promise<void> {
  const { snapshot_id, chain_id, header, complete, sources } = manifest;
  const row = {
    snapshot_id,
    chain_id,
    number: header.number,
    hash: header.hash,
    run_ids: sources.flatMap((source) => ('run_id' in source ? [source.run_id] : [])),
    accounts: complete,
    layers: [...Object.keys(manifest.layer_rows), ...packsOf(manifest).map(({ id }) => id)],
    manifest: JSON.stringify(manifest),
    proofs: JSON.stringify(proofs),
  };
  const params = {
    id: snapshot_id,
    number: header.number,
    base: base?.snapshot_id ?? '',
    base_number: (base?.header ?? header).number,
  };
  await store.insert(statement('catalog/write-manifest'), Buffer.from(JSON.stringify(row)), params);
}
