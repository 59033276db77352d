import { randomUUID } from 'node:crypto';
import { inPieces } from '../chain/collections.js';

/** Parameters travel in the URL, of which proxies commonly take 8 KiB. All lists there have this much, before escaping. */
const URL_LIST_BYTES = 2000;
/** ClickHouse refuses a parameter above 128 KiB, and no request can raise that. */
const FIELD_BYTES = 120_000;

type Scalar = string | number | bigint | boolean;
export type Params = Record<string, Scalar | readonly Scalar[]>;

/** A multipart body. */
export interface Form<Content> {
  boundary: string;
  content: Content;
}

interface Bound {
  query: string;
  /** The parameters for the URL, by their names there. */
  fields: Record<string, string>;
  form?: Form<string>;
}

/** ClickHouse reads a parameter as a tab-separated field, and an item of a list as a quoted one. */
const escaped = (text: string): string => text.replace(/['\\\t\n\r]/g, (found) => ESCAPES[found] ?? `\\${found}`);
const ESCAPES: Record<string, string> = { '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const literal = (item: Scalar): string => (typeof item === 'string' ? `'${escaped(item)}'` : String(item));

/** If the body is free, long lists move into a form there, each in as many fields as it needs. They stay bound. */
export function bind(statement: string, params: Params, isBodyFree: boolean): Bound {
  const bound: Bound = { query: statement, fields: {} };
  const moved: [name: string, items: string[]][] = [];
  let room = isBodyFree ? URL_LIST_BYTES : Number.POSITIVE_INFINITY;
  for (const [name, value] of Object.entries(params)) {
    if (value === undefined || value === null || !statement.includes(`{${name}:`)) continue;
    if (typeof value !== 'object') {
      bound.fields[`param_${name}`] = escaped(String(value));
      continue;
    }
    const items = value.map(literal);
    const widest = items.reduce((most, item) => Math.max(most, Buffer.byteLength(item) + 1), 0);
    if (items.length * widest <= room) {
      room -= items.length * widest;
      bound.fields[`param_${name}`] = `[${items}]`;
      continue;
    }
    const pieces = inPieces(items, Math.ceil(FIELD_BYTES / widest));
    moved.push(...pieces.map((piece, at): [string, string[]] => [`${name}_${at}`, piece]));
    bound.query = bound.query.replace(new RegExp(`\\{${name}:([^}]+)\\}`, 'g'), (_, type) => {
      const joined = pieces.map((_piece, at) => `{${name}_${at}:${type}}`).join(', ');
      return pieces.length === 1 ? joined : `arrayConcat(${joined})`;
    });
  }
  if (moved.length === 0) return bound;
  const boundary = randomUUID();
  const parts = moved.map(
    ([name, items]) => `--${boundary}\r\nContent-Disposition: form-data; name="param_${name}"\r\n\r\n[${items}]\r\n`,
  );
  return { ...bound, form: { boundary, content: `${parts.join('')}--${boundary}--\r\n` } };
}
