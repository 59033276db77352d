import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { readSyncConfig } from '../../src/cli/options/sync-config.js';
import { address } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

function read(context, text, given = {}) {
  const { path } = testWorkspace(context);
  mkdirSync(path('etc'));
  writeFileSync(path('etc', 'chains.json'), text);
  return { chains: readSyncConfig(path('etc', 'chains.json'), given), path };
}

test('fields are the flags of sync, over those of the command line', async (context) => {
  vi.stubEnv('BSC_KEY', 'k3y-of-the-node');
  const text = `\ufeff{ "chains": [ // two of them\r
    { "database": "bsc", "accounts": ["${address(1)}", " ${address(2)}",], "rpc": "http://127.0.0.1:1/$\{BSC_KEY}", "every": 20 },\r
    { "database": "eth", "accounts": ["@eth.txt", "@more.txt"], "serve": true, "port": 8546, "keep_latest": 9 },\r
  ] }`;
  const { chains, path } = read(context, text, {
    accounts: [address(9)],
    keepLatest: 4,
    every: { milliseconds: 5000 },
  });
  expect(await chains).toMatchObject([
    {
      database: 'bsc',
      accounts: [address(1), ` ${address(2)}`],
      rpc: 'http://127.0.0.1:1/k3y-of-the-node',
      every: { blocks: 20 },
      keepLatest: 4,
    },
    {
      database: 'eth',
      accounts: [`@${path('etc', 'eth.txt')}`, `@${path('etc', 'more.txt')}`],
      follow: true,
      port: 8546,
      every: { milliseconds: 5000 },
      keepLatest: 9,
    },
  ]);
});

test.for([
  [{ acounts: [] }, 'chains[1]: there is no field "acounts"'],
  [{ follow: 'yes' }, '"follow" must be true or false'],
  [{ bootstrap: 'magic' }, 'Allowed choices are proofs, snap, range, replay'],
  [{ rpc: ['http://127.0.0.1:1', 'http://127.0.0.1:2'] }, '"rpc" takes one value, not a list'],
  [{ confirm_rpc: [] }, '"confirm_rpc" takes one value, not a list'],
  [{ confirm_rpc: '' }, '--confirm-rpc is empty'],
  [{ confirm_rpc: '127.0.0.1:1' }, '--confirm-rpc is not a valid URL'],
  [{ keep_latest: 1, 'keep-latest': 2 }, '--keep-latest takes one value'],
  [{ rate_limit: 5 }, 'holds for all chains'],
  [{ rpc: `$\{NOT_SET_ANYWHERE}` }, 'NOT_SET_ANYWHERE is not set'],
  [{ checkpoint_database: 'first' }, "the database first is already another chain's"],
])('%j is refused by name', async ([fields, cause], context) => {
  const { chains } = read(
    context,
    JSON.stringify({ chains: [{ database: 'first' }, { database: 'second', ...fields }] }),
  );
  await expect(chains).rejects.toMatchObject({ exitCode: 2, message: expect.stringContaining(cause) });
});
