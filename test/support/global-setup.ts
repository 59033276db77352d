import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { assetPath } from '../../src/disk/assets.js';
import { connectEngine, stopEngine } from '../../src/store/engine/engine.js';
import { requireAll } from './prerequisites.mjs';

declare module 'vitest' {
  interface ProvidedContext {
    clickhouse: { url: string; username: string; password: string };
  }
}

/** Runs one engine for the whole suite, and keeps the developer's own endpoints and keys away from every test. */
export default async function setup(project: TestProject) {
  if (process.env.REQUIRE_TOOLS) requireAll();
  for (const name of Object.keys(process.env))
    if (/^(CH_|PG|SUBSTREAMS_|(RPC_URL|DATABASE_URL|EVM_STATE_TOKEN)$)/.test(name)) delete process.env[name];
  // Node parses these at every start, which would double the time of each command that a test runs.
  delete process.env.NODE_EXTRA_CA_CERTS;
  if (!existsSync(assetPath('dist/store/engine/supervisor.js'))) execFileSync('npm', ['run', 'build']);

  const home = await mkdtemp(join(tmpdir(), 'evm-state-suite-'));
  const { release, ...clickhouse } = await connectEngine(home);
  project.provide('clickhouse', clickhouse);
  return async () => {
    release();
    await stopEngine(home);
    await rm(home, { recursive: true, force: true });
  };
}
