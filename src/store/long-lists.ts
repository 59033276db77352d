import { randomUUID } from 'node:crypto';
import { inPieces } from '../chain/collections.js';

/** Parameters travel in the URL, of which proxies commonly take 8 KiB. All lists there have this much, before escaping. */
const URL_LIST_BYTES = 2000;
/** ClickHouse refuses a parameter above 128 KiB, and no request can raise that. */
const FIELD_BYTES = 120_000;

interface Bound {
  query: string;
  params?: Record<string, unknown>;
  body?: Uint8Array;
  headers?: Record<string, string>;
}

export const formHeaders = (boundary: string) => ({ 'Content-Type': `multipart/form-data; boundary=${boundary}` });

const literal = (item: unknown): string =>
  typeof item === 'string' ? `'${item.replace(/['\\]/g, '\\$&').replaceAll('\n', '\\n')}'` : String(item);

/**
 * Moves long list parameters into a form in the body, each in as many fields as it needs. They stay bound parameters.
 * The client can send a form only with `query`, whose replies it decodes as text.
 */
export function withLongListsInBody(request: Bound): Bound {
  if (request.body) return request;
  const boundary = randomUUID();
  const params = { ...request.params };
  let { query } = request;
  let form = '';
  let room = URL_LIST_BYTES;
  for (const [name, value] of Object.entries(params)) {
    const items = Array.isArray(value) ? value.map(literal) : [];
    const widest = items.reduce((most, item) => Math.max(most, Buffer.byteLength(item) + 1), 0);
    if (items.length * widest <= room) {
      room -= items.length * widest;
      continue;
    }
    delete params[name];
    const fields = inPieces(items, Math.ceil(FIELD_BYTES / widest)).map((piece, at) => {
      const field = `${name}_${at}`;
      form += `--${boundary}\r\nContent-Disposition: form-data; name="param_${field}"\r\n\r\n[${piece}]\r\n`;
      return field;
    });
    query = query.replace(new RegExp(`\\{${name}:([^}]+)\\}`, 'g'), (_, type) => {
      const pieces = fields.map((field) => `{${field}:${type}}`).join(', ');
      return fields.length === 1 ? pieces : `arrayConcat(${pieces})`;
    });
  }
  if (form === '') return request;
  return { query, params, body: Buffer.from(`${form}--${boundary}--\r\n`), headers: formHeaders(boundary) };
}
