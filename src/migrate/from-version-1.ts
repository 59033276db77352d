// Version 1 gave each checkpoint and each layer a partition, and each checkpoint's row all its accounts and proofs.

import { latestCheckpoint } from '../catalog/catalog.js';
import { listPins } from '../catalog/pin.js';
import { hasCode, VerificationError } from '../chain/errors.js';
import { verifyCheckpoint } from '../checkpoint/read/verify.js';
import { roomIn } from '../store/budget.js';
import { measureCapacity } from '../store/capacity.js';
import { DROP_ANY_SIZE } from '../store/query-settings.js';
import { createTables } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';
import type { Migration } from './migration.js';
import { BATCH, moveLayers } from './move-layers.js';
import { repackCheckpoints } from './repack-checkpoints.js';

/** A table that is still of version 1, under its own name or under the one that it is set aside with. */
interface OldTable {
  name: string;
  rows: number;
  /** The most that any one partition has. */
  most_rows: number;
  most_bytes: number;
  /** What the budget will keep free for its rows in their new table. */
  headroom: number;
}

export const oldTables = (store: Store): Promise<OldTable[]> =>
  store.rows<OldTable>(statement('migrate/version-1-tables'));

export const FROM_VERSION_1: Migration = {
  grants: 'SELECT, INSERT, ALTER DELETE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW',

  async assertRoom(store) {
    const [tables, capacity] = await Promise.all([oldTables(store), measureCapacity(store)]);
    const steps = tables.map(({ rows, most_rows, most_bytes }) =>
      Math.max(most_bytes, LEAF_BYTES * Math.max(most_rows, Math.min(rows, BATCH.rows))),
    );
    const moreHeadroom = tables.map(({ headroom }) => headroom - capacity.merge_headroom_bytes);
    roomIn(capacity, Math.max(0, ...steps) + Math.max(0, ...moreHeadroom));
  },

  async run(store, lock, progress) {
    const change = async (query: string): Promise<void> => {
      await lock.assertHeld();
      await store.run(query, {}, DROP_ANY_SIZE);
    };
    const inPlace = (await oldTables(store)).filter(({ name }) => !name.endsWith('_v1'));
    if (inPlace.length > 0) {
      // A process that was frozen here would set its successor's new tables aside. It finds the view gone, and fails.
      await change('DROP VIEW IF EXISTS renamed');
      await change('CREATE VIEW IF NOT EXISTS to_rename AS SELECT 1');
      await change(`RENAME TABLE to_rename TO renamed, ${inPlace.map(({ name }) => `${name} TO ${name}_v1`)}`);
    }
    await createTables(store, { replacesViews: true });
    const aside = await oldTables(store);
    for (const { name } of aside) {
      if (name === 'checkpoints_v1') await repackCheckpoints(store, lock, progress);
      else await moveLayers(store, name === 'layers_v1' ? 'layers' : 'subtrees', lock, progress);
    }
    for (const name of [...aside.map(({ name }) => name), 'renamed']) await change(`DROP TABLE IF EXISTS ${name} SYNC`);
  },

  /** Every copy has been compared with its original, so the other checkpoints are as sound as they were. */
  async findDamage(store, progress) {
    const pinned = (await listPins(store)).filter((pin) => pin.expires_at === null);
    const chosen = [await latestCheckpoint(store), ...pinned].flatMap((one) => one?.snapshot_id ?? []);
    for (const id of new Set(chosen)) {
      try {
        await verifyCheckpoint(store, id, progress);
      } catch (error) {
        if (error instanceof VerificationError) return error;
        if (!hasCode(error, ['pruned', 'being_pruned', 'no_checkpoint'])) throw error;
      }
    }
  },
};
