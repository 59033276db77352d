// Takes the large workload through its life: first checkpoint, pages, export, continuations and import. Every time in
// seconds is that of a whole command of the built CLI, on a running engine, with the blocks already ingested.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { findCheckpoint } from '../../dist/index.js';
import { median, openBench } from '../harness.mjs';
import { LARGE, Workload } from '../workload.mjs';
import { endPages, timePages } from './page.mjs';
import { checkRoot, timeRoots } from './root.mjs';

/** The inputs of a round, which are the same for every round. */
async function prepare(bench, { size, steps }) {
  const workload = await Workload.create(size);
  let proofs;
  if (steps.has('checkpoint')) proofs = await bench.advance(workload, workload.history());
  else for (const _ of workload.history());
  const root = await workload.storageRoot();
  const leaves = bench.path('leaves');
  await checkRoot(leaves, workload);
  const pages = steps.has('page') && endPages(workload.leaves());
  const continuations = [];
  for (const [name, count] of steps.has('continuation') ? Object.entries({ small: 100, large: size / 50 }) : []) {
    const blocks = [...workload.changes(count)];
    const { block, proofs } = await bench.seal(workload);
    continuations.push({ name, blocks: [...blocks, block], proofs, root: await workload.storageRoot() });
    await checkRoot(bench.path('continued'), workload);
  }
  return { proofs, root, leaves, pages, continuations };
}

const largeAccount = async (store) =>
  (await findCheckpoint(store, 'latest')).accounts.find(({ address }) => address === LARGE);

/** It starts from the saved home, so no round sees the tables, merges or engine caches of another. */
async function round(bench, inputs, { size, steps }) {
  const figures = {};
  const command = async (name, ...args) => {
    await bench.settle();
    const { result, seconds, megabytes } = await bench.cli(...args);
    Object.assign(figures, { [`${name}_s`]: seconds, [`${name}_mb`]: megabytes });
    return result;
  };
  await bench.restore();
  const first = await command('checkpoint', 'checkpoint', '--proofs', inputs.proofs);
  const { storage_root, slot_count } = await largeAccount(bench.store);
  assert.deepEqual([storage_root, slot_count], [inputs.root, size]);

  if (steps.has('page')) {
    await bench.settle();
    Object.assign(figures, await timePages(bench.store, inputs.pages));
  }
  const exported = bench.path('export');
  if (steps.has('export')) {
    const { bytes } = await command('export', 'export', 'latest', '--output', exported);
    figures.export_bytes = bytes;
    figures.slots = first.slot_count;
    assert.equal((await command('verify', 'verify-export', exported)).state_checksum, first.state_checksum);
  }
  for (const { name, blocks, proofs, root } of inputs.continuations) {
    await bench.add(async function* () {
      yield* blocks;
    });
    await command(name, 'checkpoint', '--proofs', proofs, '--base', 'latest');
    assert.equal((await largeAccount(bench.store)).storage_root, root);
  }
  if (steps.has('export')) {
    const restored = await command('import', '--database', 'restored', 'import-export', exported);
    assert.equal(restored.state_checksum, first.state_checksum);
    rmSync(exported, { recursive: true });
  }
  return figures;
}

/** Runs the given `steps` in `runs` rounds. Returns the median of each figure, but the greatest of each `_mb`. */
export async function measureLifecycle(plan) {
  const { size, runs, steps, note } = plan;
  note(`Generating ${size} slots`);
  const bench = await openBench(`slots-${size}`);
  try {
    const inputs = await prepare(bench, plan);
    await bench.settle();
    await bench.save();
    const rounds = [];
    for (let run = 1; run <= runs; run++) {
      await bench.settle();
      const roots = steps.has('stacktrie') && (await timeRoots(inputs.leaves, inputs.root, steps.has('root')));
      rounds.push({ ...roots, ...(steps.has('checkpoint') && (await round(bench, inputs, plan))) });
      const times = Object.entries(rounds.at(-1)).filter(([name]) => name.endsWith('_s'));
      note(`Round ${run} of ${runs}: ${times.map(([name, value]) => `${name} ${value.toFixed(2)}`).join(', ')}`);
    }
    const summary = { engine_mb: await bench.engineMegabytes() };
    for (const name of Object.keys(rounds[0])) {
      const values = rounds.map((figures) => figures[name]);
      summary[name] = name.endsWith('_mb') ? Math.max(...values) : median(values);
    }
    return summary;
  } finally {
    await bench.close();
  }
}
