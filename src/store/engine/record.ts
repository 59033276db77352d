import { readFileSync, realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isRunningAsUser } from '../../disk/pid.js';

export const RECORD_FILE = 'engine.json';
export const RECORD_VERSION = 1;
export const USERNAME = 'evm_state';

/** How to reach a running engine. Its supervisor writes this; it may outlive both, so only a greeting confirms it. */
export interface EngineRecord {
  version: typeof RECORD_VERSION;
  /** The real path that the engine serves. A copied or moved home brings along a record that names another. */
  directory: string;
  /** The ClickHouse process. */
  pid: number;
  httpPort: number;
  password: string;
  controlPort: number;
  /** What a client says to the supervisor, and what only that supervisor answers. */
  greeting: string;
  answer: string;
}

export function engineDirectory(home: string): string {
  return join(resolve(home), 'engine');
}

/** The record that an engine left for this very directory. A missing or damaged one just means no engine. */
export function readRecord(directory: string): EngineRecord | undefined {
  try {
    const record: EngineRecord = JSON.parse(readFileSync(join(directory, RECORD_FILE), 'utf8'));
    if (record.version !== RECORD_VERSION || record.directory !== realpathSync.native(directory)) return undefined;
    if (!Number.isInteger(record.controlPort) || record.controlPort < 1 || record.controlPort > 0xffff)
      return undefined;
    return isRunningAsUser(record.pid) ? record : undefined;
  } catch {
    return undefined;
  }
}
