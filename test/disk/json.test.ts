import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_JSON_VALUES, parseJsonText } from '../../src/disk/json.js';

const parse = (text) => parseJsonText(text, 'x.json');

test('plain JSON is read as JSON.parse reads it', () => {
  const agrees = (text) => void expect(JSON.stringify(parse(text))).toBe(JSON.stringify(JSON.parse(text)));
  fc.assert(fc.property(fc.json({ maxDepth: 8 }), agrees), { seed: 1, examples: [['{"__proto__":{"a":1}}']] });
});

test.for([
  ['{\r"a": 1\r"b": 2}', 'is not JSON: comma expected at column 1 on line 3'],
  ['{"a": [],\n"a": []}', 'repeats the field "a" on line 2'],
  ['[1]\n[2]', 'end of file expected'],
  ['', 'value expected'],
])('%j is refused with its line and cause', ([text, message]) => {
  expect(() => parse(text)).toThrow(message);
});

test('deep or endless JSON is refused by its limit', () => {
  expect(() => parse('['.repeat(1_000_000))).toThrow('limit of 32 nested levels');
  expect(() => parse(`[${'0,'.repeat(MAX_JSON_VALUES)}]`)).toThrow('limit of 2000000 values');
});
