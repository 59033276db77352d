import { createHash } from 'node:crypto';
import { latestCheckpoint } from '../catalog/catalog.js';
import { assertNeedsNoVotes } from '../catalog/consensus-record.js';
import type { Checkpoint } from '../catalog/manifest.js';
import type { Address } from '../chain/hex.js';
import { SILENT } from '../chain/progress.js';
import type { Build, Staged, StagedAccount } from '../checkpoint/build/build.js';
import { publish } from '../checkpoint/build/publish.js';
import { writeLayer } from '../checkpoint/layers/layer-writer.js';
import { assertTrustKept } from '../proofs/trust.js';
import { completeAddresses } from '../state/account-state.js';
import type { Store } from '../store/store.js';
import { assertUnchanged, type OpenExport, openExport, type VerifyExportOptions } from './read-export.js';
import { verifyOpenExport } from './verify-export.js';

/** Verifies a portable export as it stores it, verifies what was stored, and publishes that under a new id. */
export async function importExport(
  store: Store,
  directory: string,
  options: VerifyExportOptions = {},
): Promise<Checkpoint> {
  const { progress = SILENT } = options;
  const open = await openExport(directory, options);
  // How the exporter came to trust the header is only the export's word.
  const bundle = {
    ...open.bundle,
    headerTrust: options.expectedHash ? ('expected-hash' as const) : ('export' as const),
  };
  return publish(store, { bundle, progress }, async (build) => {
    const remedy = "Give the block's hash as --expected-hash, or use another --database";
    if (!options.expectedHash) await assertNeedsNoVotes(store, remedy);
    const latest = await latestCheckpoint(store);
    if (latest && latest.header.number <= bundle.header.number) assertTrustKept(latest, bundle.headerTrust, remedy);
    return [await stageExport(build, open)];
  });
}

async function stageExport({ store, progress, newLayer }: Build, open: OpenExport): Promise<Staged> {
  const { manifest } = open;
  const accounts = completeAddresses(manifest.accounts);
  const digests = new Map(accounts.map((address) => [address, createHash('sha256')]));
  let tables = new Map<Address, Uint8Array>();
  const shares = await writeLayer(store, newLayer(), async (add) => {
    tables = await verifyOpenExport(open, progress, (address, leaves) => {
      digests.get(address)?.update(leaves);
      return add(address, leaves);
    });
  });
  await assertUnchanged(open);
  const suspects = ['The database did not keep the rows as they were sent. Check its disk, then import again.'];
  const staged = Array.from(digests, ([address, digest]): StagedAccount => {
    const whole = { digest: digest.digest('hex'), table: tables.get(address) as Uint8Array };
    return { address, inherits: false, layer: shares.get(address), whole, suspects };
  });
  return {
    source: { kind: 'import', exported_snapshot_id: manifest.snapshot_id, accounts },
    accounts: staged,
    finality: [manifest.finality],
    cancunTime: manifest.cancun_time,
  };
}
