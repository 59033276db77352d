// Runs a program and prints its exit code, output and wall time: node bench/stopwatch.mjs PROGRAM [ARGS...]
// It is a small process of its own, since a child of one that holds gigabytes is slow to fork and inherits its peak memory.
import { spawnSync } from 'node:child_process';

const [program, ...args] = process.argv.slice(2);
const options = { stdio: ['ignore', 'pipe', 'pipe', 'pipe'], encoding: 'utf8', maxBuffer: 2 ** 28 };
const started = performance.now();
const { error, status, signal, output } = spawnSync(program, args, options);
const seconds = (performance.now() - started) / 1000;
if (error) throw error;
console.log(
  JSON.stringify({ exit: status ?? signal, stdout: output[1], stderr: output[2], usage: output[3], seconds }),
);
