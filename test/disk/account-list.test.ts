import { expect, test } from 'vitest';
import { MAX_ACCOUNTS } from '../../src/chain/accounts.js';
import { parseAccountList } from '../../src/disk/account-list/account-list.js';

const WBNB = '0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c';
const OTHER = '0x98dd051fe7d43b2943b1245ca26e8c565dc5ffff';
const THIRD = `0x${'3'.repeat(40)}`;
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
  `token0,token1\n${WBNB},${OTHER}\n${OTHER},`,
  `"# tokens, old"\n"${WBNB} # wrapped, first"\n${OTHER}`,
  `[ # tokens\n'${WBNB}', ${OTHER} ]`,
  `"Owner Address","Amount","Frozen"\n"${WBNB}","9,310.25","No"\n"${OTHER}","4","Yes"\n`,
  `address,note\n${OTHER},checked\n${WBNB}\n# ${THIRD},gone`,
  `${WBNB},100\n${OTHER},200`,
  `Name;Betrag;Adresse\nPool #1;1,5;${WBNB}\n"two\nlines, ""quoted"" too";2;${OTHER}`,
  `name\tADDRESS\tlink\n\t${WBNB}\thttps://scan.test/address/${THIRD}#code\nb // c\t${OTHER}\t`,
  `Export of Monday\n\nrank, address, tx\n1, "${WBNB}", 0x${'a'.repeat(64)}\n#N/A, ${OTHER}, #REF!`,
  `#,Address,Share\n1,${WBNB},"#1, by far"\n2,${OTHER},small`,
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
  [`${OTHER},checked`, /"checked" .*Keep only the column of addresses/],
  [`${OTHER},${WBNB}\n${THIRD},router`, /line 2: "router" is not an address/],
  [`address,note\n${OTHER},a\n,b\n${WBNB},c`, /line 3: column 1 has no address/],
  [`name,address\nToken,\nb,${OTHER}`, /line 2: column 2 has no address/],
  [`name,address\na,${OTHER}\nTotal`, /line 3: column 2 has no address/],
  [`name,address\na,${OTHER}\nb,${WBNB.slice(0, -1)}`, /line 3: .*not an address/],
  [`treasury,100\n${OTHER},200\n${WBNB},300`, /line 1: "treasury" is not an address/],
  [`from,to,value\n${OTHER},${WBNB},5`, /line 2: columns 1 and 2 hold addresses/],
  [`address,note\n${OTHER},"a\n${WBNB},b`, /line 2: .*never closed/],
  [`address,note\n${OTHER},"a\n${WBNB},b"`, /line 3: "a" is not an address/],
  [`address\n${OTHER},treasury.eth\n${WBNB}`, /line 2: "treasury.eth" is not an address/],
  ['router', /"router" is not an address/],
  [`name,address\n#1 pool,${OTHER}\nb,${WBNB}`, /line 2: "#1" .*Remove the "#"/],
  [`{"transactions": [{"contractAddress": "${OTHER}"}]}`, /not an account list. JSON is read as an array/],
  [`[{"address": "${OTHER}"}]`, /not an account list. JSON is read as an array/],
  [`[{"address": "${OTHER}"}\n{}]`, /comma expected .* line 2/],
  ['[1, 2]', /JSON is read as an array/],
  [`{"tokens": [{"address": "${OTHER}"}]}`, /token 1 cannot be read.*"chainId"/],
  [`address\nWBNB\nUSDT\n${OTHER}`, /line 2: "WBNB" is not an address/],
  [`Title\n\naddress\n\nrouter\n\n${OTHER}`, /line 5: "router" is not an address/],
  [`Adresse\nrouter\n${OTHER}`, /line 2: "router" is not an address/],
  [`WBNB\n${OTHER}`, /line 1: "WBNB" is not an address/],
  [`#1,${WBNB}\n${OTHER}`, /line 1: "#1" .*Remove the "#"/],
  [`${OTHER}\n#2 ${WBNB}`, /line 2: "#2" .*Remove the "#"/],
  [`${OTHER}\n"#defi","${WBNB}"`, /line 2: "#defi" .*Remove the "#"/],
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

test("a token list gives one chain's tokens, whatever the addresses of the others are", () => {
  const tokens = [
    { chainId: 97, address: WBNB, symbol: 'A' },
    { chainId: 10, address: OTHER },
    { chainId: 501, address: 'So1anaMint' },
  ];
  const list = parse(JSON.stringify({ name: 'Mixed', tokens }));
  expect([list(97), list(10)]).toEqual([[WBNB.toLowerCase()], [OTHER]]);
  expect(() => list(501)).toThrow('"So1anaMint" is not an address');
  expect(() => list(1)).toThrow('no token of chain 1. Its chains are: 97, 10, 501.');
});
