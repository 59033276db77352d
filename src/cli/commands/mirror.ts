import { Option } from 'commander';
import { InputError } from '../../chain/errors.js';
import { Mirror } from '../../export/postgres/mirror.js';
import { parseSchema } from '../../export/postgres/tables.js';
import { action } from '../action.js';

interface Flags {
  postgres?: string | true;
  schema?: string;
  follow?: boolean;
  resync?: boolean;
}

export const define = action<Flags>({
  flags: (command) =>
    command
      .addOption(new Option('--postgres [url]', 'the database, as postgres://... (default: DATABASE_URL)'))
      .option(
        '--schema <name>',
        "where the tables are (default: the first schema of the user's search path)",
        parseSchema,
      )
      .option('--follow', 'keep running, and mirror each new checkpoint')
      .option('--resync', 'compare every row, and take over tables that mirror another database'),
  example: 'mirror --follow',
  async run({ options: { postgres, schema, follow, resync }, checkpoints, progress, stopSignal }) {
    const url = (typeof postgres === 'string' ? postgres : process.env.DATABASE_URL)?.trim();
    if (!url) {
      throw new InputError('bad_postgres_url', 'No PostgreSQL was named. Set DATABASE_URL, or give --postgres URL.');
    }
    const mirror = new Mirror(await checkpoints(), { url, schema, resync, progress });
    const running = follow ? mirror.follow(stopSignal()) : mirror.step();
    return (await running.finally(() => mirror.close())) ?? { snapshot_id: null };
  },
});
