// What a follower pays for the checkpoints that its readers lease.
// The leased ones are copies of a real checkpoint's row, each with a lease and with layers and packs of its own.
import { createViteServer } from 'vitest/node';
import { layerName } from '../../dist/checkpoint/layers/layer.js';
import { pruneSource } from '../../dist/checkpoint/prune/prune-source.js';
import { readStatus } from '../../dist/checkpoint/read/status.js';
import { createCheckpoint, findCheckpoint, ingest, pruneCheckpoints } from '../../dist/index.js';
import { inTurn, openBench, secondsOf } from '../harness.mjs';

const KEPT = { few: 10, many: 8000 };
const [ACCOUNT_COUNT, ROUNDS_PER_RUN, EXPIRING, WARM_UP] = [60, 5, 20, 8];
/** A lease lasts an hour. Its row stays for a day after that, and the mark of a pruned checkpoint for 30 days. */
const [ENDED_LEASES_PER_KEPT, MARKS_PER_KEPT] = [24, 720];

const COPY = { long: true, settings: { max_threads: 1, min_insert_block_size_bytes: String(8 << 20) } };
const idOf = (number) => `lower(hex(MD5(toString(${number}))))`;

async function loadModel() {
  const vite = await createViteServer({
    configFile: false,
    optimizeDeps: { noDiscovery: true },
    server: { middlewareMode: true, ws: false, watch: null },
  });
  return vite.ssrLoadModule('/test/support/model-chain.ts').finally(() => vite.close());
}

/** Copies a checkpoint to the blocks from `first` to before `end`. */
async function copy(store, model, first, end) {
  const params = { model: model.snapshot_id, build: layerName({ ...model, ...model.header }, '') };
  const renamed = (text) =>
    `replaceAll(replaceAll(${text}, {build:String}, concat(leftPad(toString(n), 12, '0'), '-', id, '-')), {model:String}, id)`;
  for (let next = first; next < end; next += 250) {
    const ids = `(SELECT number AS n, ${idOf('number')} AS id FROM numbers(${next}, ${Math.min(250, end - next)})) AS ids`;
    const rows = (table, column) => `INSERT INTO ${table} SELECT c.* REPLACE (${renamed(`c.${column}`)} AS ${column})
      FROM ${ids}, (SELECT * FROM ${table} WHERE startsWith(${column}, {build:String})) AS c`;
    for (const query of [
      rows('layers', 'layer'),
      rows('packs', 'pack'),
      `INSERT INTO checkpoints SELECT c.* REPLACE (id AS snapshot_id, n AS number, ${renamed('manifest')} AS manifest,
        arrayMap(layer -> ${renamed('layer')}, layers) AS layers)
        FROM ${ids}, (SELECT * FROM checkpoints WHERE snapshot_id = {model:String}) AS c`,
      `INSERT INTO pins SELECT id, id, 'serve', now(), now() + 36000, 0, 0 FROM ${ids}`,
    ])
      await store.run(query, params, COPY);
  }
}

async function addPast(store, kept) {
  const past = (perKept) => `numbers(${1e9}, ${kept * perKept})`;
  for (const query of [
    `INSERT INTO prune_marks (number, snapshot_id, state, version)
      SELECT number, ${idOf('number')}, 'retired', bitNot(toUInt64(0)) FROM ${past(MARKS_PER_KEPT)}`,
    `INSERT INTO pins SELECT ${idOf('number')} AS id, id, 'serve', now(), now(), 0, 1 FROM ${past(ENDED_LEASES_PER_KEPT)}`,
  ])
    await store.run(query, {}, COPY);
}

/** Fills a home with so many leased checkpoints. Gives its steps, each of which returns its time in milliseconds. */
async function fill({ store, settle }, { address, CHAIN, ModelChain, slots }, kept, rounds) {
  const accounts = Array.from({ length: ACCOUNT_COUNT }, (_, at) => address(0x1000 + at));
  const chain = new ModelChain();
  // The copies take the blocks below the real checkpoints.
  await chain.mineEmpty(kept + rounds * EXPIRING);
  const startBlock = chain.head + 1;
  const msOf = async (work) => 1000 * (await secondsOf(work));
  let [latest, expired] = [undefined, 0];

  async function publish() {
    await chain.mine(...accounts.map((address) => ({ address, storage: slots(1, chain.head) })));
    await ingest(store, { chain: CHAIN, accounts, startBlock, source: chain.source() });
    const bundle = await chain.bundle(accounts);
    return msOf(async () => (latest = await createCheckpoint(store, { bundle, base: latest && 'latest' })));
  }

  async function turnOver() {
    await copy(store, latest, kept + expired, kept + expired + EXPIRING);
    await store.run(`INSERT INTO pins SELECT ${idOf('number')} AS id, id, 'serve', now(), now(), 1, 1
      FROM numbers(${expired}, ${EXPIRING})`);
    expired += EXPIRING;
    await settle();
  }

  const prune = () => pruneCheckpoints(store).then(() => pruneSource(store, latest.snapshot_id));
  for (let n = 0; n < WARM_UP; n++) await publish();
  await copy(store, latest, 0, kept);
  await addPast(store, kept);
  await prune();
  return {
    publication: () => turnOver().then(publish),
    latest: () => msOf(() => findCheckpoint(store, 'latest')),
    status: () => msOf(() => readStatus(store, store)),
    prune: () => msOf(prune).finally(settle),
  };
}

export async function measureCatalog({ runs, note }) {
  note('Many kept checkpoints');
  const [model, rounds, benches, steps] = [await loadModel(), ROUNDS_PER_RUN * runs, [], {}];
  try {
    for (const [side, kept] of Object.entries(KEPT)) {
      benches.push(await openBench(`catalog-${side}`));
      for (const [name, step] of Object.entries(await fill(benches.at(-1), model, kept, rounds)))
        steps[`${name}_${side}_ms`] = step;
    }
    const figures = await inTurn(rounds, steps);
    return { 'kept-checkpoints': { ratio: figures.publication_many_ms / figures.publication_few_ms, ...figures } };
  } finally {
    for (const bench of benches) await bench.close();
  }
}
