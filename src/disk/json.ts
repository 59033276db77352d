import { printParseErrorCode, visit } from 'jsonc-parser';
import { InputError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';

const MAX_JSON_DEPTH = 32;
export const MAX_JSON_VALUES = 2_000_000;

/**
 * Parses JSON as people save it, with comments and trailing commas. It stops at the first fault, and refuses a
 * repeated field, of which one value would be lost. `what` names the text in the error. Objects under the `skipped`
 * names are left empty, and count towards no limit.
 */
export function parseJsonText(text: string, what: string, skipped: readonly string[] = []): unknown {
  const top: unknown[] = [];
  const open: object[] = [top];
  let field = '';
  let values = 0;
  const refuse = (problem: string, line: number): never => {
    throw new InputError('bad_json', `${what} ${problem} on line ${line + 1}.`);
  };
  const add = (value: unknown, line: number): void => {
    if (++values > MAX_JSON_VALUES) refuse(`passes the limit of ${MAX_JSON_VALUES} values`, line);
    const parent = open.at(-1);
    if (Array.isArray(parent)) parent.push(value);
    // An assignment to `__proto__` would make no field.
    else Object.defineProperty(parent, field, { value, enumerable: true, writable: true, configurable: true });
  };
  const begin = (container: object, line: number): void => {
    add(container, line);
    if (open.push(container) > MAX_JSON_DEPTH + 1) refuse(`passes the limit of ${MAX_JSON_DEPTH} nested levels`, line);
  };
  const end = (): void => void open.pop();
  const read = () =>
    visit(
      text,
      {
        onObjectBegin(_offset, _length, line) {
          const isSkipped = !Array.isArray(open.at(-1)) && skipped.includes(field);
          begin({}, line);
          return !isSkipped;
        },
        onArrayBegin: (_offset, _length, line) => begin([], line),
        onObjectEnd: end,
        onArrayEnd: end,
        onLiteralValue: (value, _offset, _length, line) => add(value, line),
        onObjectProperty(name, _offset, _length, line) {
          if (Object.hasOwn(open.at(-1) ?? top, name)) refuse(`repeats the field ${quote(name)}`, line);
          field = name;
        },
        onError(code, _offset, _length, line, column) {
          const cause = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
          refuse(`is not JSON: ${cause.toLowerCase()} at column ${column + 1}`, line);
        },
      },
      { allowTrailingComma: true },
    );
  try {
    read();
  } catch (cause) {
    // The parser's stack ends somewhere inside a skipped object.
    throw cause instanceof RangeError
      ? new InputError('bad_json', `${what} has too many nested levels.`, { cause })
      : cause;
  }
  return top[0];
}
