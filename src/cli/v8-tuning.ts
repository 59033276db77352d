// These settings are the process's, so the library leaves them alone.
import { constants, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const ROOM_BYTES = 64 << 20;
const LEAST_PERCENT = 30;
const IS_NODE_20 = process.versions.node.startsWith('20.');

/** V8 applies the figure at the end of its next full collection. */
function pace(): void {
  const percent = Math.round((100 * ROOM_BYTES) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, LEAST_PERCENT)}`);
}

/**
 * Lets the heap grow by a fixed amount between full collections. By itself V8 marks a small heap several times a second
 * while buffers pass through, and lets a large one grow to several times what is live.
 */
export function paceCollections(): void {
  pace();
  new PerformanceObserver((list) => {
    const kinds = list.getEntries().map((entry) => (entry as { detail?: { kind: number } }).detail?.kind);
    if (kinds.includes(constants.NODE_PERFORMANCE_GC_MAJOR)) pace();
  }).observe({ entryTypes: ['gc'] });
}

/**
 * Node 20 gives a function to its costly optimizer after a few hundred calls. In a short command or a new server, that
 * takes a core from the engine for little gain. Later versions wait longer by themselves, and lack the flag.
 */
export function optimizeLater(): void {
  if (IS_NODE_20) setFlagsFromString('--interrupt-budget=600000');
}

/** For a command that passes over its data once. There, inlining costs that optimizer more time than it saves. */
export function optimizeLightly(): void {
  optimizeLater();
  if (IS_NODE_20) setFlagsFromString('--no-turbo-inlining');
}
