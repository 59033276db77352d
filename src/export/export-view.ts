import { resolve } from 'node:path';
import { VerificationError } from '../chain/errors.js';
import { type Address, asBuffer } from '../chain/hex.js';
import { SILENT } from '../chain/progress.js';
import { leafCounter } from '../checkpoint/read/verify.js';
import { completeOf } from '../state/account-state.js';
import { Coalescer } from '../state/coalescer.js';
import { leafCache } from '../state/leaf-cache.js';
import { ProvenTable } from '../state/proven-table.js';
import { provenView } from '../state/proven-view.js';
import type { StateView } from '../state/state-view.js';
import type { StorageSource } from '../state/storage-trie.js';
import { Bucket } from '../trie/bucket.js';
import { LEAF_BYTES, SUBTREE, subtreeDepth } from '../trie/leaves.js';
import type { ExportedAccount, PageEntry } from './export-manifest.js';
import { type OpenExport, readExportPage } from './read-export.js';
import { verifyExportedAccount } from './verify-export.js';

/** Verifies a portable export in full, then reads its pages on demand. A page that has changed since is an error. */
export async function viewOfExport(open: OpenExport, progress = SILENT): Promise<StateView> {
  const onLeaves = leafCounter(progress, 'Verifying', open.manifest);
  const sources = new Map<Address, StorageSource>();
  for (const account of completeOf(open.manifest.accounts)) {
    const records = await verifyExportedAccount(open, account, onLeaves);
    sources.set(account.address, exportedSource(resolve(open.directory), account, records));
  }
  return provenView(open.manifest, open.bundle, ({ address }) => sources.get(address) as StorageSource);
}

function exportedSource(directory: string, account: ExportedAccount, records: Uint8Array): StorageSource {
  const damaged = () =>
    new VerificationError(
      'bad_export',
      `The storage of ${account.address} in the export ${directory} does not match its proof. Export it again.`,
    );
  const table = ProvenTable.check(records, subtreeDepth(account.slot_count), account.storage_root);
  if (!table) throw damaged();

  // How many leaves come before each bucket, which tells the pages that hold it.
  const before = new Float64Array(16 ** table.depth + 1);
  for (let bucket = 0, sum = 0; bucket < before.length; bucket++) {
    before[bucket] = sum;
    sum += table.record(bucket)?.readUInt32LE(SUBTREE.leaves) ?? 0;
  }

  const loads = new Coalescer<string, Buffer>();
  const readPage = (page: PageEntry): Buffer | Promise<Buffer> =>
    leafCache.get(page.sha256)?.leaves ??
    loads.run(page.sha256, async () => {
      const leaves = asBuffer(await readExportPage(directory, page));
      leafCache.set(page.sha256, new Bucket(leaves));
      return leaves;
    });

  return {
    cachedTable: () => table,
    loadTable: async () => table,
    async read(buckets) {
      const pieces: Buffer[] = [];
      for (const bucket of buckets) {
        let [start = 0, end = 0] = [before[bucket], before[bucket + 1]];
        for (const page of account.pages) {
          if (end <= 0) break;
          if (start < page.slot_count) {
            pieces.push((await readPage(page)).subarray(Math.max(start, 0) * LEAF_BYTES, end * LEAF_BYTES));
          }
          start -= page.slot_count;
          end -= page.slot_count;
        }
      }
      return Buffer.concat(pieces);
    },
    explain: (cause) => Promise.reject(cause ?? damaged()),
  };
}
