// Finds the addresses' cells in a list that a person or a spreadsheet has saved.
import { CsvError, parse } from 'csv-parse/sync';
import { ERROR_CELL, LABELLED_ROW } from './comments.js';

export interface Row {
  line: number;
  cells: string[];
}

export type Refuse = (line: number, problem: string, cause?: unknown) => never;

/** More than the addresses that fit in a list's file. */
const MAX_ROWS = 200_000;

/** Text that is trying to name an account, however badly: hex, an ENS name, a spreadsheet's number, or UTF-16. */
export const NAMES_ACCOUNT = /0x|[0-9a-f]{20}|\de\+\d|\w\.(eth|bnb)\b|\0/i;
/** An address, even a mistyped one, but no hash and no link. */
const ADDRESS_CELL = /^'?0x\w{30,50}\b/im;
const SEPARATOR = /([,;\t])[ "']*0x\w{40}\b|\b0x\w{40}[ "']*([,;\t])/i;

/** Cells that name a column of addresses, surest first: a title may well be "Accounts". */
const COLUMN_NAMES = [
  /^([a-z]+ ?|\w+[_-])?addr(ess)?$/i,
  /^(([a-z]+ ?|\w+[_-])?addresses|\w+_id|(account|contract|holder|pair|pool|token|wallet)s?)$/i,
];
/** A token's symbol or a placeholder, such as WBNB, stETH or N/A. */
const SYMBOL = /^(?=\w*[A-Z]\/?[A-Z])[\w/-]+$/;

/** The rows that are not blank. The separator is the one beside an address. */
function readRows(text: string, refuse: Refuse): Row[] {
  const [, before, after] = SEPARATOR.exec(text) ?? [];
  const rows: Row[] = [];
  let lastLine = 0;
  try {
    parse(text, {
      delimiter: before ?? after ?? [',', ';', '\t'],
      record_delimiter: '\n',
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: true,
      ltrim: true,
      on_record(record, { lines: line, records }) {
        if (records > MAX_ROWS) refuse(line, `the list passes the limit of ${MAX_ROWS} rows. Split it.`);
        const cells = record.map((cell) => cell.trim());
        if (!/^sep=|^[-=]*$/i.test(cells.join(''))) rows.push({ line, cells });
        lastLine = line;
        return null;
      },
    });
  } catch (cause) {
    if (!(cause instanceof CsvError)) throw cause;
    refuse(lastLine + 1, 'a quote that opens here is never closed, so the list may have been cut short.', cause);
  }
  return rows;
}

/**
 * How many of the rows above the first account are titles and a heading. The others are rows that lack an address.
 * A heading that is not a known name is one line with no symbol or number, set apart from any title by a blank line.
 */
function headingLength(above: Row[], firstLine: number, column: number | undefined): number {
  const cellsOf = ({ cells }: Row): string[] => (column === undefined ? cells : [cells[column] ?? '']);
  for (const name of COLUMN_NAMES) {
    const at = above.findIndex((row) => cellsOf(row).some((cell) => name.test(cell)));
    if (at >= 0) return at + 1;
  }
  const block = above.findLastIndex((row, at) => row.line + 1 < (above[at + 1]?.line ?? firstLine)) + 1;
  const isData = (row: Row, at: number): boolean => {
    const [cell = '', ...others] = cellsOf(row).filter(Boolean);
    if (at > block || (others.length === 0 && SYMBOL.test(cell))) return true;
    return at === block && column !== undefined && (cell === '' || row.cells.some((any) => /^[\d.,\s]+$/.test(any)));
  };
  const data = above.findIndex(isData);
  return data < 0 ? above.length : data;
}

/**
 * The cells that must hold addresses. Where there are only addresses, that is all of them. Where other columns stand
 * beside them, exactly one column may hold addresses, and then each row must have one there.
 */
export function addressCells(text: string, refuse: Refuse): Row[] {
  const rows = readRows(text, refuse);
  const start = rows.findIndex(({ cells }) => cells.some((cell) => NAMES_ACCOUNT.test(cell) || /^(#|\/\*)/.test(cell)));
  const body = start < 0 ? [] : rows.slice(start);
  const [first] = body;
  if (!first) return text.includes('\n') ? [] : rows;
  const columns = new Set(
    body.flatMap(({ cells }) => cells.flatMap((cell, at) => (ADDRESS_CELL.test(cell) ? at : []))),
  );
  const mixed = body.find(({ cells }) => cells.some((cell, at) => cell !== '' && !columns.has(at)));
  const [column] = mixed ? columns : [];
  const skipped = headingLength(rows.slice(0, start), first.line, column);
  const isEven = body.length > 1 && body.every(({ cells }) => cells.length === first.cells.length);
  const isTable = isEven || (rows[skipped - 1]?.cells.length ?? 0) > 1;
  if (!mixed || column === undefined || !isTable) return rows.slice(skipped);
  if (columns.size > 1) {
    const numbers = [...columns].sort((a, b) => a - b).map((at) => at + 1);
    refuse(mixed.line, `columns ${numbers.join(' and ')} hold addresses. Keep only the one whose accounts you want.`);
  }
  return rows.slice(skipped).map(({ line, cells }) => {
    if (LABELLED_ROW.test(cells.join()) && !ERROR_CELL.test(cells[0] ?? '')) return { line, cells };
    const cell = cells[column] ?? '';
    if (!/\w/.test(cell)) refuse(line, `column ${column + 1} has no address. Give one, or remove the row.`);
    return { line, cells: [cell] };
  });
}
