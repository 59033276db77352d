import { dirname, resolve } from 'node:path';
import { Command } from 'commander';
import * as z from 'zod';
import { MAX_ACCOUNTS } from '../../chain/accounts.js';
import { InputError, messageOf } from '../../chain/errors.js';
import { parseInput } from '../../chain/schemas.js';
import { describeEndpoint } from '../../chain/secrets.js';
import { variable } from '../../disk/environment.js';
import { readJsonFile } from '../../disk/input-file.js';
import { ListOption, refuseRepeats } from './repeats.js';
import { addSyncFlags, type SyncFlags } from './sync.js';

type ChainFlags = SyncFlags & { database: string; checkpointDatabase?: string };

const MAX_CHAINS = 64;
/** These hold for the whole process, so they are flags and not fields. */
const SHARED = new Set(['rate_limit', 'metrics_port']);

const valueSchema = z.union([z.string().trim(), z.number(), z.boolean(), z.array(z.string()).max(MAX_ACCOUNTS)], {
  error: `expected a text, a number, true, false or a list of up to ${MAX_ACCOUNTS} texts`,
});
const configSchema = z.strictObject({
  version: z.literal(1).optional(),
  chains: z
    .array(z.object({ database: z.string().trim() }).catchall(valueSchema))
    .min(1, 'it lists no chain')
    .max(MAX_CHAINS),
});

/** Fills in `${NAME}`, so that keys can stay out of the file. */
function expand(text: string): string {
  return text.replace(/\$\{(\w+)\}/g, (_, name: string) => {
    const value = variable(name);
    if (value === undefined) throw new Error(`the environment variable ${name} is not set`);
    return value;
  });
}

/** A chain's fields are the flags of `sync` in snake_case, and go through the same parser. `given` are its defaults. */
function parseChain(
  fields: Record<string, z.output<typeof valueSchema>>,
  given: SyncFlags,
  folder: string,
): ChainFlags {
  const parser = addSyncFlags(new Command().option('--database <name>').option('--checkpoint-database <name>'));
  refuseRepeats(parser)
    .exitOverride()
    .configureOutput({ outputError() {} });
  for (const [name, value] of Object.entries(given)) parser.setOptionValueWithSource(name, value, 'default');
  const words = Object.entries(fields).flatMap(([name, value]) => {
    const flag = name.replaceAll('_', '-');
    // `"extras": false` and `"no_extras": true` both mean --no-extras.
    const option = parser.options.find(({ long }) => long === `--${flag}` || long === `--no-${flag}`);
    if (!option) throw new Error(`there is no field "${name}"`);
    if (SHARED.has(name)) throw new Error(`"${name}" holds for all chains, so give it as the flag ${option.long}`);
    const isSwitch = option.isBoolean() || option.negate;
    if (isSwitch !== (typeof value === 'boolean'))
      throw new Error(`"${name}" must ${isSwitch ? '' : 'not '}be true or false`);
    if (typeof value === 'boolean') {
      parser.setOptionValueWithSource(option.attributeName(), flag.startsWith('no-') ? !value : value, 'config');
      return [];
    }
    // A chain's own list replaces the command line's.
    if (option instanceof ListOption) parser.setOptionValueWithSource(option.attributeName(), [], 'config');
    else if (Array.isArray(value)) throw new Error(`"${name}" takes one value, not a list`);
    const texts = [value].flat().map(String).map(expand);
    return texts.map((text) => {
      const url = URL.parse(text);
      if (url?.host) describeEndpoint(url);
      const isPath =
        (name === 'accounts' && text.startsWith('@')) ||
        (name === 'endpoint' && (fields.source ?? given.source) === 'files');
      return `${option.long}=${isPath ? text.replace(/^(@?)(.*)/s, (_, at, path) => at + resolve(folder, path)) : text}`;
    });
  });
  const flags = parser.parse(words, { from: 'user' }).opts<ChainFlags>();
  return { ...flags, follow: flags.follow || flags.serve };
}

export async function readSyncConfig(path: string, given: SyncFlags): Promise<ChainFlags[]> {
  const what = `The config file ${path}`;
  const { chains } = parseInput(configSchema, await readJsonFile(path, 'config file', 16 << 20), what);
  const owners = new Set<string>();
  return chains.map((fields, at) => {
    try {
      const flags = parseChain(fields, given, dirname(path));
      for (const name of new Set([flags.database, flags.checkpointDatabase ?? flags.database])) {
        if (owners.has(name)) throw new Error(`the database ${name} is already another chain's`);
        owners.add(name);
      }
      return flags;
    } catch (cause) {
      const problem = messageOf(cause).replace(/^error: |\.$/g, '');
      throw new InputError('bad_config', `${what} is not valid: chains[${at}]: ${problem}.`, { cause });
    }
  });
}
