// Installs the package as users do, outside the checkout, and runs the main job with each installation.
// `--node VERSION`, which may be repeated, does that on other versions of Node, from npm's `node` package.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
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
import { delimiter, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { connectEngine, stopEngine } from '../dist/store/engine/engine.js';
import { startGeth } from '../test/support/geth.mjs';
import { word } from '../test/support/hex.mjs';
import { callNode, compileToken } from './demo/chain.mjs';

const CHECKOUT = fileURLToPath(new URL('..', import.meta.url));
const HOME = 'état 状态';
const NO_COMPILER = { CC: 'false', CXX: 'false', MAKE: 'false' };
const BIN = 'node_modules/.bin/evm-state';
const BALANCE_OF = 'balanceOf(address)(uint256)';
const INSTALL = ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline'];
const SHIPPED =
  /^(package\.json|LICENSE|\w+\.md|docs\/.+|sql\/.+\.sql|proto\/.+\.proto|spkg\/.+\.spkg|dist\/.+\.(js|d\.ts|wasm|json|txt))$/;

const { node: nodeVersions } = parseArgs({ options: { node: { type: 'string', multiple: true } } }).values;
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
/** npm, the bin and the engine all take the first `node` on the path. */
let nodeFolder = dirname(process.execPath);

function spawnOptions(cwd, extraEnv) {
  const PATH = nodeFolder + delimiter + process.env.PATH;
  const env = { ...Object.fromEntries(inherited), ...NO_COMPILER, PATH, EVM_STATE_HOME: HOME, ...extraEnv };
  return { cwd, env, timeout: 1800_000 };
}

async function run(cwd, [program, ...args], extraEnv) {
  const { stdout, stderr } = await promisify(execFile)(program, args.map(String), spawnOptions(cwd, extraEnv));
  if (program === BIN) assert.doesNotMatch(stderr, /^\(node:\d+\)/m, 'Node printed a warning');
  return stdout;
}

async function useNode(wanted) {
  const folder = mkdtempSync(join(root, 'node-'));
  await run(folder, [...INSTALL, '--prefix', folder, `node@${wanted}`]);
  nodeFolder = join(folder, 'node_modules/node/bin');
  const { version } = JSON.parse(readFileSync(join(folder, 'node_modules/node/package.json'), 'utf8'));
  assert.equal(await run(root, ['node', '--version']), `v${version}\n`);
  return version;
}

/** A token with one holder, in a finalized block. */
async function tokenOn(geth) {
  const [holder, balance] = [`0x${'11'.repeat(20)}`, 1000];
  const [{ contractAddress: address, blockNumber }] = await geth.mine([{ data: await compileToken() }]);
  await geth.mine([{ to: address, data: `0xa9059cbb${word(holder).slice(2)}${word(balance).slice(2)}` }]);
  const token = { address, block: Number(blockNumber) };
  return { ...geth, token, block: await geth.finalize(), holder, balance: String(balance) };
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

const bin = async (folder, args, env) => JSON.parse(await run(folder, [BIN, ...args], env));

/** Runs the job through the bin, then through a strict TypeScript program. Both must find the balance that was sent. */
async function mainJob(folder, { url, chainArgs, token, block, holder, balance }, env) {
  const cli = (...args) => bin(folder, args, env);
  const accounts = ['--accounts', token.address, '--rpc', url];
  const range = ['--start-block', token.block, '--stop-block', block + 1];
  await cli('capture-proofs', ...accounts, '--output', 'proofs.json');
  await cli('ingest', ...accounts, ...range, '--source', 'rpc', ...chainArgs);
  const { state_checksum } = await cli('checkpoint', '--proofs', 'proofs.json');
  await cli('export', 'latest', '--output', 'export');
  assert.equal((await cli('verify-export', 'export')).state_checksum, state_checksum);
  assert.equal((await cli('call', 'latest', token.address, BALANCE_OF, holder)).result, balance);

  copyFileSync(join(CHECKOUT, 'scripts/check-install/consumer.ts'), join(folder, 'consumer.ts'));
  await run(folder, [...TSC, 'consumer.ts']);
  const printed = await run(folder, ['node', 'consumer.js', url, token.address, token.block, holder], env);
  assert.deepEqual(JSON.parse(printed), { state_checksum, balance });
}

/** The README's two commands, in a database of their own. */
async function trackAndServe(folder, { url, token, holder, balance }) {
  const env = { RPC_URL: url, CH_DATABASE: 'tracked' };
  assert.equal((await bin(folder, ['track', token.address, BALANCE_OF, holder], env)).result, balance);
  const server = spawn(BIN, ['sync', '--serve', '--head', '--port=0'], spawnOptions(folder, env));
  const exited = once(server, 'close');
  const printed = [];
  try {
    for await (const line of createInterface(server.stderr)) if (printed.push(line) && /^Serving on/.test(line)) break;
    const served = /http\S+/.exec(printed.at(-1))?.[0];
    assert(served, printed.join('\n'));
    const call = { to: token.address, data: `0x70a08231${word(holder).slice(2)}` };
    assert.equal(await callNode(served, 'eth_call', call, 'latest'), word(balance));
  } finally {
    server.kill();
  }
  assert.deepEqual(await exited, [0, null]);
}

async function checkInstallation(name, from, chain) {
  const folder = await step(`${name} installs`, () => install(name, from));
  await step('its bin tracks a call and serves it', () => trackAndServe(folder, chain));
  await step('its bin and library run the main job', () => mainJob(folder, chain));
  return folder;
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
  const call = ['call', exported, token.address, BALANCE_OF, holder];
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

const geth = await startGeth({ chainId: 31337 });
try {
  const chain = await tokenOn(geth);
  await step('npx runs the build in the checkout', npxInCheckout);
  const tarball = await step('the tarball holds only what is shipped', pack);
  const gitUrl = await repository();
  for (const wanted of nodeVersions ?? [undefined]) {
    const on = `on Node ${wanted ? await useNode(wanted) : process.versions.node}`;
    const packed = await checkInstallation(`the tarball ${on}`, tarball, chain);
    await checkInstallation(`a git URL ${on}`, gitUrl, chain);
    if (wanted) continue;
    await step(`the documented example compiles with viem ${OLDEST_VIEM}`, () => documentedExample(packed));
    await step('a global install runs a call', () => globalCall(tarball, chain, join(packed, 'export')));
    await step('without the optional engine, exports verify and a server works', () =>
      withoutEngine(tarball, chain, join(packed, 'export')),
    );
  }
} finally {
  await geth.close();
  await Promise.allSettled(homes.map((home) => stopEngine(home)));
  rmSync(root, { recursive: true, force: true });
}
