import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { callNode, startAnvil } from '../../scripts/demo/chain.mjs';
import { readSourcesFile } from '../../src/checkpoint/build/cohorts.js';
import { readAccounts } from '../../src/cli/options/accounts.js';
import { readSyncConfig } from '../../src/cli/options/sync-config.js';
import { shippedPackagePath } from '../../src/mapper/package.js';
import { readBundleFile } from '../../src/proofs/bundle.js';
import { address } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const FOLDER = `my état 状态 'a' "b" %20 #?$x`;
const space = workspace();
beforeAll(() => void mkdirSync(space.path(FOLDER)));
afterAll(() => space.close());

function file(name, content) {
  writeFileSync(space.path(FOLDER, name), content);
  return space.path(FOLDER, name);
}
const fromWindows = (text) => `\ufeff${text.replaceAll('\n', ' \r\n')}\r\n`;

const READERS = {
  'account list': (path) => readAccounts([`@${path}`]),
  'sources file': readSourcesFile,
  'config file': (path) => readSyncConfig(path, {}),
  'proofs file': readBundleFile,
};

test.for(Object.keys(READERS))('the %s is refused by name if it is UTF-16, too deep or too large', async (what) => {
  const read = READERS[what];
  const refusal = (text) => ({ exitCode: 2, message: expect.stringMatching(text) });
  await expect(read(file('wide', Buffer.from('\ufeff[]', 'utf16le')))).rejects.toMatchObject(
    refusal(`${what} .* not UTF-8`),
  );
  await expect(read(file('deep', '{"a":'.repeat(100_000)))).rejects.toMatchObject(refusal('32 nested levels'));
  const large = file('large', '');
  truncateSync(large, 2 ** 30);
  await expect(read(large)).rejects.toMatchObject(refusal(`${what} .* larger than the limit`));
});

test('a list past the limit is refused before its entries are judged', async () => {
  const chain = { database: 'a', accounts: Array(10_001).fill(0) };
  await expect(readSourcesFile(file('many', JSON.stringify([chain])))).rejects.toThrow('10000');
  await expect(readSyncConfig(file('many', JSON.stringify({ chains: [chain] })), {})).rejects.toThrow('10000');
});

test('a file without a size is read only up to the limit', async () => {
  await expect(readAccounts(['@/dev/zero'])).rejects.toThrow('larger than the limit');
});

test('a comment in the flag does not swallow the addresses after it', async () => {
  await expect(readAccounts([`${address(1)} # first\n${address(2)}`])).rejects.toThrow('@FILE');
});

test('repeated lists are joined, within the limit', async () => {
  const list = (from) =>
    `@${file(`from ${from}`, Array.from({ length: 5001 }, (_, n) => address(from + n)).join('\n'))}`;
  expect(await readAccounts([address(2), `@${file('one', address(1))}`, address(2)])).toEqual([address(1), address(2)]);
  await expect(readAccounts([list(0), list(5001)])).rejects.toThrow('limit of 10000');
});

test('a file named without its @ and an empty sources file are explained', async () => {
  await expect(readAccounts([file('acc.txt', address(1))])).rejects.toThrow('To read that file, give "@/');
  await expect(readSourcesFile(file('none', '[]'))).rejects.toThrow('lists no run');
});

test('a second value is refused for a flag of a command, and for a global one', async () => {
  const rpc = (key) => ['--rpc', `http://127.0.0.1:1/${key}`];
  const [own, global] = await Promise.all([
    space.fails(2, 'capture-proofs', '--block', 16, '--block', '0x10', ...rpc('a'), ...rpc('b')),
    space.fails(2, '--database', 'a', 'list', '--database=b'),
  ]);
  expect(own).toContain('--rpc takes one value');
  expect(global).toContain('--database takes one value');
});

test("a config's bad address is reported with its chain", async () => {
  const chains = [{ database: space.database, accounts: ['0x12'] }];
  const message = await space.fails(2, 'sync', '--config', file('chains.json', JSON.stringify({ chains })));
  expect(message).toMatch(/chains\.json, chains\[0\]: .*"0x12" is not an address/);
});

test('a folder of blocks is relative to the config, also when a flag names the source', async () => {
  const path = file('blocks.json', '{"chains": [{"database": "a", "endpoint": "blocks"}]}');
  expect(await readSyncConfig(path, { source: 'files' })).toMatchObject([{ endpoint: space.path(FOLDER, 'blocks') }]);
});

test('the main job takes odd paths everywhere, and files saved on Windows', async ({ onTestFinished }) => {
  const node = await startAnvil();
  onTestFinished(node.close);
  const [from] = await callNode(node.url, 'eth_accounts');
  await callNode(node.url, 'eth_sendTransaction', { from, to: address(0xabc), value: '0x7' });
  await callNode(node.url, 'evm_mine');
  const at = (name) => `${FOLDER}/${name}`;
  const ok = async (...args) => {
    const { code, stdout, stderr } = await space.run(args, { EVM_STATE_HOME: at('home'), RPC_URL: node.url });
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  const accounts = ['--accounts', `@${file('list.csv', fromWindows(`Address\n${address(0xabc)},\n`))}`];
  const { header } = await ok('capture-proofs', ...accounts, '--no-extras', '--output', at('proofs.json'));
  await ok(
    ...['ingest', ...accounts, '--source', 'rpc', '--chain', 31337, '--cancun-time', 0, '--start-block', 1],
    ...['--stop-block', header.number + 1, '--state-dir', at('run')],
    ...['--package', file('own.spkg', readFileSync(await shippedPackagePath()))],
  );
  const proofs = file('saved.json', fromWindows(readFileSync(space.path(at('proofs.json')), 'utf8')));
  const sources = file('sources.json', fromWindows(`[\n{"database": "${space.database}",},\n]`));
  const built = await ok(
    ...['checkpoint', '--proofs', proofs, '--sources', sources],
    ...['--work-dir', at('work'), '--output', at('result.json')],
  );
  await ok('export', 'latest', '--output', at('export'));
  file('export/manifest.json', fromWindows(readFileSync(space.path(at('export/manifest.json')), 'utf8')));
  expect((await ok('import-export', at('export'))).state_checksum).toBe(built.state_checksum);
  expect(readdirSync(space.path(FOLDER))).toEqual(expect.arrayContaining(['home', 'run', 'result.json']));

  const purpose = `'); DROP TABLE pins; -- \\N\t{x:String}\n\u001b[2J\u202e状态`;
  await ok('pin', 'latest', '--purpose', purpose);
  const { stdout } = await space.run(['pins']);
  expect(JSON.parse(stdout).pins).toMatchObject([{ purpose }]);
  expect(stdout).not.toMatch(/[^\P{Cc}\n]|\p{Bidi_Control}/u);
});

test("the run's chain is asked for only by a token list, and capture-proofs takes the node's", async (context) => {
  expect(await readAccounts([address(1)], () => expect.unreachable())).toEqual([address(1)]);
  const node = await startAnvil();
  context.onTestFinished(node.close);
  const tokens = [1, 31_337].map((chainId) => ({ chainId, address: address(chainId) }));
  const list = `@${file('tokens.json', JSON.stringify({ tokens }))}`;
  const flags = ['--rpc', node.url, '--no-extras', '--output', 'token-proofs.json'];
  expect((await space.ok('capture-proofs', '--accounts', list, ...flags)).accounts).toEqual([address(31_337)]);
});
