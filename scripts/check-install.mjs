// Installs the package as users do, outside the checkout, and runs the main job with each installation.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { connectEngine, stopEngine } from '../dist/store/engine/engine.js';
import { deployToken, sendTransfers, startAnvil } from './demo/chain.mjs';

const CHECKOUT = fileURLToPath(new URL('..', import.meta.url));
const HOME = 'état 状态';
const NO_COMPILER = { CC: 'false', CXX: 'false', MAKE: 'false' };
const INSTALL = ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline'];
const SHIPPED =
  /^(package\.json|LICENSE|\w+\.md|docs\/.+|sql\/.+\.sql|proto\/.+\.proto|spkg\/.+\.spkg|dist\/.+\.(js|d\.ts|wasm|json|txt))$/;

const read = (path) => readFileSync(join(CHECKOUT, path), 'utf8');
const { version, peerDependencies, devDependencies } = JSON.parse(read('package.json'));
/** The projects have the oldest viem that is allowed, and the package is built with a newer one. */
const OLDEST_VIEM = peerDependencies.viem.replace('^', '');
const TSC = [
  join(CHECKOUT, 'node_modules/.bin/tsc'),
  ...'--strict --module nodenext --target es2023 --types node'.split(' '),
];
const root = mkdtempSync(join(tmpdir(), 'evm-state-install-'));
const inherited = Object.entries(process.env).filter(([name]) => !/^(CH_|GIT_|RPC_URL$|EVM_STATE_HOME$)/.test(name));
const homes = [];

async function run(cwd, [program, ...args], extraEnv = {}) {
  const env = { ...Object.fromEntries(inherited), ...NO_COMPILER, EVM_STATE_HOME: HOME, ...extraEnv };
  return (await promisify(execFile)(program, args.map(String), { cwd, env, timeout: 900_000 })).stdout;
}

async function step(title, work) {
  const started = performance.now();
  const result = await work();
  console.log(`ok  ${title} (${((performance.now() - started) / 1000).toFixed(1)} s)`);
  return result;
}

async function pack() {
  const [{ filename, files }] = JSON.parse(await run(CHECKOUT, ['npm', 'pack', '--json', '--pack-destination', root]));
  const strays = files.map(({ path }) => path).filter((path) => !SHIPPED.test(path));
  assert.deepEqual(strays, []);
  return join(root, filename);
}

/** A repository of the working tree as it is, so that the check covers what is not committed yet. */
async function repository() {
  const path = join(root, 'source.git');
  await run(root, ['git', 'init', '--quiet', '--bare', path]);
  const settings = ['user.name=check', 'user.email=check@example.invalid', 'commit.gpgsign=false'];
  const git = ['git', `--git-dir=${path}`, '--work-tree=.', ...settings.flatMap((setting) => ['-c', setting])];
  await run(CHECKOUT, [...git, 'add', '--all']);
  await run(CHECKOUT, [...git, 'commit', '--quiet', '--no-verify', '--message=Check the installation']);
  return `git+${pathToFileURL(path)}`;
}

async function install(name, ...args) {
  const folder = join(root, name);
  mkdirSync(folder);
  homes.push(join(folder, HOME));
  writeFileSync(join(folder, 'package.json'), '{ "private": true, "type": "module" }\n');
  const own = [`viem@${OLDEST_VIEM}`, `@types/node@${devDependencies['@types/node']}`];
  await run(folder, [...INSTALL, ...own, ...args]);
  return folder;
}

const bin = async (folder, args, env) => JSON.parse(await run(folder, ['node_modules/.bin/evm-state', ...args], env));

