import { isDeepStrictEqual } from 'node:util';
import { VerificationError } from '../chain/errors.js';
import type { Progress } from '../chain/progress.js';
import { LARGE_WRITE_ROWS, ownPartition } from '../checkpoint/layers/layer.js';
import { prefixRanges } from '../checkpoint/layers/read-leaves.js';
import { assertRoom } from '../store/budget.js';
import { deleteRows, dropPartitions } from '../store/deletion.js';
import type { Lock } from '../store/lock.js';
import { onceIdIsFree } from '../store/query-id.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';

/** Small layers move together, up to so many rows and layers. */
export const BATCH = { rows: LARGE_WRITE_ROWS, layers: 500 };

/** The rows that one statement copies. They become one part, so a copy is whole or absent. */
const COPY_ROWS = 2_600_000;
const ONE_PART = {
  long: true,
  settings: {
    max_insert_threads: '1',
    min_insert_block_size_rows: String(2 * COPY_ROWS),
    min_insert_block_size_bytes: String(512 << 20),
  },
};

const COLUMNS = { layers: 'address, hashed_slot, value, slot, slot_known', subtrees: 'address, bucket, record' };

interface Batch {
  layers: string[];
  rows: number;
}

/** Moves a table's rows out of version 1 a few layers at a time, so that only those are ever on the disk twice. */
export async function moveLayers(
  store: Store,
  table: keyof typeof COLUMNS,
  lock: Lock,
  progress: Progress,
): Promise<void> {
  const batches = await batchesOf(store, `${table}_v1`);
  const total = batches.reduce((sum, { rows }) => sum + rows, 0);
  let done = 0;
  for (const { layers, rows } of batches) {
    progress.step({ task: `Migrating ${table}`, unit: 'rows', done, total });
    const digest = (from: string) =>
      store.rows(
        `SELECT layer, count(), toString(sum(sipHash64(${COLUMNS[table]}))) AS digest FROM ${from}
          WHERE layer IN {layers:Array(String)} GROUP BY layer ORDER BY layer`,
        { layers },
        { long: true },
      );
    const original = await digest(`${table}_v1`);
    // What an interrupted migration has copied takes no more room.
    if ((await digest(table)).length === 0) await assertRoom(store, rows * LEAF_BYTES);
    const own = ownPartition(layers[0] as string, rows);
    for (const range of table === 'layers' ? prefixRanges(rows, COPY_ROWS) : [{}]) {
      // Under one id, the copy of a killed process ends before the next looks for what is missing.
      const options = { ...ONE_PART, id: `evm-state-migration-${store.database}` };
      const copy = () => store.run(statement(`migrate/copy-${table}`), { layers, own, ...range }, options);
      await onceIdIsFree(copy);
    }
    if (!isDeepStrictEqual(await digest(table), original)) {
      await deleteRows(store, table, 'layer', layers, lock);
      throw new VerificationError(
        'damaged_layer',
        `The copy of the layer ${layers[0]} differs from its original, which is kept. Check ClickHouse's disk, then run the command again.`,
      );
    }
    await dropPartitions(store, `${table}_v1`, layers, lock);
    done += rows;
  }
}

async function batchesOf(store: Store, table: string): Promise<Batch[]> {
  const query = `SELECT layer, count() AS rows FROM ${table} GROUP BY layer ORDER BY rows, layer`;
  const batches: Batch[] = [];
  for (const { layer, rows } of await store.rows<{ layer: string; rows: number }>(query)) {
    const last = batches.at(-1);
    if (last && last.layers.length < BATCH.layers && last.rows + rows <= BATCH.rows) {
      last.layers.push(layer);
      last.rows += rows;
    } else {
      batches.push({ layers: [layer], rows });
    }
  }
  return batches;
}
