// Rows that this process has computed, as CSV or Parquet from the engine's own writers. They travel as a table of one
// statement, which needs no database and no grant.

import { randomUUID } from 'node:crypto';
import { open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InputError } from '../chain/errors.js';
import type { Connection } from './connection.js';
import type { QuerySettings } from './query-settings.js';

const TYPES = { text: 'Nullable(String)', integer: 'Nullable(Int64)', boolean: 'Nullable(Bool)' };

/** By their names, which are the program's own and never a user's. */
export type ColumnTypes = Record<string, keyof typeof TYPES>;
export type Cell = string | number | boolean | null;
type Rows = AsyncIterable<readonly Cell[]>;

const PIECE_CHARACTERS = 4 << 20;
/** One statement writes a whole Parquet file, from rows in the engine's memory. A server takes no larger table by default. */
const MAX_PARQUET_BYTES = 1 << 30;

const SETTINGS: QuerySettings = {
  // More threads would change the order of the rows.
  max_threads: 1,
  format_csv_delimiter: ',',
  format_csv_null_representation: '',
  output_format_csv_crlf_end_of_line: 0,
  output_format_parquet_string_as_string: 1,
  // The one codec that every reader has.
  output_format_parquet_compression_method: 'snappy',
  output_format_parquet_row_group_size: '100000',
};

/** The engine refuses half of a surrogate pair. */
const wellFormed = (cell: Cell): Cell => (typeof cell === 'string' ? cell.replace(/\p{Cs}/gu, '\ufffd') : cell);

/** At least one piece, of whole lines of JSON. */
async function* inPieces(rows: Rows): AsyncGenerator<string> {
  let piece = '';
  for await (const row of rows) {
    if (piece.length >= PIECE_CHARACTERS) {
      yield piece;
      piece = '';
    }
    piece += `${JSON.stringify(row.map(wellFormed))}\n`;
  }
  yield piece;
}

function convert(connection: Connection, columns: ColumnTypes, lines: string | AsyncIterable<Buffer>, format: string) {
  const boundary = randomUUID();
  async function* content(): AsyncGenerator<Buffer | string> {
    yield `--${boundary}\r\nContent-Disposition: form-data; name="given"; filename="given"\r\n\r\n`;
    yield* typeof lines === 'string' ? [lines] : lines;
    yield `\r\n--${boundary}--\r\n`;
  }
  const given_structure = Object.entries(columns)
    .map(([name, type]) => `\`${name}\` ${TYPES[type]}`)
    .join(', ');
  return connection.stream({
    query: `SELECT * FROM given FORMAT ${format}`,
    form: { boundary, content: content() },
    settings: { ...SETTINGS, given_structure, given_format: 'JSONCompactEachRow' },
    long: true,
  });
}

/** With a line of the columns' names. Any number of rows takes the same memory. */
export async function* asCsv(connection: Connection, columns: ColumnTypes, rows: Rows): AsyncGenerator<Buffer> {
  let format = 'CSVWithNames';
  for await (const piece of inPieces(rows)) {
    yield* convert(connection, columns, piece, format);
    format = 'CSV';
  }
}

/** The rows wait in a file that has no name, since the engine gives up on a request that pauses. */
export async function* asParquet(connection: Connection, columns: ColumnTypes, rows: Rows): AsyncGenerator<Buffer> {
  const path = join(tmpdir(), `evm-state-${randomUUID()}`);
  const spool = await open(path, 'wx+', 0o600);
  try {
    await rm(path);
    let bytes = 0;
    for await (const piece of inPieces(rows)) {
      bytes += Buffer.byteLength(piece);
      if (bytes >= MAX_PARQUET_BYTES) {
        const message = 'The rows are above 1 GiB as text, the most for one Parquet file.';
        throw new InputError('output_too_large', `${message} Ask for fewer, or use --format csv.`);
      }
      await spool.appendFile(piece);
    }
    yield* convert(connection, columns, spool.createReadStream({ start: 0, autoClose: false }), 'Parquet');
  } finally {
    await spool.close();
  }
}
