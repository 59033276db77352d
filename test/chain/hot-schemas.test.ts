import fc from 'fast-check';
import { expect, test } from 'vitest';
import { whenHot } from '../../src/chain/schemas.js';
import { callSchema } from '../../src/evm/call-params.js';
import { PARAMS } from '../../src/serve/methods/params.js';

const hexOf = (digits) => fc.stringMatching(new RegExp(`^0x[0-9a-fA-F]{${digits}}$`));
const value = fc.oneof(hexOf(40), hexOf(64), hexOf('0,17'), fc.constantFrom(null, 'latest', ' 0X1 ', '0xg', 1, [], {}));
const call = fc.dictionary(fc.constantFrom(...Object.keys(callSchema.shape), 'other'), value, { maxKeys: 3 });

test.each([
  ['a call', callSchema, call],
  ...Object.entries(PARAMS).map(([name, schema]) => [name, schema, fc.array(value, { maxLength: 4 })]),
])('%s is read the same way once its schema is compiled', (_, schema, inputs) => {
  const hot = whenHot(schema);
  for (let use = 0; use < 100; use++) hot();
  const outcome = ({ data, error }) => data ?? error.message;
  const agrees = (input) => void expect(outcome(hot().safeParse(input))).toEqual(outcome(schema.safeParse(input)));
  fc.assert(fc.property(inputs, agrees), { seed: 1, numRuns: 300 });
});
