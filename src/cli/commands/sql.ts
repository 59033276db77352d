import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { userQuery } from '../../store/user-query.js';
import { action } from '../action.js';

export function define(command: Command): void {
  command.argument('<query>', 'one statement; its own FORMAT clause, if any, decides the output');
  action(command, {
    example: 'sql "SELECT max(number) FROM state_blocks"',
    async run({ args: [query = ''], store, json }) {
      await pipeline(userQuery(await store(), query, json ? 'JSON' : 'PrettyCompact'), process.stdout, { end: false });
      return undefined;
    },
  });
}
