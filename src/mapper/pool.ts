import { availableParallelism } from 'node:os';
import type { BlockState } from '../chain/block-state.js';
import { threadPool } from '../disk/threads.js';
import { createMapper } from './host.js';
import type { MapperSetup } from './worker.js';

/** A smaller block is mapped on the calling thread, in less time than the trip to a worker takes. */
export const POOLED_BYTES = 64 * 2 ** 10;

const WORKERS = Math.min(availableParallelism(), 4);
const BLOCKS_PER_WORKER = 2;
/** How many blocks at a time keep every worker busy. */
export const POOL_DEPTH = WORKERS * BLOCKS_PER_WORKER;

/** A mapper on worker threads, which start with the first large block. */
export function createMapperPool(...setup: MapperSetup) {
  const mapper = createMapper(...setup);
  const pool = threadPool<Uint8Array, BlockState | undefined>('dist/mapper/worker.js', {
    minThreads: WORKERS,
    maxThreads: WORKERS,
    concurrentTasksPerWorker: BLOCKS_PER_WORKER,
    workerData: setup,
  });
  return {
    async blockState(block: Uint8Array): Promise<BlockState> {
      if (block.length < POOLED_BYTES) return mapper.blockState(block);
      const copy = new Uint8Array(block);
      // An error loses its class and code on the way between threads, so a refused block is mapped again here.
      return (await pool.run(copy, [copy.buffer])) ?? mapper.blockState(block);
    },
    close: pool.close,
  };
}
