import { join } from 'node:path';
import { codeOf, RefusedError } from '../../chain/errors.js';
import { keepSecret } from '../../chain/secrets.js';
import type { ServerSettings } from '../settings.js';
import { ask, LOOPBACK, type Reply } from './control.js';
import { type EngineRecord, engineDirectory, USERNAME } from './record.js';

export interface EngineConnection extends ServerSettings {
  /** Lets the engine stop. The end of this process does the same. */
  release(): void;
}

function urlOf(record: EngineRecord): string {
  return `http://${LOOPBACK}:${record.httpPort}`;
}

function statusOf(reply: Reply | undefined) {
  if (!reply) return { running: false, clients: 0 };
  reply.socket.destroy();
  return { running: true, pid: reply.record.pid, url: urlOf(reply.record), clients: reply.clients };
}

async function findOrLaunch(home: string, request: 'use' | 'keep'): Promise<Reply> {
  const directory = engineDirectory(home);
  // Most commands find a running engine, and should not pay for loading the code that starts one.
  return (await ask(directory, request)) ?? (await import('./launch.js')).launch(directory, request);
}

/** Finds or starts the engine of an EVM_STATE_HOME, and keeps it running until `release`. */
export async function connectEngine(home: string): Promise<EngineConnection> {
  const { record, socket } = await findOrLaunch(home, 'use');
  socket.unref();
  keepSecret(record.password);
  return { url: urlOf(record), username: USERNAME, password: record.password, release: () => void socket.destroy() };
}

/**
 * ClickHouse syncs a table's definition, but not the folder that names it. A power cut could then undo a CREATE or a RENAME,
 * and keep the writes that came after.
 */
export async function syncSchema(home: string, database: string | undefined): Promise<void> {
  const { syncDirectory } = await import('../../disk/output-file.js');
  const definitions = join(engineDirectory(home), 'data', 'metadata');
  await syncDirectory(definitions);
  if (database)
    await syncDirectory(join(definitions, database)).catch(
      (error) => codeOf(error) === 'ENOENT' || Promise.reject(error),
    );
}

/** Finds or starts the engine, and keeps it running until `stopEngine`. */
export async function startEngine(home: string) {
  return statusOf(await findOrLaunch(home, 'keep'));
}

/** Stops the engine, if one runs, and waits until it is gone. */
export async function stopEngine(home: string): Promise<void> {
  const reply = await ask(engineDirectory(home), 'stop');
  if (!reply?.clients) return reply?.closed;
  reply.socket.destroy();
  const users = reply.clients === 1 ? '1 running command' : `${reply.clients} running commands`;
  throw new RefusedError('engine_in_use', `The embedded engine is in use by ${users}. Try again when none is left.`);
}

export async function engineStatus(home: string) {
  return statusOf(await ask(engineDirectory(home), 'status'));
}
