import { expect, test, vi } from 'vitest';

const ADDRESS = '0x98dd051fe7d43b2943b1245ca26e8c565dc5ffff';

/** The module with only this URL or secret registered. */
async function knowing(text) {
  vi.resetModules();
  const { describeEndpoint, keepSecret, redact } = await import('../../src/chain/secrets.js');
  if (text.includes('://')) describeEndpoint(new URL(text));
  else keepSecret(text);
  return { redact, ...(await import('../../src/chain/hex.js')) };
}

test.for([
  ['pw1', 'wrong password pw1.', 'wrong password ***.'],
  ['a"b\\c d/e', 'got "a\\"b\\\\c d/e" and a%22b%5Cc+d%2Fe', 'got "***" and ***'],
  ['ab'.repeat(32), `bad 0x${'ab'.repeat(32)}`, 'bad ***'],
  ['http://node.test/v2/k3y', 'k3y is unknown', '*** is unknown'],
  ['http://node.test/abcde', 'invalid key: "abcde" in POST /abcde', 'invalid key: "***" in POST ***'],
  ['http://node.test/key/abcde', 'abcde is unknown', '*** is unknown'],
  ['http://node.test/?apikey=abc', 'abc is unknown', '*** is unknown'],
  ['http://node.test/?K3y9', 'K3y9 is unknown', '*** is unknown'],
  ['http://me:p+w%26x@node.test', 'me:p+w&x', 'me:***'],
  [
    'http://me:pw@node.test/abcde#x',
    'Cannot read http:/me:pw@node.test/abcde#x: no',
    'Cannot read http:/***@node.test/***: no',
  ],
  ['http://u1:1234@node.test', 'login u1:1234', 'login ***:***'],
  ['http://me:postgres@node.test', 'postgres://me:postgres@node.test', 'postgres://***@node.test'],
  ['other', '{"authorization":"Basic bWU6cHc="}', '{"authorization":"Basic ***"}'],
])('with %s, %j becomes %j', async ([known, text, shown]) => {
  expect((await knowing(known)).redact(text)).toBe(shown);
});

test.for([
  ['http://node.test/ethereum', 'The node at http://node.test serves ethereum (1). See /data/ethereum/proofs.json'],
  ['http://node.test/datasets/binance-mainnet', 'Of the datasets, binance-mainnet is behind'],
  ['http://node.test/v1/56/archive?network=bsc-testnet', 'An archive node of bsc-testnet has no chain id 56'],
  ['http://evm_state:s3cret@node.test/?database=evm_state', 'The database evm_state is empty'],
  [`http://node.test/${ADDRESS}`, `There is no proof for ${ADDRESS}`],
  [ADDRESS.slice(10, 30), `There is no proof for ${ADDRESS}`],
  ['1', 'No answer from http://127.0.0.1:1 for block 11 of 1,000'],
  ['base', 'The database is down'],
  ['password', 'password authentication failed'],
])('with %s, %j stays as it is', async ([known, text]) => {
  expect((await knowing(known)).redact(text)).toBe(text);
});

test('shortening a text leaves no half of a key', async () => {
  const key = 'K3y'.repeat(40);
  expect((await knowing(key)).quote(`x ${key}`)).toBe('"x ***"');
});

test('a message cannot move the cursor or reorder text', async () => {
  expect((await knowing('other')).redact('a\u001b[2J\u202eb\nc')).toBe('a [2J b\nc');
});
