// Runs the built CLI on a workload, in a home of its own, and measures it.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { assetPath } from '../dist/disk/assets.js';
import { ingest, openStore } from '../dist/index.js';
import { encodeBundle } from '../dist/proofs/bundle.js';
import { engineStatus, startEngine, stopEngine } from '../dist/store/engine/engine.js';
import { ACCOUNTS, CHAIN } from './workload.mjs';

// Loading extra certificates makes every `node` several times slower to start, which would flatter the start-up ratios.
for (const name of Object.keys(process.env)) {
  if (/^(CH_|SUBSTREAMS_|RPC_URL$|NODE_EXTRA_CA_CERTS$)/.test(name)) delete process.env[name];
}

export const CLI = assetPath('dist/cli/main.js');
const execute = promisify(execFile);

/** Makes a child write its use of memory and processor to its fourth file descriptor as it exits. */
const REPORT_USAGE = `data:text/javascript,import{writeSync}from'node:fs';import{isMainThread}from'node:worker_threads';
  if(isMainThread)process.on('exit',()=>writeSync(3,JSON.stringify(process.resourceUsage())))`;

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export const geometricMean = (values) => values.reduce((product, value) => product * value) ** (1 / values.length);

/** The least of the values that `share` of them do not exceed. */
export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];

/** Linux and Node count memory in KiB. */
export const megabytesOf = (kibibytes) => (1024 * kibibytes) / 1e6;

export async function secondsOf(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Calls each of `sides` in turn, `runs` times over, and returns the median of each one's results. */
export async function inTurn(runs, sides) {
  const results = Object.entries(sides).map(([name, side]) => ({ name, side, values: [] }));
  for (let run = 0; run < runs; run++) for (const { side, values } of results) values.push(await side(run));
  return Object.fromEntries(results.map(({ name, values }) => [name, median(values)]));
}

/** Runs a program, which must succeed, and returns its output and its wall time from spawn to exit. */
export async function timeProgram(command, env) {
  const args = [assetPath('bench/stopwatch.mjs'), ...command.map(String)];
  const options = { env: { ...process.env, ...env }, maxBuffer: 2 ** 28 };
  const outcome = JSON.parse((await execute(process.execPath, args, options)).stdout);
  if (outcome.exit !== 0) throw new Error(`${command.join(' ')} exited with ${outcome.exit}: ${outcome.stderr}`);
  return outcome;
}

/** The processor time of a running process so far. NaN except on Linux. */
export function cpuSecondsOf(pid) {
  if (process.platform !== 'linux') return Number.NaN;
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

/** A fresh folder under localdata/bench with a running engine. */
export async function openBench(name) {
  const directory = assetPath(`localdata/bench/${name}`);
  const path = (file) => join(directory, file);
  const home = path('home');
  await stopEngine(home);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  await startEngine(home);
  const store = openStore({ home });
  let enginePeak = 0;

  const add = (blocks) =>
    ingest(store, {
      chain: CHAIN,
      accounts: ACCOUNTS,
      startBlock: 0,
      source: { name: 'files', finality: 'finalized', blocks },
    });

  /** Ends the workload's chain with a sealed block. Returns that block and the path of its proofs. */
  async function seal(workload) {
    const { block, bundle } = await workload.seal();
    const proofs = path(`proofs-${workload.head}.json`);
    writeFileSync(proofs, JSON.stringify(encodeBundle(bundle)));
    return { block, proofs };
  }

  /** The greatest memory of any engine that this folder has had, as Linux reports it. NaN on other systems. */
  async function engineMegabytes() {
    if (process.platform !== 'linux') return Number.NaN;
    const { pid } = await engineStatus(home);
    enginePeak = Math.max(
      enginePeak,
      megabytesOf(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]),
    );
    return enginePeak;
  }

  /** Waits out merges and unwritten pages, so that the next measurement does not pay for earlier work. */
  async function settle() {
    do await sleep(100);
    while ((await store.sibling('system').rows('SELECT 1 FROM merges')).length > 0);
    await execute('sync');
  }

  async function copyWhileStopped(from, to) {
    await engineMegabytes();
    await store.connection.close();
    await stopEngine(home);
    rmSync(to, { recursive: true, force: true });
    cpSync(from, to, { recursive: true, verbatimSymlinks: true });
    await startEngine(home);
  }

  return {
    store,
    home,
    path,
    add,
    seal,
    settle,
    engineMegabytes,
    /** Keeps a copy of the home. */
    save: () => copyWhileStopped(home, path('saved')),
    /** Puts that copy back, under a new engine process, so that nothing is left of what happened since. */
    restore: () => copyWhileStopped(path('saved'), home),
    /** Ingests blocks of the workload and then a sealed one. Returns the path of its proofs. */
    async advance(workload, blocks) {
      let sealed;
      await add(async function* () {
        yield* blocks;
        sealed = await seal(workload);
        yield sealed.block;
      });
      return sealed.proofs;
    },
    /** Runs a command and returns its result, its wall time, and the processor time and peak memory of its process. */
    async cli(...args) {
      const command = [process.execPath, '--import', REPORT_USAGE, CLI, ...args];
      const { stdout, seconds, usage } = await timeProgram(command, { EVM_STATE_HOME: home });
      const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(usage);
      const cpuSeconds = (userCPUTime + systemCPUTime) / 1e6;
      return { result: JSON.parse(stdout), seconds, cpuSeconds, megabytes: megabytesOf(maxRSS) };
    },
    async close() {
      await store.connection.close();
      await stopEngine(home);
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
