import { pipeline } from 'node:stream/promises';
import { userQuery } from '../../store/user-query.js';
import { action } from '../action.js';
import { inertStream } from '../print.js';

export const define = action({
  flags: (command) => command.argument('<query>', 'one statement; its own FORMAT clause, if any, decides the output'),
  example: 'sql "SELECT number, hex(hash) FROM state_blocks LIMIT 5"',
  async run({ args: [query = ''], store, json }) {
    const reply = userQuery(await store(), query, json ? 'JSON' : 'PrettyCompact');
    await pipeline(process.stdout.isTTY ? inertStream(reply) : reply, process.stdout, { end: false });
    return undefined;
  },
});
