import { availableParallelism } from 'node:os';
import { Tinypool } from 'tinypool';
import type { BlockState } from '../chain/block-state.js';
import { InputError } from '../chain/errors.js';
import { assetPath } from '../disk/assets.js';
import { createMapper } from './host.js';
import type { Mapped, MapperSetup } from './worker.js';

/** A smaller block is mapped on the calling thread, in less time than the trip to a worker takes. */
export const POOLED_BYTES = 64 * 2 ** 10;

const WORKERS = Math.min(availableParallelism(), 4);
const BLOCKS_PER_WORKER = 2;
/** How many blocks at a time keep every worker busy. */
export const POOL_DEPTH = WORKERS * BLOCKS_PER_WORKER;

/** A mapper on worker threads, which start with the first large block. */
export function createMapperPool(...setup: MapperSetup) {
  const mapper = createMapper(...setup);
  let pool: Tinypool | undefined;
  return {
    async blockState(block: Uint8Array): Promise<BlockState> {
      if (block.length < POOLED_BYTES) return mapper.blockState(block);
      pool ??= new Tinypool({
        filename: assetPath('dist/mapper/worker.js'),
        minThreads: WORKERS,
        maxThreads: WORKERS,
        concurrentTasksPerWorker: BLOCKS_PER_WORKER,
        workerData: setup,
        execArgv: [],
      });
      const copy = new Uint8Array(block);
      const mapped: Mapped = await pool.run(copy, { transferList: [copy.buffer] as never });
      if ('refusal' in mapped) throw new InputError(mapped.refusal.code, mapped.refusal.message);
      return mapped.state;
    },
    close: async () => pool?.destroy(),
  };
}
