import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { startAnvil } from '../../scripts/demo/chain.mjs';
import { address } from '../support/model-chain.js';
import { startJsonServer } from '../support/rpc-server.js';
import { CLI, testWorkspace } from '../support/workspace.js';

const withKeys = (url) => `${url.replace('//', '//Zq1:Zq2@')}/ethereum/Zq3?apikey=Zq4`;
const VARIABLES = { SUBSTREAMS_API_KEY: 'Zq5', SUBSTREAMS_API_TOKEN: 'Zq6', EVM_STATE_TOKEN: 'Zq7', NODE_KEY: 'Zq8' };
const KEYS = new RegExp(`Zq\\d|${btoa('Zq1:Zq2')}`, 'i');
const ACCOUNTS = ['--accounts', address(0xabc)];

/** A refusal that repeats all that the request held, whole and in parts. */
function echo(response, { url, headers }) {
  const login = atob(headers.authorization?.slice('Basic '.length) ?? '');
  response.writeHead(400).end(`refused ${url} ${url.split(/[/?=]/).join(' ')} ${login} ${JSON.stringify(headers)}`);
}

test('no output holds a key that a server echoes, or that goes to the wrong flag', async (context) => {
  const space = testWorkspace(context);
  const server = await startJsonServer((_body, response, request) => echo(response, request));
  context.onTestFinished(server.close);
  const url = withKeys(server.url);
  const chains = [{ database: space.database, accounts: [address(1)], rpc: url.replace('Zq3', `$\{NODE_KEY}`) }];
  writeFileSync(space.path('chains.json'), JSON.stringify({ chains }));
  const cases = [
    ['refused', ['capture-proofs', ...ACCOUNTS, '--output', 'p.json'], { RPC_URL: url }],
    ['refused', ['sync', '--config', 'chains.json']],
    ['not an address', ['sync', '--accounts', `${server.url}/${'Zq9'.repeat(30)}`]],
    ['Cannot read', ['verify-export', url]],
    ['unknown option', ['list', '--api-key=Zq0']],
  ];
  for (const [cause, args, env] of cases) {
    const { stdout, stderr } = await space.run([...args, '--verbose'], { ...VARIABLES, ...env });
    expect(stderr).toContain(cause);
    expect(stdout + stderr).not.toMatch(KEYS);
  }
});

test('a follower leaves no key in its logs, replies, files or database', async (context) => {
  const space = testWorkspace(context);
  const node = await startAnvil(['--block-time', '0.2']);
  let refusing = false;
  const proxy = await startJsonServer(async (body, response, request) => {
    if (refusing) return echo(response, request);
    const headers = { 'content-type': 'application/json' };
    return (await fetch(node.url, { method: 'POST', headers, body: JSON.stringify(body) })).json();
  });
  context.onTestFinished(() => proxy.close().then(node.close));
  const flags = ['--rpc', withKeys(proxy.url), '--cancun-time', 0, '--serve', '--port', 0, '--every', 1, '--verbose'];
  const { child, output, done } = space.start(['sync', ...ACCOUNTS, ...flags], VARIABLES);
  const url = await vi.waitFor(() => /Serving on (\S+)/.exec(output.stderr)[1], 30_000);
  const get = (path) => fetch(url + path, { headers: { authorization: 'Bearer Zq7' } });
  await vi.waitFor(async () => expect((await get('/healthz')).status).toBe(200), 30_000);
  await space.ok('export', 'latest', '--output', 'export');
  refusing = true;
  await vi.waitFor(() => expect(output.stderr).toContain('refused'), 30_000);

  const texts = await Promise.all(['/healthz', '/v1/status', '/metrics'].map(async (path) => (await get(path)).text()));
  child.kill('SIGKILL');
  await done;
  const files = readdirSync(space.root, { recursive: true }).map((name) => space.path(name));
  texts.push(output.stdout, output.stderr);
  texts.push(...files.filter((path) => statSync(path).isFile()).map((path) => readFileSync(path, 'latin1')));
  const send = async (query) => String(await space.store.connection.send({ query, database: space.database }));
  for (const table of (await send('SHOW TABLES')).match(/.+/g)) {
    if (table !== 'checkpoint_storage') texts.push(await send(`SELECT * FROM ${table} FORMAT JSONEachRow`));
  }
  const all = texts.join('\n');
  expect(all).toContain(address(0xabc));
  expect(all.split('\n').filter((line) => KEYS.test(line))).toEqual([]);
  expect(all).not.toContain(space.env.CH_PASSWORD);
});

test('the process list shows no key of a URL flag, in a command or in what capacity-run starts', async (context) => {
  const space = testWorkspace(context);
  let seen;
  const server = await startJsonServer((_body, response, request) => {
    const all = execFileSync('ps', ['-A', '-ww', '-o', 'args=']).toString().split('\n');
    seen ??= { target: request.url, processes: all.filter((line) => line.includes(`${new URL(server.url).host}/`)) };
    response.writeHead(400).end();
  });
  context.onTestFinished(server.close);
  const command = ['capture-proofs', ...ACCOUNTS, '--output', 'p.json', '--rpc', withKeys(server.url)];
  const second = `--confirm-rpc=${withKeys(server.url.replace('127.0.0.1', 'localhost'))}`;
  const wrapper = ['sh', '-c', '"$@"; exit $?', 'sh'];
  await space.run(['capacity-run', '--', ...wrapper, process.execPath, CLI, ...command, second]);
  expect(seen.target).toBe('/ethereum/Zq3?apikey=Zq4');
  expect(seen.processes).toHaveLength(3);
  expect(seen.processes.join('\n')).not.toMatch(KEYS);
});
