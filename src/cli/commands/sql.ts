import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { userQuery } from '../../store/user-query.js';
import { action } from '../action.js';
import { inertStream } from '../print.js';

export function define(command: Command): void {
  command.argument('<query>', 'one statement; its own FORMAT clause, if any, decides the output');
  action(command, {
    example: 'sql "SELECT number, hex(hash) FROM state_blocks LIMIT 5"',
    async run({ args: [query = ''], store, json }) {
      const reply = userQuery(await store(), query, json ? 'JSON' : 'PrettyCompact');
      await pipeline(process.stdout.isTTY ? inertStream(reply) : reply, process.stdout, { end: false });
      return undefined;
    },
  });
}
