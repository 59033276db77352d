import { InputError, messageOf } from '../chain/errors.js';
import { serverErrorType } from './database-error.js';
import { hasSchema } from './schema.js';
import type { Store } from './store.js';

/** Streams the reply to a statement that a user wrote, in the store's database if that exists. */
export async function* userQuery(
  store: Store,
  query: string,
  format: 'JSON' | 'PrettyCompact',
): AsyncGenerator<Buffer> {
  const { connection, database } = store;
  // Any other statement gets the database as it is, so that one can mend what stops a migration.
  if (query.includes('checkpoint_storage')) await hasSchema(store);
  const exists = await connection.send({ query: 'EXISTS DATABASE {database:Identifier}', params: { database } });
  const request = {
    query,
    database: exists.includes('1') ? database : undefined,
    long: true,
    settings: { default_format: format, output_format_pretty_color: 0 },
  };
  let silent = true;
  try {
    for await (const chunk of connection.stream(request)) {
      silent = false;
      yield chunk;
    }
  } catch (cause) {
    if (serverErrorType(cause) === undefined) throw cause;
    throw new InputError('bad_query', `ClickHouse refused the query: ${messageOf(cause)}`, { cause });
  }
  // A statement without a result still prints one JSON document.
  if (silent && format === 'JSON' && !/\bFORMAT\s+\w/i.test(query)) yield Buffer.from('{}\n');
}
