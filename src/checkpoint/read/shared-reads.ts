// A statement costs as much as the rows of about fifteen buckets, so the small reads of all views share statements.
import { availableParallelism } from 'node:os';
import type { ManifestAccount } from '../../catalog/manifest.js';
import type { Address } from '../../chain/hex.js';
import { Batcher } from '../../state/batcher.js';
import { isOutage } from '../../store/database-error.js';
import type { Store } from '../../store/store.js';
import { bucketPath, LEAF_BYTES } from '../../trie/leaves.js';
import { recordsUnder } from '../../trie/trie-node.js';
import { readTogether } from '../layers/read-accounts.js';
import { readBuckets } from '../layers/read-leaves.js';
import { readSubtreeTables } from '../layers/subtree-table.js';

/** A deeper table has up to 65,536 records, and would hold up the others of its batch. */
const SHARED_TABLE_DEPTH = 3;
/** More statements than the cores can run would only make each batch smaller. Two let the engine and this thread overlap. */
const BATCHES = { atOnce: Math.max(Math.ceil(availableParallelism() / 2), 2), least: 8, size: 64, isGeneral: isOutage };

interface BucketRead {
  account: ManifestAccount;
  bucket: number;
  slots: boolean;
}

interface Batchers {
  buckets: Batcher<BucketRead, Buffer>;
  tables: Batcher<ManifestAccount, Buffer | undefined>;
}

const batchers = new WeakMap<Store, Batchers>();

function batchersOf(store: Store): Batchers {
  const found = batchers.get(store) ?? {
    buckets: new Batcher({ ...BATCHES, load: (reads) => loadBuckets(store, reads) }),
    tables: new Batcher({ ...BATCHES, load: (accounts) => loadTables(store, accounts) }),
  };
  batchers.set(store, found);
  return found;
}

/** The leaves of some ascending buckets. They are not checked. A scan's read of several has its own statement. */
export function sharedBuckets(
  store: Store,
  account: ManifestAccount,
  buckets: readonly number[],
  slots: boolean,
): Promise<Buffer> {
  const [bucket] = buckets;
  return bucket === undefined || buckets.length > 1 || account.layers.length === 0
    ? readBuckets(store, account, buckets, account.depth, slots)
    : batchersOf(store).buckets.run({ account, bucket, slots });
}

/** The account's stored subtree table, unless that is damaged. It is not checked against the root. */
export async function sharedTable(store: Store, account: ManifestAccount): Promise<Buffer | undefined> {
  if (account.depth <= SHARED_TABLE_DEPTH) return batchersOf(store).tables.run(account);
  return (await loadTables(store, [account]))[0];
}

/** A statement takes one stack for an address, so the entries that checkpoints have of one account are read apart. */
async function readApart<Result>(
  accounts: readonly ManifestAccount[],
  read: (distinct: ManifestAccount[]) => Promise<Result[]>,
): Promise<Map<ManifestAccount, Result>> {
  const groups: ManifestAccount[][] = [];
  const taken = new Map<Address, number>();
  for (const account of new Set(accounts)) {
    const place = taken.get(account.address) ?? 0;
    taken.set(account.address, place + 1);
    groups[place] = [...(groups[place] ?? []), account];
  }
  const results = (await Promise.all(groups.map(read))).flat();
  return new Map(groups.flat().map((account, at) => [account, results[at] as Result]));
}

async function loadTables(store: Store, accounts: readonly ManifestAccount[]): Promise<(Buffer | undefined)[]> {
  const tables = await readApart(accounts, async (distinct) => {
    const found = await readSubtreeTables(store, distinct);
    return distinct.map(({ address }) => found.get(address));
  });
  return accounts.map((account) => tables.get(account));
}

async function loadBuckets(store: Store, reads: readonly BucketRead[]): Promise<Buffer[]> {
  const wantedOf = (account: ManifestAccount) => {
    const buckets = new Set(reads.flatMap((read) => (read.account === account ? read.bucket : [])));
    return { ...account, buckets: [...buckets].sort((a, b) => a - b) };
  };
  const slots = reads.some((read) => read.slots);
  const leaves = await readApart(
    reads.map(({ account }) => account),
    async (distinct) => {
      const wanted = distinct.map(wantedOf);
      const only = wanted.length === 1 ? wanted[0] : undefined;
      return only ? [await readBuckets(store, only, only.buckets, only.depth, slots)] : readTogether(store, wanted);
    },
  );
  return reads.map(({ account, bucket }) =>
    recordsUnder(leaves.get(account) as Buffer, LEAF_BYTES, bucketPath(bucket, account.depth)),
  );
}
