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
  `/* old */ [ /* "${OTHER.slice(0, -1)}",\r\n gone */ "${WBNB}", /* # */ "${OTHER}"]`,
  `/* tokens */ {"accounts": ["${WBNB}", "${OTHER}"]}`,
  `# 0x${'1'.repeat(40)}\n#0x${'2'.repeat(40)},0x${'3'.repeat(40)}\n#old /*\n#####\n${WBNB} #1 by volume\n${OTHER}`,
  `sep=;\nAccounts\nExported on Monday\n\nContract Address\n${WBNB}\n${OTHER}`,
  `${WBNB} #1, by volume\n${OTHER} #2 pair of ${WBNB}\n#2024-05-01 removed 0x${'1'.repeat(40)}`,
  `PAIR_CONTRACT_ADDRESS\n${WBNB}\n${OTHER}`,
  `TOKEN0_ADDRESS\n${WBNB}\n${OTHER}`,
  `POOL_ID\n${WBNB}\n${OTHER}`,
  `Tokens\n------\n${WBNB}\n${OTHER}`,
  `sep=,\n地址\n${WBNB}\n${OTHER}`,
  `My list\nas of Monday\n\nAdresse\n${WBNB}\n${OTHER}`,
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
  [`address\nWBNB\nUSDT\n${OTHER}`, /line 2: "WBNB" is not an address/],
  [`Title\n\naddress\n\nrouter\n\n${OTHER}`, /line 5: "router" is not an address/],
  [`Adresse\nrouter\n${OTHER}`, /line 2: "router" is not an address/],
  [`WBNB\n${OTHER}`, /line 1: "WBNB" is not an address/],
  [`#1,${WBNB}\n${OTHER}`, /line 1: "#1" .*Keep only the column/],
  [`${OTHER}\n#2 ${WBNB}`, /line 2: "#2" .*Keep only the column/],
  [`${OTHER}\n"#defi","${WBNB}"`, /line 2: "#defi" .*Keep only the column/],
  [`#N/A\n${OTHER}`, /line 1: "#N\/A" .*spreadsheet's error/],
  [`${OTHER},#REF!`, /"#REF!" .*spreadsheet's error/],
  [`${OTHER}\n"#DIV/0!"`, /line 2: .*spreadsheet's error/],
  [`/* a\nb */ ${OTHER}\n/* old\n${WBNB}`, /line 3: .*never closed/],
  [`${OTHER}\u200b`, /ffff\\u200b" is not an address/],
  ['# nothing\n', /holds no address/],
])('%j is refused with its line and cause', ([text, message]) => {
  expect(() => parse(text)).toThrow(message);
});

test('a list past the limit is refused', () => {
  const list = Array.from({ length: MAX_ACCOUNTS + 1 }, (_, n) => `0x${String(n).padStart(40, '0')}`);
  expect(() => parse(list.join('\n'))).toThrow('limit of 10000');
});
