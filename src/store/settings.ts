import { resolve } from 'node:path';
import { InputError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import { variable } from '../disk/environment.js';

export interface ServerSettings {
  url: string;
  username: string;
  password: string;
}

/** Where evm-state keeps things. Each field left out comes from its environment variable, then from its default. */
export interface StoreOptions {
  /** EVM_STATE_HOME */
  home?: string;
  /** CH_HTTP_URL, CH_USER and CH_PASSWORD. Without a server, the embedded engine runs. */
  server?: ServerSettings;
  /** CH_DATABASE */
  database?: string;
  /** CH_CHECKPOINT_DATABASE */
  checkpointDatabase?: string;
  /** EVM_STATE_BUDGET_BYTES: a number of bytes, or a size such as `50GB`. */
  budgetBytes?: number | string;
}

export interface StoreSettings extends StoreOptions {
  home: string;
  database: string;
  budgetBytes: number;
}

export const resolveHome = (home?: string): string => resolve(home ?? variable('EVM_STATE_HOME') ?? 'localdata');

export function resolveSettings(options: StoreOptions = {}): StoreSettings {
  const url = variable('CH_HTTP_URL');
  const login = { username: variable('CH_USER') ?? 'default', password: process.env.CH_PASSWORD ?? '' };
  const checkpointDatabase = options.checkpointDatabase ?? variable('CH_CHECKPOINT_DATABASE');
  return {
    home: resolveHome(options.home),
    server: options.server ?? (url === undefined ? undefined : { url, ...login }),
    database: parseDatabaseName(options.database ?? variable('CH_DATABASE') ?? 'evm_state'),
    budgetBytes: parseSize(String(options.budgetBytes ?? variable('EVM_STATE_BUDGET_BYTES') ?? '100GB')),
    checkpointDatabase: checkpointDatabase === undefined ? undefined : parseDatabaseName(checkpointDatabase),
  };
}

export function parseDatabaseName(name: string): string {
  if (!/^\w[\w-]{0,99}$/.test(name)) {
    throw new InputError(
      'bad_database_name',
      `${quote(name)} is not a usable database name. Use up to 100 ASCII letters, digits, underscores and hyphens.`,
    );
  }
  if (/^(system|information_schema|default)$/i.test(name)) {
    throw new InputError('bad_database_name', `The database ${name} belongs to ClickHouse. Choose another name.`);
  }
  return name;
}

function parseSize(text: string): number {
  const [, amount, prefix = '', binary] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?b?|b)?$/.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) {
    throw new InputError(
      'bad_budget',
      `${quote(text)} is not a disk budget. Give bytes, or a size such as 50GB or 512MiB.`,
    );
  }
  return Math.floor(Number(amount) * (binary ? 1024 : 1000) ** ' kmgt'.indexOf(prefix));
}