/** Runs the job through the bin, then through a strict TypeScript program. Both must find the balance that was sent. */
async function mainJob(folder, { url, token, block, holder, balance }, env) {
  const cli = (...args) => bin(folder, args, env);
  const accounts = ['--accounts', token.address, '--rpc', url];
  const range = ['--start-block', token.block, '--stop-block', block + 1];
  await cli('capture-proofs', ...accounts, '--output', 'proofs.json');
  await cli('ingest', ...accounts, ...range, '--source', 'rpc', '--chain', 31337, '--cancun-time', 0);
  const { state_checksum } = await cli('checkpoint', '--proofs', 'proofs.json');
  await cli('export', 'latest', '--output', 'export');
  assert.equal((await cli('verify-export', 'export')).state_checksum, state_checksum);
  assert.equal((await cli('call', 'latest', token.address, 'balanceOf(address)(uint256)', holder)).result, balance);

  copyFileSync(join(CHECKOUT, 'scripts/check-install/consumer.ts'), join(folder, 'consumer.ts'));
  await run(folder, [...TSC, 'consumer.ts']);
  const printed = await run(folder, [process.execPath, 'consumer.js', url, token.address, token.block, holder], env);
  assert.deepEqual(JSON.parse(printed), { state_checksum, balance });
}

async function documentedExample(folder) {
  const installed = JSON.parse(readFileSync(join(folder, 'node_modules/viem/package.json'), 'utf8')).version;
  assert.notEqual(installed, devDependencies.viem);
  const blocks = read('docs/guides/library.md').match(/(?<=```ts\n).*?(?=```)/gs);
  const example = blocks.find((code) => code.includes("from 'viem'"));
  assert(example, 'docs/guides/library.md has no example with viem');
  writeFileSync(join(folder, 'example.ts'), example);
  await run(folder, [...TSC, '--noEmit', 'example.ts']);
}

/** No project supplies viem here, so npm must. */
async function globalCall(tarball, { token, holder, balance }, exported) {
  const prefix = join(root, 'global');
  await run(root, [...INSTALL, '--global', '--prefix', prefix, '--omit=optional', tarball]);
  const call = ['call', exported, token.address, 'balanceOf(address)(uint256)', holder];
  assert.equal(JSON.parse(await run(root, [join(prefix, 'bin/evm-state'), ...call])).result, balance);
}

async function withoutEngine(tarball, chain, exported) {
  const folder = await install('without engine', '--omit=optional', tarball);
  const bare = { EVM_STATE_CLICKHOUSE_BIN: '' };
  assert(!existsSync(join(folder, 'node_modules/chdb')));
  await bin(folder, ['verify-export', exported], bare);
  await assert.rejects(bin(folder, ['list'], bare), { code: 5, stderr: /no engine installed.*CH_HTTP_URL/ });
  const home = join(root, 'server');
  homes.push(home);
  const { url, username, password, release } = await connectEngine(home);
  await mainJob(folder, chain, { ...bare, CH_HTTP_URL: url, CH_USER: username, CH_PASSWORD: password }).finally(
    release,
  );
}

async function npxInCheckout() {
  const builtAt = () => statSync(join(CHECKOUT, 'dist/cli/main.js')).mtimeMs;
  const before = builtAt();
  assert.equal(await run(CHECKOUT, ['npx', '--offline', 'evm-state', '--version']), `${version}\n`);
  assert.equal(builtAt(), before, 'npx built the package again');
}

const node = await startAnvil();
try {
  const token = await deployToken(node.url);
  const { block, received } = await sendTransfers(node.url, token, 24);
  const [[holder, balance]] = received;
  const chain = { url: node.url, token, block, holder, balance: String(balance) };

  await step('npx runs the build in the checkout', npxInCheckout);
  const tarball = await step('the tarball holds only what is shipped', pack);
  const packed = await step('the tarball installs', () => install('from tarball', tarball));
  await step('its bin and library run the main job', () => mainJob(packed, chain));
  await step(`the documented example compiles with viem ${OLDEST_VIEM}`, () => documentedExample(packed));
  await step('a global install runs a call', () => globalCall(tarball, chain, join(packed, 'export')));
  await step('without the optional engine, exports verify and a server works', () =>
    withoutEngine(tarball, chain, join(packed, 'export')),
  );
  const cloned = await step('a git URL installs', async () => install('from git', await repository()));
  await step('its bin and library run the main job', () => mainJob(cloned, chain));
} finally {
  await node.close();
  await Promise.allSettled(homes.map((home) => stopEngine(home)));
  rmSync(root, { recursive: true, force: true });
}
