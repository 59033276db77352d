// Runs the built CLI on a workload, in a home of its own, and measures it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { assetPath } from '../dist/chain/assets.js';
import { ingest, openStore } from '../dist/index.js';
import { encodeBundle } from '../dist/proofs/bundle.js';
import { engineStatus, startEngine, stopEngine } from '../dist/store/engine/engine.js';
import { ACCOUNTS, CHAIN } from './workload.mjs';

for (const name of Object.keys(process.env)) if (/^(CH_|RPC_URL$)/.test(name)) delete process.env[name];

/** Makes a child write its peak memory, in kB, to its fourth file descriptor as it exits. */
const REPORT_PEAK = `data:text/javascript,import{writeSync}from'node:fs';import{isMainThread}from'node:worker_threads';
  if(isMainThread)process.on('exit',()=>writeSync(3,String(process.resourceUsage().maxRSS)))`;

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** A fresh folder under localdata/bench with a running engine. */
export async function openBench(name) {
  const directory = assetPath(`localdata/bench/${name}`);
  const home = join(directory, 'home');
  await stopEngine(home);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  await startEngine(home);
  const store = openStore({ home });
  const path = (file) => join(directory, file);
  const add = (blocks) =>
    ingest(store, {
      chain: CHAIN,
      accounts: ACCOUNTS,
      startBlock: 0,
      source: { name: 'files', finality: 'finalized', blocks },
    });

  return {
    store,
    home,
    path,
    /** Ingests blocks of the workload and then a sealed one. Returns the path of its proofs. */
    async advance(workload, blocks) {
      let sealed;
      await add(async function* () {
        yield* blocks;
        sealed = await workload.seal();
        yield sealed.block;
      });
      const proofs = path(`proofs-${workload.head}.json`);
      writeFileSync(proofs, JSON.stringify(encodeBundle(sealed.bundle)));
      return proofs;
    },
    /** Runs a command and returns its result, its wall time and its peak memory. */
    async cli(...args) {
      const started = performance.now();
      const child = spawn(
        process.execPath,
        ['--import', REPORT_PEAK, assetPath('dist/cli/main.js'), ...args.map(String)],
        {
          env: { ...process.env, EVM_STATE_HOME: home },
          stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
        },
      );
      const [[code], stdout, stderr, peak] = await Promise.all([
        once(child, 'close'),
        ...child.stdio.slice(1).map(text),
      ]);
      if (code !== 0) throw new Error(`evm-state ${args.join(' ')} exited with ${code}: ${stderr}`);
      return { result: JSON.parse(stdout), seconds: (performance.now() - started) / 1000, megabytes: peak / 1024 };
    },
    /** The engine's peak memory so far, as Linux reports it. */
    async engineMegabytes() {
      const { pid } = await engineStatus(home);
      return /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024;
    },
    async close() {
      await store.connection.close();
      await stopEngine(home);
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
