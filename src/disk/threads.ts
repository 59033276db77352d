import type { Options, Tinypool } from 'tinypool';
import { assetPath } from './assets.js';

/** Threads that run a shipped file. They start with the first task, and idle ones do not keep the process alive. */
export function threadPool<Task, Result>(file: string, options: Options) {
  let starting: Promise<Tinypool> | undefined;
  let pool: Tinypool | undefined;
  const start = async () => {
    pool = new (await import('tinypool')).Tinypool({ ...options, filename: assetPath(file), execArgv: [] });
    return pool;
  };
  return {
    isInUse: () => starting !== undefined,
    async run(task: Task, handedOver: object[] = [], signal?: AbortSignal): Promise<Result> {
      starting ??= start();
      return (pool ?? (await starting)).run(task, { transferList: handedOver as never, signal });
    },
    close: async () => (await starting)?.destroy(),
  };
}
