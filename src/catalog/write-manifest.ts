import { addressesOf } from '../chain/accounts.js';
import { wrongChain } from '../chain/chains.js';
import type { BundleJson } from '../proofs/bundle.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { BY_KEY } from './entries.js';
import type { Manifest } from './manifest.js';

/** `subject` opens the refusal: "The node serves". */
export async function assertSameChain(store: Store, chainId: number, subject: string): Promise<void> {
  const chains = await store.rows<{ chain_id: number }>('SELECT chain_id FROM checkpoints GROUP BY chain_id');
  const other = chains.find(({ chain_id }) => chain_id !== chainId);
  if (other) {
    const holds = `the database ${store.database} holds checkpoints of chain`;
    const advice = 'Check which chain is meant, and give each chain a database of its own.';
    throw wrongChain(subject, chainId, holds, other.chain_id, advice);
  }
}

/**
 * Publishes: the row alone means that the checkpoint is ready. It is not written once its base is gone, since a prune
 * may then have taken the layers that it inherits, as happens when the publisher is frozen past its lock.
 */
export async function writeManifest(store: Store, manifest: Manifest, proofs: BundleJson): Promise<void> {
  const row = {
    snapshot_id: manifest.snapshot_id,
    chain_id: manifest.chain_id,
    number: manifest.header.number,
    hash: manifest.header.hash,
    run_ids: manifest.sources.flatMap((source) => (source.kind === 'run' ? [source.run_id] : [])),
    accounts: addressesOf(manifest.accounts),
    layers: Object.keys(manifest.layer_rows),
    manifest: JSON.stringify(manifest),
    proofs: JSON.stringify(proofs),
  };
  // Only checkpoints of one block are ordered by their sequence.
  const query = `SELECT max(sequence) AS sequence FROM (SELECT number, sequence FROM checkpoints GROUP BY ALL)
    WHERE number = {number:UInt64}`;
  const [last] = await store.rows<{ sequence: number }>(query, { number: row.number }, BY_KEY);
  const body = Buffer.from(JSON.stringify({ ...row, sequence: (last?.sequence ?? 0) + 1 }));
  // Parallel parsing would refuse a row as large as the proofs of thousands of accounts.
  const settings = { input_format_parallel_parsing: 0 } as const;
  await store.insert(statement('catalog/write-manifest'), body, { base: manifest.base ?? '' }, { settings });
}
