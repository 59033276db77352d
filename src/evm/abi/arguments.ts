import type { AbiParameter } from 'viem';
import { InputError } from '../../chain/errors.js';
import { parseAddress, quote } from '../../chain/hex.js';

/** An argument as it was written: one word, or a list in brackets. */
type Written = string | Written[];

const TOKEN = /"(?:[^"\\]|\\.)*"|[[\](),"]|[^[\](),"\s](?:[^[\](),"]*[^[\](),"\s])?/g;
const CLOSERS: Record<string, string> = { '[': ']', '(': ')' };
const MAX_NESTING = 32;

const bad = (message: string): InputError => new InputError('bad_argument', message);

/** Reads `[1,2]` or `(a,"b, c",[true])`. */
function readList(text: string): Written {
  const tokens = text.match(TOKEN)?.reverse() ?? [];
  const malformed = (): InputError =>
    bad(`${quote(text)} is not a list. Write arrays as [1,2], tuples as (1,2), and strings in them as "text".`);
  const read = (depth: number): Written => {
    const token = tokens.pop();
    if (token === undefined || /^[\]),"]$/.test(token) || depth > MAX_NESTING) throw malformed();
    if (token !== '[' && token !== '(') return token.startsWith('"') ? JSON.parse(token) : token;
    const items: Written[] = [];
    while (tokens.at(-1) !== CLOSERS[token]) {
      if (items.length > 0 && tokens.pop() !== ',') throw malformed();
      items.push(read(depth + 1));
    }
    tokens.pop();
    return items;
  };
  try {
    const list = read(0);
    if (tokens.length === 0) return list;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  throw malformed();
}

/** The types of the items of an array or tuple, given how many there are. Undefined for any other type. */
export function itemTypes(parameter: AbiParameter, count: number): readonly AbiParameter[] | undefined {
  const [, type, length] = /^(.+)\[(\d*)\]$/.exec(parameter.type) ?? [];
  if (type === undefined) return 'components' in parameter ? parameter.components : undefined;
  if (length && Number(length) !== count) throw bad(`${parameter.type} takes ${length} items, not ${count}.`);
  return Array(count).fill({ ...parameter, type });
}

function toInteger(type: string, text: string): bigint {
  const [, minus, digits] = /^(-?)(\d+|0x[0-9a-f]+)$/i.exec(text) ?? [];
  if (digits === undefined) throw bad(`${quote(text)} is not a whole number in decimal or hex.`);
  const value = minus ? -BigInt(digits) : BigInt(digits);
  const bits = Number(/\d+/.exec(type)?.[0] ?? 256);
  const wrapped = type.startsWith('u') ? BigInt.asUintN(bits, value) : BigInt.asIntN(bits, value);
  if (wrapped !== value) throw bad(`${quote(text)} does not fit in ${type}.`);
  return value;
}

function toScalar(type: string, written: string): unknown {
  if (type === 'string') return written;
  const text = written.trim();
  if (type === 'address') return parseAddress(text);
  if (/^u?int/.test(type)) return toInteger(type, text);
  if (type === 'bool') {
    if (text === 'true' || text === 'false') return text === 'true';
    throw bad(`${quote(text)} is not true or false.`);
  }
  if (!type.startsWith('bytes')) throw bad(`The type ${type} is not supported. Give raw calldata.`);
  const size = type.slice('bytes'.length);
  if (/^0x[0-9a-f]*$/i.test(text) && (size ? text.length === 2 + 2 * Number(size) : text.length % 2 === 0))
    return text.toLowerCase();
  throw bad(
    `${quote(text)} is not ${type}: expected 0x and ${size ? 2 * Number(size) : 'an even count of'} hex digits.`,
  );
}

function toValue(parameter: AbiParameter, written: Written): unknown {
  if (typeof written === 'string') {
    if (!isList(parameter)) return toScalar(parameter.type, written);
    throw bad(`Expected a list in brackets for ${parameter.type}, not ${quote(written)}.`);
  }
  const types = itemTypes(parameter, written.length);
  if (!types) throw bad(`Expected one ${parameter.type}, not a list.`);
  if (types.length !== written.length) throw bad(`The tuple takes ${types.length} items, not ${written.length}.`);
  return types.map((type, at) => toValue(type, written[at] ?? ''));
}

const isList = ({ type }: AbiParameter): boolean => type === 'tuple' || type.endsWith(']');

/** The value that a command-line word gives a parameter. */
export function parseArgument(parameter: AbiParameter, text: string): unknown {
  return toValue(parameter, isList(parameter) ? readList(text) : text);
}
