// A list of any length on standard output: as JSON, CSV or Parquet, or as lines for a terminal.

import { pipeline } from 'node:stream/promises';
import { Option } from 'commander';
import { InputError } from '../chain/errors.js';
import { escapeUnits } from '../chain/hex.js';
import { asCsv, asParquet, type Cell, type ColumnTypes } from '../store/format-rows.js';
import type { Store } from '../store/store.js';
import { inert, toLines } from './print.js';

const FORMATS = ['json', 'csv', 'parquet'] as const;
const CHUNK_CHARACTERS = 65_536;

export interface FormatFlags {
  format?: (typeof FORMATS)[number];
}
export type ListFormat = NonNullable<FormatFlags['format']> | 'text';

export interface Listing<Row extends object> {
  /** The JSON document's fields before the list. */
  opening?: object;
  /** The list's field in that document. */
  name: string;
  rows: AsyncIterable<Row> | Iterable<Row>;
  /** The fields after the list. It is called once the last row has been read. */
  closing?(count: number): object;
  /** Of CSV and Parquet. A number that may pass 2^53 is `text`, in decimal digits. */
  columns: ColumnTypes;
  /** A row by its columns' names, where it is not that already. A list or an object in a cell becomes JSON. */
  flat?(row: Row): object;
  /** A row for a terminal. */
  line(row: Row): string;
}

export const formatOption = (): Option =>
  new Option('--format <format>', 'how to write the list (default: lines on a terminal, else json)').choices(FORMATS);

/** Call it before any work, so that a refusal comes at once. */
export function listFormat({ options: { format }, json }: { options: FormatFlags; json: boolean }): ListFormat {
  if (format !== 'parquet' || !process.stdout.isTTY) return format ?? (json ? 'json' : 'text');
  throw new InputError('bad_usage', 'Parquet is not text. Send it to a file, as with `> out.parquet`.');
}

/** What begins a formula, in the wide forms too. */
const FORMULA = String.raw`[\s"\p{Cf}]*[=+\-@＝＋－＠]`;
const AT_START = new RegExp(`^${FORMULA}`, 'u');
/** Where the comma is the decimal mark, a spreadsheet begins a cell at each semicolon. */
const AFTER_SEMICOLON = new RegExp(`;(?=${FORMULA})`, 'gu');

/** Text that a spreadsheet and a terminal only show. A negative number stays a number. */
function harmless(text: string): string {
  if (/^(-\d+|\w*)$/.test(text)) return text;
  const shown = inert(text).replace(AFTER_SEMICOLON, escapeUnits);
  return AT_START.test(shown) ? `'${shown}` : shown;
}

async function* cellsOf<Row extends object>({ rows, columns, flat }: Listing<Row>, guard: (text: string) => string) {
  const types = Object.entries(columns);
  for await (const row of rows) {
    const values = (flat?.(row) ?? row) as Record<string, unknown>;
    yield types.map(([name, type]): Cell => {
      const value = values[name] ?? null;
      if (value === null || type !== 'text') return value as Cell;
      return guard(typeof value === 'object' ? JSON.stringify(value) : String(value));
    });
  }
}

interface Layout<Row> {
  opening: string;
  entry(row: Row, index: number): string;
  closing(count: number): string;
}

const json = (value: unknown): string => JSON.stringify(value).replace(/[^ -~]+/g, inert);
const members = (record: object = {}): string[] =>
  Object.entries(record).flatMap(([name, value]) => (value === undefined ? [] : `\n  "${name}": ${json(value)}`));

export function asJson<Row extends object>({
  opening,
  name,
  closing,
}: Pick<Listing<Row>, 'opening' | 'name' | 'closing'>): Layout<Row> {
  return {
    opening: `{${[...members(opening), `\n  "${name}": [`]}`,
    entry: (row, index) => `${index > 0 ? ',' : ''}\n    ${json(row)}`,
    closing: (count) => `${['\n  ]', ...members(closing?.(count))]}\n}\n`,
  };
}

function asText<Row extends object>({ line, closing }: Listing<Row>): Layout<Row> {
  return {
    opening: '',
    entry: (row) => `${inert(line(row))}\n`,
    closing: (count) => [...toLines(closing?.(count) ?? {}), ''].join('\n'),
  };
}

/** The closing comes only after the last row, so output that an error cut short is not valid JSON. */
export async function* laidOut<Row>(layout: Layout<Row>, rows: AsyncIterable<Row> | Iterable<Row>) {
  let text = layout.opening;
  let count = 0;
  for await (const row of rows) {
    text += layout.entry(row, count++);
    if (text.length < CHUNK_CHARACTERS) continue;
    yield text;
    text = '';
  }
  yield text + layout.closing(count);
}

/** CSV and Parquet have only the rows. Parquet and JSON keep every text as it is. */
export function listingAs<Row extends object>(
  format: ListFormat,
  { connection }: Store,
  listing: Listing<Row>,
): AsyncIterable<string | Buffer> {
  if (format === 'csv') return asCsv(connection, listing.columns, cellsOf(listing, harmless));
  if (format === 'parquet') return asParquet(connection, listing.columns, cellsOf(listing, String));
  return laidOut(format === 'json' ? asJson(listing) : asText(listing), listing.rows);
}

export const printListing = <Row extends object>(format: ListFormat, store: Store, listing: Listing<Row>) =>
  pipeline(listingAs(format, store, listing), process.stdout, { end: false });
