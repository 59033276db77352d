import { spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, statSync, utimesSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, inject } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { packsOf } from '../../src/catalog/manifest.js';
import { storedPacks } from '../../src/catalog/packs.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { openStore } from '../../src/migrate/open-store.js';
import { stateChecksum } from '../../src/proofs/bundle.js';
import { historyPartitions } from '../../src/runner/pruned-history.js';
import { stopEngine } from '../../src/store/engine/engine.js';
import { cuttingProxy } from './crash-proxy.js';
import { ACCOUNTS, chain, prove, SCENARIOS } from './crash-scenarios.js';
import { CLI } from './workspace.js';

const PRELOAD = fileURLToPath(new URL('crash-preload.cjs', import.meta.url));

/** A folder with a home. `embedded` gives it an engine of its own; `small` also a disk of its own, where one can be mounted. */
export function openSite({ embedded = false, small = false } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'evm-state-crash-')));
  const mounted = small && spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=112m', 'tmpfs', root]).status === 0;
  const home = join(root, 'home');
  return {
    ...{ root, home, mounted },
    server: embedded ? undefined : inject('clickhouse'),
    async close() {
      try {
        await stopEngine(home);
      } finally {
        if (mounted) spawnSync('umount', ['-l', root]);
        rmSync(root, { recursive: true, force: true, maxRetries: 5 });
      }
    },
  };
}

/** Runs `work` on a new database and working folder of a site. */
export async function inSpace({ root, home, server }, work) {
  const database = `c_${randomBytes(6).toString('hex')}`;
  const folder = mkdtempSync(join(root, 'round-'));
  const store = openStore({ home, server, database });
  const children = [];
  const variables = { EVM_STATE_HOME: home, CH_DATABASE: database };

  /** Starts the CLI under a plan of crash-preload.cjs. `struck` gives the step that was hit, if any was. */
  function start(args, plan, url = server?.url) {
    const login = server && { CH_HTTP_URL: url, CH_USER: server.username, CH_PASSWORD: server.password };
    const env = { ...process.env, ...login, ...variables };
    const child = spawn(process.execPath, ['--require', PRELOAD, CLI, ...args.map(String)], {
      cwd: folder,
      env: { ...env, CRASH_PLAN: JSON.stringify(plan) },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    children.push(child);
    let stderr = '';
    const done = new Promise((resolve) =>
      child.on('close', (code, signal) => resolve({ end: signal ?? code, stderr })),
    );
    const struck = new Promise((resolve) => {
      child.on('close', () => resolve(undefined));
      child.stderr.on('data', (chunk) => {
        stderr += chunk;
        const [, step] = /struck (.*)\n/.exec(stderr) ?? [];
        if (step) resolve(step);
      });
    });
    const resume = () => child.kill('SIGCONT') && done;
    return { child, done, struck, resume, stderr: () => stderr };
  }

  try {
    return await work({ store, start, variables, path: (name) => join(folder, name) });
  } finally {
    for (const child of children) child.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true });
    const drop = { query: 'DROP DATABASE IF EXISTS {database:Identifier}', params: { database } };
    await store.connection.send(drop).finally(() => store.connection.close());
  }
}

function lockFiles({ home, database }) {
  const folder = join(home, 'locks');
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.startsWith(database)).map((name) => join(folder, name));
}

/** Stands for the passing of a lock's lifetime, for the locks that `isChosen` by their holder's file. */
export function ageLocks(store, isChosen = (_holder) => true) {
  const past = new Date(Date.now() - 60_000);
  for (const path of lockFiles(store)) {
    if (path.endsWith('.lock') && isChosen(path.slice(0, -'.lock'.length))) utimesSync(path, past, past);
  }
}

/** A lock that names no holder frees itself only with time. */
export const ageUnsignedLocks = (store) => ageLocks(store, (holder) => !existsSync(holder) || !statSync(holder).size);

