import { escapeUnits } from '../chain/hex.js';

/** Escapes what a terminal would act on instead of showing: controls, and marks that reorder text. */
export function inert(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escapeUnits);
}

const isRecord = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function cell(value: unknown): string {
  if (value === null || value === undefined) return '-';
  if (Array.isArray(value)) return value.length > 3 ? `${value.length} items` : value.map(cell).join(', ');
  return inert(isRecord(value) ? JSON.stringify(value) : String(value));
}

function table(rows: object[]): string[] {
  const names = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  const cells = [names, ...rows.map((row) => names.map((name) => cell((row as Record<string, unknown>)[name])))];
  const widths = names.map((_, at) => cells.reduce((widest, row) => Math.max(widest, row[at]?.length ?? 0), 0));
  return cells.map((row) => row.map((text, at) => text.padEnd(widths[at] ?? 0)).join('  '));
}

/** A result as lines of text: names beside values, nested records indented, and lists of records as tables. */
export function toLines(record: object): string[] {
  const entries = Object.entries(record).filter(([, value]) => value !== undefined);
  const width = Math.max(...entries.map(([name]) => name.length));
  return entries.flatMap(([name, value]: [string, unknown]) => {
    const under = (lines: string[]): string[] => [name, ...lines.map((line) => `  ${line.trimEnd()}`)];
    if (isRecord(value)) return under(toLines(value));
    if (!Array.isArray(value)) return `${name.padEnd(width)}  ${cell(value)}`;
    if (value.length === 0) return `${name.padEnd(width)}  none`;
    return under(value.every(isRecord) ? table(value) : value.map(cell));
  });
}

export function toJson(result: object): string {
  return `${JSON.stringify(result, null, 2).replace(/[^\n -~]+/g, inert)}\n`;
}

/** Outside bytes as lines that a terminal only shows. */
export async function* inertStream(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true }).replace(/[^\n\t]+/g, inert);
}
