import type { Command } from 'commander';
import type { Progress } from '../chain/progress.js';
import type { StoreOptions } from '../store/settings.js';
import type { Store } from '../store/store.js';
import { handleInterrupts } from './interrupt.js';
import { toJson, toLines } from './print.js';
import { progressDisplay } from './progress-display.js';

export const ID_HELP = 'a snapshot id, a unique prefix of one, or "latest"';

export interface Context<Options> {
  options: Options & StoreOptions;
  args: string[];
  /** Whether the result is printed as JSON. */
  json: boolean;
  progress: Progress;
  /** The database of `--database`. Nothing connects until it is used. */
  store(): Promise<Store>;
  /** The database that holds its checkpoints. */
  checkpoints(): Promise<Store>;
  /** Aborted when the command has ended, to drop requests that are still queued. */
  finished: AbortSignal;
  /** For a command that can end cleanly: the first Ctrl-C or SIGTERM aborts this signal, the second ends the process. */
  stopSignal(): AbortSignal;
}

interface Action<Options, Result> {
  flags?(command: Command): Command;
  example: string;
  /** Whether it may pass every slot of an account through memory. */
  isBulk?: boolean;
  /** Returns the result to print, or nothing if it has printed its own. */
  run(context: Context<Options>): Promise<Result | undefined>;
  /** A shorter form of the result, for a terminal. */
  brief?(result: Result): object;
}

export function action<Options = object, Result extends object = object>(definition: Action<Options, Result>) {
  return (command: Command): void => {
    definition.flags?.(command);
    command
      .addHelpText('after', `\nExample:\n  evm-state ${definition.example}`)
      .action(() => perform(command, definition));
  };
}

async function perform<Options, Result extends object>(
  command: Command,
  { run, brief, isBulk }: Action<Options, Result>,
) {
  const options = command.optsWithGlobals() as Options & StoreOptions & { json?: boolean };
  const json = options.json === true || !process.stdout.isTTY;
  const progress = progressDisplay();
  if (isBulk) (await import('./v8-tuning.js')).paceCollections();
  let opened: Promise<Store> | undefined;
  const store = (): Promise<Store> => {
    const { database, checkpointDatabase, budgetBytes } = options;
    opened ??= import('../migrate/open-store.js').then(({ openStore }) =>
      openStore({ database, checkpointDatabase, budgetBytes }, progress),
    );
    return opened;
  };
  const checkpoints = async (): Promise<Store> =>
    (await import('../checkpoint/read/checkpoint-store.js')).checkpointStore(await store());
  const ended = new AbortController();
  const stopSignal = handleInterrupts(async () => (await opened)?.connection.cancel());
  const context = {
    options,
    args: command.args,
    json,
    progress,
    store,
    checkpoints,
    finished: ended.signal,
    stopSignal,
  };
  try {
    const result = await run(context);
    progress.close();
    if (result) process.stdout.write(json ? toJson(result) : `${toLines(brief?.(result) ?? result).join('\n')}\n`);
  } finally {
    ended.abort();
    progress.close();
    await (await opened?.catch(() => undefined))?.connection.close();
  }
}
