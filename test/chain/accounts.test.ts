import { expect, test } from 'vitest';
import { MAX_ACCOUNTS, parseAccountList } from '../../src/chain/accounts.js';

const WBNB = '0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c';
const OTHER = '0x98dd051fe7d43b2943b1245ca26e8c565dc5ffff';
const parse = (text) => parseAccountList(text, 'accounts.txt');

test.for([
  `${WBNB},${OTHER}`,
  ` ${OTHER} , ${WBNB.toUpperCase()},${OTHER},`,
  `# tokens\r\n\r\n${WBNB} # wrapped\r\n${OTHER}\r\n`,
  `[\n  "${WBNB}",\n  "${OTHER}",\n]`,
  `Tracked contracts\n"Address";\n"${WBNB}";\n;\n"${OTHER}";\n`,
  `{ "accounts": ["${WBNB}", // wrapped\n "${OTHER}",] }`,
  `// tokens\n{"accounts": ["${WBNB}", "${OTHER}"], "count": 2}`,
  `[\n"${WBNB}", // wrapped\n"${OTHER}"\n]`,
])('%j is the same two accounts', (text) => {
  expect(parse(text)).toEqual([OTHER, WBNB.toLowerCase()]);
});

test.for([
  [`${OTHER}\n${WBNB.replace('CdB', 'cdB')}`, /line 2: .*checksum.*typo/],
  [`${OTHER.slice(0, -1)}\n${WBNB}`, /line 1: .*not an address/],
  [`${OTHER.slice(2)}\n${WBNB}`, /line 1: .*not an address/],
  [`${OTHER}\nrouter`, /line 2: "router" is not an address/],
  [`[\n"router",\n"${OTHER}"\n]`, /line 2: "router" is not an address/],
  [`[\n"${OTHER}",\n`, /line 1: .*never closed/],
  [`treasury.eth\n${OTHER}`, /line 1: .*not an address/],
  [`1E+47\n${OTHER}`, /line 1: .*not an address/],
  [`Pool #1,${WBNB}\n${OTHER}`, /line 1: "Pool" is not an address/],
  [`\n{"accounts": ["${OTHER}"\n"${WBNB}"]}`, /comma expected .* line 3/],
  [`address,note\n${OTHER},checked`, /line 2: .*Keep only the column of addresses/],
  ['# nothing\n', /holds no address/],
])('%j is refused with its line and cause', ([text, message]) => {
  expect(() => parse(text)).toThrow(message);
});

test('a list past the limit is refused', () => {
  const list = Array.from({ length: MAX_ACCOUNTS + 1 }, (_, n) => `0x${String(n).padStart(40, '0')}`);
  expect(() => parse(list.join('\n'))).toThrow('limit of 10000');
});
