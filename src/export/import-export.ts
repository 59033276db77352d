import { isDeepStrictEqual } from 'node:util';
import { VerificationError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { SILENT } from '../chain/progress.js';
import type { Build, Staged } from '../checkpoint/build.js';
import { layerShares } from '../checkpoint/layer.js';
import { writeLayer } from '../checkpoint/layer-writer.js';
import type { Checkpoint } from '../checkpoint/manifest.js';
import { publish } from '../checkpoint/publish.js';
import { leafCounter } from '../checkpoint/verify.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';
import { type OpenExport, openExport, readExportLeaves } from './read-export.js';
import { type VerifyExportOptions, verifyOpenExport } from './verify-export.js';

/** Verifies a portable export, stores it, verifies what was stored, and publishes that under a new id. */
export async function importExport(
  store: Store,
  directory: string,
  options: VerifyExportOptions = {},
): Promise<Checkpoint> {
  const { progress = SILENT } = options;
  const open = await openExport(directory, options);
  await verifyOpenExport(open, progress);
  // How the exporter came to trust the header is only the export's word.
  const bundle = {
    ...open.bundle,
    headerTrust: options.expectedHash ? ('expected-hash' as const) : ('export' as const),
  };
  return publish(store, { bundle, progress }, async (build) => [await stageExport(build, open)]);
}

async function stageExport({ store, progress, newLayer }: Build, { directory, manifest }: OpenExport): Promise<Staged> {
  const onLeaves = leafCounter(progress, 'Storing', manifest);
  async function* chunks(): AsyncGenerator<{ address: Address; leaves: Uint8Array }> {
    for (const account of manifest.accounts) {
      for await (const leaves of readExportLeaves(directory, account)) {
        onLeaves(leaves.length / LEAF_BYTES);
        yield { address: account.address, leaves };
      }
    }
  }
  const layer = newLayer();
  await writeLayer(store, layer, chunks());
  if (!isDeepStrictEqual((await openExport(directory)).manifest, manifest)) {
    throw new VerificationError(
      'bad_export',
      `The export ${directory} changed during the import. Import it again once it is at rest.`,
    );
  }
  const shares = await layerShares(store, layer);
  const suspects = ['The database did not keep the rows as they were sent. Check its disk, then import again.'];
  const accounts = manifest.accounts.map(({ address }) => address);
  return {
    source: { kind: 'import', exported_snapshot_id: manifest.snapshot_id, accounts },
    accounts: accounts.map((address) => ({
      address,
      inherits: false,
      layer: shares.get(address),
      observed: {},
      suspects,
    })),
    finality: [manifest.finality],
    cancunTime: manifest.cancun_time,
  };
}
