import { parse } from 'csv-parse/sync';
import { parquetReadObjects } from 'hyparquet';
import { expect, test } from 'vitest';
import { listingAs } from '../../src/cli/listing.js';
import { testWorkspace } from '../support/workspace.js';

const MAX = (2n ** 256n - 1n).toString();
const columns = { at: 'integer', value: 'text', isSet: 'boolean' } as const;

async function written(context, format, rows) {
  const listing = { opening: { block: 7 }, name: 'rows', rows, columns, line: (row) => row.value };
  const closing = (count) => ({ count });
  const chunks = [];
  for await (const chunk of listingAs(format, testWorkspace(context).store, { ...listing, closing }))
    chunks.push(Buffer.from(chunk));
  return Buffer.concat(chunks);
}

const readParquet = (bytes) => parquetReadObjects({ file: new Uint8Array(bytes).buffer });

/** Each text, and what a CSV has for it. */
const TEXTS = [
  [MAX, MAX],
  [`-${MAX}`, `-${MAX}`],
  ['=1+1', "'=1+1"],
  [' @SUM(A1)', "' @SUM(A1)"],
  ['-1+cmd', "'-1+cmd"],
  ['＋1', "'＋1"],
  ['a;=1', 'a\\u003b=1'],
  ['\t=1', '\\u0009=1'],
  ['\x1b[2J\x9b\u202e', '\\u001b[2J\\u009b\\u202e'],
  ['one,"two"\r\n=3', 'one,"two"\\u000d\\u000a=3'],
  ["\\N 'é' 🙂", "\\N 'é' 🙂"],
];
const ROWS = TEXTS.map(([value], at) => ({ at, value, isSet: at % 2 === 0 }));

test('CSV has every digit of a number, and no formula or escape sequence', async (context) => {
  const rows = [...ROWS, { at: 99, value: { list: ['=1'] } }, { value: 'half \ud83d' }];
  expect(parse(await written(context, 'csv', rows))).toEqual([
    Object.keys(columns),
    ...TEXTS.map(([, shown], at) => [String(at), shown, String(at % 2 === 0)]),
    ['99', '{"list":["=1"]}', ''],
    ['', 'half \ufffd', ''],
  ]);
});

test('JSON and Parquet keep every text as it is, and lines show it', async (context) => {
  const json = String(await written(context, 'json', ROWS));
  expect(JSON.parse(json)).toEqual({ block: 7, rows: ROWS, count: ROWS.length });
  for (const text of [json, String(await written(context, 'text', ROWS))])
    expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  const read = await readParquet(await written(context, 'parquet', ROWS));
  expect(read).toEqual(ROWS.map((row) => ({ ...row, at: BigInt(row.at) })));
});

test('an empty list has its columns, and a long one its order', async (context) => {
  expect(parse(await written(context, 'csv', []))).toEqual([Object.keys(columns)]);
  expect(await readParquet(await written(context, 'parquet', []))).toEqual([]);
  const rows = Array.from({ length: 120_000 }, (_, at) => ({ at, value: MAX }));
  const lines = String(await written(context, 'csv', rows)).split('\n');
  expect(lines.slice(1, -1).join()).toBe(rows.map(({ at }) => `${at},"${MAX}",`).join());
  const read = await readParquet(await written(context, 'parquet', rows));
  expect(read.map(({ at }) => at).join()).toBe(rows.map(({ at }) => at).join());
});
