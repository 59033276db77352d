// What surrounds the addresses in a list that a person has saved: comments, titles and a heading.

/** Text that is trying to name an account, however badly: hex, an ENS name, a spreadsheet's number, or UTF-16. */
const ADDRESS_LIKE = /0x|[0-9a-f]{20}|\de\+\d|\w\.(eth|bnb)\b|\0/i;

/** A block comment, or `#` or `//` and the rest of its line. A URL's slashes begin none. */
export const COMMENT = /\/\*[\s\S]*?(?:\*\/|$)|(?:#|(?<!:)\/\/).*/g;

/** What a failed formula leaves in a cell, such as `#N/A` or `#REF!`, in any language. */
const ERROR_CELL = /^#(N\/[AD]|NV|[¡¿]?[\p{Lu}\d/]+[!?])(?![^\s,;"'])/u;
/** A row that begins with a number or a tag: `#1,…`, `#1 0x…` or `#defi,0x…`. */
const LABEL_CELL = /^#(?!0x)(\d+"?[,;\t]|\d+[.:)]? +"?0x|[^\s#,;]+[,;\t]"?0x)/i;

/** Cells that name a column of addresses, surest first: a title may well be "Accounts". */
const COLUMN_NAMES = [
  /^([a-z]+ ?|\w+[_-])?address$/i,
  /^(([a-z]+ ?|\w+[_-])?addresses|\w+_id|(account|contract|holder|pair|pool|token|wallet)s?)$/i,
];
/** A token's symbol or a placeholder, such as WBNB, stETH or N/A. */
const SYMBOL = /^(?=\w*[A-Z]\/?[A-Z])[\w/-]+$/;

const MAX_HEADING_LINES = 1000;

const cellsOf = (line: string): string[] => line.match(/[^\s,;"']([^\t,;"']*[^\s,;"'])?/g) ?? [];

/** Blanks the comments and keeps the lines. Cells that only look like one, and an unclosed one, stay to be refused. */
export function withoutComments(text: string): string {
  return text.replace(/\r\n?/g, '\n').replace(COMMENT, (found: string, at: number, whole: string) => {
    if (found.startsWith('/*')) return found.endsWith('*/') ? found.replace(/[^\n]+/g, ' ') : found;
    const followsAddress = /[0-9a-f]{40}["',;]* +$/i.test(whole.slice(Math.max(at - 100, 0), at));
    return ERROR_CELL.test(found) || (!followsAddress && LABEL_CELL.test(found)) ? found : '';
  });
}

/**
 * How many of the lines above the first address are titles and a heading. The others are rows that lack an address.
 * A heading that is not a known name is one line, not a symbol, and set apart from any title by a blank line.
 */
function headingLength(above: string[]): number {
  const rows = above.map((line) => (/^"?sep=|^[-=]+\s*$/i.test(line) ? [] : cellsOf(line)));
  const isName = (cell: string): boolean => COLUMN_NAMES.some((name) => name.test(cell));
  const named = COLUMN_NAMES.map((name) => rows.findIndex((cells) => cells.some((cell) => name.test(cell))));
  const heading = named.find((at) => at >= 0);
  const afterTitles = rows.findLastIndex((cells) => cells.length === 0) + 1;
  const stray = rows.findIndex((cells, at) =>
    heading === undefined
      ? at > afterTitles || (cells.length === 1 && SYMBOL.test(cells[0] as string))
      : at > heading && cells.length > 0 && !cells.some(isName),
  );
  return stray < 0 ? rows.length : stray;
}

/** Where the rows begin. `written` has the lines with their comments, one of which may have taken a row's address. */
export function firstRow(lines: string[], written: string[]): number {
  const isRow = (line: string, at: number): boolean =>
    /^\s*\[|#|\/\*/.test(line) || (/[^\s"]/.test(line) && ADDRESS_LIKE.test(written[at] as string));
  const end = lines.findIndex(isRow);
  return headingLength(lines.slice(0, Math.min(end < 0 ? lines.length - 1 : end, MAX_HEADING_LINES)));
}

/** What to do about a word of this line that is not an address. */
export function adviceFor(word: string, line: string): string {
  if (word.startsWith('/*')) return ' The comment is never closed.';
  if (ERROR_CELL.test(word)) return " It is a spreadsheet's error, so mend that cell.";
  if (ADDRESS_LIKE.test(word)) return '';
  if (ADDRESS_LIKE.test(line)) return ' Keep only the column of addresses.';
  return ' Give its address, or begin the line with "# " if it is a note.';
}
