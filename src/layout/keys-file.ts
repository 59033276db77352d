// The file of `--keys`: lines, a CSV table or JSON. Each row is a group of keys.
import { CsvError, parse } from 'csv-parse/sync';
import { InputError } from '../chain/errors.js';
import { figure } from '../chain/figures.js';
import { quote } from '../chain/hex.js';
import { readTextFile } from '../disk/input-file.js';
import { parseJsonText } from '../disk/json.js';
import { type KeyBook, MAX_KEYS } from './keys.js';

const MAX_KEYS_BYTES = 256 * 2 ** 20;
/** A cell that is meant as an address, or a long number that a spreadsheet has rounded. */
const DAMAGED = /^0x(?![0-9a-f]{40}$)\w{36,44}$|^\d(?:[.,]\d+)?e\+\d\d$/i;
/** An address inside other text, such as after a label or before a comment. */
const INSIDE = /\b0x[0-9a-f]+\b/gi;

/** An address or a hash as databases write it: bare, or after PostgreSQL's `\x`. */
const UNPREFIXED = /^(?:\\x)?([0-9a-f]{40}|[0-9a-f]{64})$/i;

type AddRow = (cells: string[], line?: number) => void;

function fromJson(json: unknown, addRow: AddRow): void {
  const isNested = (value: unknown): value is object => typeof value === 'object' && value !== null;
  const values = isNested(json) ? Object.values(json) : [json];
  // JSON has already rounded a larger number.
  const textOf = (value: unknown) =>
    typeof value === 'number' && Math.abs(value) >= 2 ** 53 ? value.toExponential() : String(value);
  const names = isNested(json) && !Array.isArray(json) ? Object.keys(json) : [];
  addRow([...names, ...values.filter((value) => !isNested(value) && value !== null).map(textOf)]);
  // A list may be one of keys, each of which must then be whole.
  const standsAlone = (value: unknown) => isNested(value) || (Array.isArray(json) && typeof value === 'number');
  if (isNested(json)) for (const value of values.filter(standsAlone)) fromJson(value, addRow);
}

function fromLines(text: string, addRow: AddRow): void {
  const lines = text.replace(/\r\n?/g, '\n');
  // The usual long list, which a CSV parser takes many times as long over.
  if (!/[",;\t]/.test(lines)) {
    for (const [at, line] of lines.split('\n').entries()) addRow([line], at + 1);
    return;
  }
  parse(lines, {
    delimiter: [',', ';', '\t'],
    record_delimiter: '\n',
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    on_record: (cells, { lines: line }) => void addRow(cells, line),
  });
}

/** Headings, amounts and other cells that are no keys do no harm, and are passed over. */
export async function readKeys(path: string, book: KeyBook): Promise<void> {
  const text = await readTextFile(path, 'list of keys', MAX_KEYS_BYTES);
  const what = `The list of keys ${path}`;
  const hasNumbers = book.types.some(({ abi, bytes }) => abi?.includes('int') && bytes > 4n);
  const tooMany = () => new InputError('bad_keys', `${what} passes the limit of ${figure(MAX_KEYS)} keys. Split it.`);
  if (text.trim().split('\n', MAX_KEYS + 1).length > MAX_KEYS) throw tooMany();
  let hasKey = false;

  const addRow: AddRow = (cells, line) => {
    const texts = cells.flatMap((cell) => {
      const bare = cell.trim().replace(/^'(?=0x|-?\d)/i, '');
      const digits = UNPREFIXED.exec(bare)?.[1];
      const inside = digits ? [`0x${digits}`] : /^\w*$/.test(bare) ? [] : (bare.match(INSIDE) ?? []);
      return bare === '' ? [] : bare === cell ? [cell, ...inside] : [cell, bare, ...inside];
    });
    const unused = book.addRow(texts);
    hasKey ||= unused.length < texts.length;
    // A rounded number beside an address is more likely its balance than a key.
    const damaged = unused.find(
      (cell) => DAMAGED.test(cell) && (/^0x/i.test(cell) || (hasNumbers && unused.length === texts.length)),
    );
    if (damaged) {
      const remedy = /^0x/i.test(damaged) ? 'An address has 0x and 40 hex digits.' : 'Save long numbers as text.';
      throw new InputError('bad_keys', `${what} has ${quote(damaged)}${line ? ` on line ${line}` : ''}. ${remedy}`);
    }
    if (book.isFull) throw tooMany();
  };

  try {
    if (/^\s*(\/[/*].*\s*)*[[{]/.test(text)) fromJson(parseJsonText(text, what), addRow);
    else fromLines(text, addRow);
  } catch (cause) {
    if (!(cause instanceof CsvError)) throw cause;
    throw new InputError('bad_keys', `${what} has a quote that is never closed, so it may have been cut short.`, {
      cause,
    });
  }
  if (hasKey || book.types.length === 0) return;
  const wanted = book.types.map(({ label }) => label).join(', ');
  throw new InputError('bad_keys', `${what} has no key of the mappings, which take ${wanted}. Give one on each line.`);
}
