import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, inject } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { openStore } from '../../src/migrate/open-store.js';

export const CLI = assetPath('dist/cli/main.js');

/** A folder, a home and a database of their own on the suite's engine, with the built CLI pointed at them. */
export function workspace() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'evm-state-')));
  const home = join(root, 'home');
  const database = `t_${randomBytes(6).toString('hex')}`;
  const server = inject('clickhouse');
  const store = openStore({ home, server, database });
  const env = {
    EVM_STATE_HOME: home,
    CH_HTTP_URL: server.url,
    CH_USER: server.username,
    CH_PASSWORD: server.password,
    CH_DATABASE: database,
  };
  const children = new Set();

  /** Starts a command. `done` gives its exit code and output. */
  const start = (args, extraEnv = {}) => {
    const options = { cwd: root, env: { ...process.env, ...env, ...extraEnv } };
    const child = spawn(process.execPath, [CLI, ...args.map(String)], options);
    children.add(child);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (output[name] += chunk));
    const done = new Promise((resolve) => child.on('close', (code, signal) => resolve({ code, signal, ...output })));
    return { child, output, done };
  };
  const run = (args, extraEnv = {}) => start(args, extraEnv).done;

  return {
    root,
    home,
    database,
    store,
    env,
    start,
    run,
    path: (...names) => join(root, ...names),
    /** Runs a command that must succeed, and parses its result. */
    async ok(...args) {
      const { code, stdout, stderr } = await run(args);
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
    /** Runs a command that must end with this code and print no result, and returns its message. */
    async fails(exitCode, ...args) {
      const { code, stdout, stderr } = await run(args);
      expect({ code, stdout }, stderr).toEqual({ code: exitCode, stdout: '' });
      return stderr;
    },
    /** Also drops every database whose name begins with this one's. */
    async close() {
      for (const child of children) child.kill('SIGKILL');
      const { connection } = store;
      const query = 'SELECT name FROM system.databases WHERE startsWith(name, {database:String})';
      for (const name of String(await connection.send({ query, params: { database } })).match(/.+/g) ?? []) {
        await connection.send({ query: 'DROP DATABASE {name:Identifier}', params: { name } });
      }
      await connection.close();
      rmSync(root, { recursive: true, force: true });
    },
  };
}

/** A workspace that is closed when the calling test ends. */
export function testWorkspace({ onTestFinished }) {
  const space = workspace();
  onTestFinished(() => space.close());
  return space;
}