/** A checkpoint that an interrupted prune has marked is closed to readers until the next prune. */
export async function expectAllVerify(store) {
  const checkpoints = await listCheckpoints(store);
  if (checkpoints.length === 0) return;
  const marked = await store.rows("SELECT snapshot_id FROM prune_marks FINAL WHERE state = 'marked'");
  for (const [at, { snapshot_id }] of checkpoints.entries()) {
    if (at === 0 || !marked.some((mark) => mark.snapshot_id === snapshot_id))
      await verifyCheckpoint(store, snapshot_id);
  }
}

/** Prunes, and calls `pruneMore`. Then one checkpoint is left, and nothing that it does not need. */
export async function expectNoRemains({ store, path }, pruneMore = async () => {}) {
  const { kept } = await pruneCheckpoints(store, 1);
  const pruned = await pruneMore();
  const [checkpoint] = await listCheckpoints(store);
  expect(kept).toHaveLength(1);
  expect(await store.rows('SELECT snapshot_id FROM checkpoints')).toEqual([{ snapshot_id: kept[0] }]);
  expect((await storedLayers(store)).sort()).toEqual(Object.keys(checkpoint.layer_rows).sort());
  expect((await storedPacks(store)).sort()).toEqual(
    packsOf(checkpoint)
      .map(({ id }) => id)
      .sort(),
  );
  const folders = [path('.'), join(store.home, 'runs', store.database), join(store.home, 'ledger')];
  const files = folders.filter(existsSync).flatMap((folder) => readdirSync(folder, { recursive: true }));
  expect(files.filter((name) => name.endsWith('.partial'))).toEqual([]);
  return pruned;
}

/** Every checkpoint verifies, the command finishes with the right checksum, and the prunes leave only what is needed. */
export async function expectRecovery(space, scenario, { mayLeaveLocks = false } = {}) {
  const { store } = space;
  await expectAllVerify(store);
  const result = await scenario.repeat(space);
  if (scenario.unproven) await prove(store, scenario.block);
  const { first_kept_block } = await expectNoRemains(space, () => pruneSource(store, 'latest', 1));

  const checksum = stateChecksum((await chain.bundle(ACCOUNTS, scenario.block)).accounts);
  expect((await verifyCheckpoint(store, 'latest')).state_checksum).toBe(checksum);
  if (result?.state_checksum) expect(result.state_checksum).toBe(checksum);
  expect((await historyPartitions(store)).filter((part) => part.range_start + 4 <= first_kept_block)).toEqual([]);
  if (!mayLeaveLocks) expect(lockFiles(store)).toEqual([]);
}

/** How a victim may end after each fault. A frozen export finds its output taken. */
const ENDS = { kill: ['SIGKILL'], engine: [0, 5], cut: [0, 5], fill: [0, 6], freeze: [0, 4] };

/** Strikes one command with one fault and checks the recovery. Returns the step, or nothing if there were fewer. */
export function round(site, name, plan) {
  const scenario = SCENARIOS[name];
  return inSpace(site, async (space) => {
    const args = await scenario.prepare(space);
    const proxy = plan.fault === 'cut' ? await cuttingProxy(site.server.url, plan.step) : undefined;
    const victim = space.start(args, proxy ? {} : plan, proxy?.url);
    let step = await victim.struck;
    if (step && plan.fault === 'freeze') {
      ageLocks(space.store);
      await (scenario.overtake ?? scenario.repeat)(space);
      victim.resume();
    }
    const { end, stderr } = await victim.done;
    if (proxy?.hasCut()) step = `reply ${plan.step}`;
    await proxy?.close();
    rmSync(space.path('ballast'), { force: true });
    const isTaken = plan.fault === 'freeze' && name === 'export' && stderr.includes('nothing is overwritten');
    if (!isTaken) expect(step ? ENDS[plan.fault] : [0], stderr).toContain(end);
    if (!step) return undefined;
    ageUnsignedLocks(space.store);
    if (plan.fault === 'engine') await space.store.connection.close();
    await expectRecovery(space, scenario).catch((cause) => {
      throw new Error(`No recovery of ${name} from ${plan.fault} ${step}: ${cause.message}`, { cause });
    });
    return `${step} (${end})`;
  });
}
