// Ends the process if a case takes too much. It has a thread of its own, since a busy loop never lets a timer run.
const { writeSync } = require('node:fs');
const { workerData } = require('node:worker_threads');

const MOST_BYTES = 2 ** 30;
const MOST_SECONDS = 10;

const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
let [index, began] = [-1, 0];

setInterval(() => {
  const now = Atomics.load(workerData.current, 0);
  if (now !== index) [index, began] = [now, cpuSeconds()];
  const isLarge = process.memoryUsage.rss() > MOST_BYTES;
  if (!isLarge && cpuSeconds() - began < MOST_SECONDS) return;
  writeSync(2, `The case "${workerData.name} ${index}" took over ${isLarge ? '1 GiB' : `${MOST_SECONDS} s`}.\n`);
  process.kill(process.pid, 'SIGKILL');
}, 50);
