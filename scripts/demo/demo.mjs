// The main job on a real local node, with no key and no network. Everything it makes is under localdata/demo.
import { execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';
import { callNode, deployToken, sendTransfers, startAnvil } from './chain.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const directory = process.argv[2] ?? fileURLToPath(new URL('../../localdata/demo', import.meta.url));
const TRANSFERS = 3000;
const BALANCE_OF = 'balanceOf(address)(uint256)';
const SHOWN_LINES = 32;

// The demo has an engine and a home of its own, whatever the shell points at.
const inherited = Object.entries(process.env).filter(([name]) => !/^(CH_|RPC_URL$)/.test(name));
const env = { ...Object.fromEntries(inherited), EVM_STATE_HOME: 'home' };
const execute = (args) =>
  new Promise((resolve) =>
    execFile(process.execPath, [CLI, ...args.map(String)], { cwd: directory, env }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );
const say = (text) => console.log(`\n# ${text}`);

async function run(args, expectedCode = 0) {
  console.log(`$ evm-state ${args.map((arg) => (/[()]/.test(arg) ? `'${arg}'` : arg)).join(' ')}`);
  const { status, stdout, stderr } = await execute(args);
  const lines = (stderr + stdout).trimEnd().split('\n');
  if (lines.length > SHOWN_LINES) lines.splice(SHOWN_LINES - 4, lines.length - SHOWN_LINES, '  ...');
  console.log(lines.join('\n'));
  if (status !== expectedCode) throw new Error(`The command ended with code ${status}, not ${expectedCode}.`);
  return stdout ? JSON.parse(stdout) : undefined;
}

/** Runs `sync --serve` for as long as `work` takes, which gets its URL. */
async function whileServing(work) {
  const args = ['sync', '--serve', '--every', '1', '--port', '0'];
  console.log(`$ evm-state ${args.join(' ')} &`);
  const follower = spawn(process.execPath, [CLI, ...args], {
    cwd: directory,
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(follower, 'close');
  const url = new Promise((resolve, reject) => {
    ended.then(([code]) => reject(new Error(`The follower ended with code ${code}.`)));
    createInterface(follower.stderr).on('line', (line) => {
      console.log(line);
      if (line.startsWith('Serving on ')) resolve(line.split(' ')[2]);
    });
  });
  try {
    await work(await url);
  } finally {
    follower.kill();
    await ended;
  }
}

/** From a call to a server that keeps its answer current, in a database of its own. */
async function trackAndServe(node, token) {
  const [[holder, balance]] = (await sendTransfers(node.url, token, 12, 'first')).received;
  Object.assign(env, { RPC_URL: node.url, CH_DATABASE: 'tracked' });
  say(`Track a call: find what it reads, prove that, and publish a checkpoint. This holder was sent ${balance}.`);
  await run(['track', token.address, BALANCE_OF, holder]);

  say('Follow the chain, and answer JSON-RPC from the checkpoints. The holder is sent as much again.');
  await whileServing(async (url) => {
    const { block } = await sendTransfers(node.url, token, 12, 'first');
    while (Number(await callNode(url, 'eth_blockNumber')) < block) await sleep(100);
    const call = { to: token.address, data: `0x70a08231${holder.slice(2).padStart(64, '0')}` };
    const served = BigInt(await callNode(url, 'eth_call', call, 'latest'));
    console.log(`eth_call at block ${block} gives ${served}.`);
    if (served !== 2n * balance) throw new Error(`The server returned ${served}, not ${2n * balance}.`);
  });
  delete env.CH_DATABASE;
}

/** Changes one value in an export and rewrites the page's checksum, as a careful forger would. */
function alterOneSlot(name) {
  const manifestPath = join(directory, name, 'manifest.json');
  const manifest = JSON.parse(readFileSync(manifestPath, 'utf8'));
  const [page] = manifest.accounts[0].pages;
  const records = gunzipSync(readFileSync(join(directory, name, page.path)));
  records[records.length - 1] ^= 2;
  const content = gzipSync(records);
  writeFileSync(join(directory, name, page.path), content);
  Object.assign(page, { bytes: content.length, sha256: createHash('sha256').update(content).digest('hex') });
  writeFileSync(manifestPath, JSON.stringify(manifest, null, 2));
}

mkdirSync(directory, { recursive: true });
await execute(['db', 'stop']);
for (const name of ['home', 'proofs.json', 'export']) rmSync(join(directory, name), { recursive: true, force: true });

const node = await startAnvil();
try {
  say(`Started a local node at ${node.url}. Deploying a token.`);
  const token = await deployToken(node.url);
  await trackAndServe(node, token);

  say(`Now the steps one at a time, for the token's whole storage. Making ${TRANSFERS} more transfers.`);
  const { block, received } = await sendTransfers(node.url, token, TRANSFERS);
  const accounts = ['--accounts', token.address];

  say('Proofs come first, because a node proves only its recent blocks.');
  const { header } = await run(['capture-proofs', ...accounts, '--rpc', node.url, '--output', 'proofs.json']);

  say("Replay the token's changes from its creation up to the proven block.");
  const range = ['--start-block', token.block, '--stop-block', block + 1];
  await run([
    'ingest',
    ...accounts,
    ...range,
    '--source',
    'rpc',
    '--rpc',
    node.url,
    '--chain',
    31337,
    '--cancun-time',
    0,
  ]);
  await node.close();

  say('The node is stopped now. Rebuild the storage trie, check it against the proofs, and publish.');
  await run(['checkpoint', '--proofs', 'proofs.json']);

  say('Export the checkpoint, and verify the files offline.');
  await run(['export', 'latest', '--output', 'export']);
  await run(['verify-export', 'export', '--expected-hash', header.hash]);

  say('Pin the checkpoint and read its storage.');
  const { pin_id } = await run(['pin', 'latest', '--purpose', 'demo']);
  await run(['page', pin_id, '--address', token.address, '--limit', 2]);
  await run(['unpin', pin_id]);

  say('Alter one exported slot and rewrite its checksum. Verification refuses it, with exit code 3.');
  alterOneSlot('export');
  await run(['verify-export', 'export'], 3);

  const [[holder, balance]] = received;
  say(`Run the token's code on the checkpoint, still with no node. The transfers gave this holder ${balance}.`);
  const { result } = await run(['call', 'latest', token.address, BALANCE_OF, holder]);
  if (result !== String(balance)) throw new Error(`The call returned ${result}, not ${balance}.`);

  say(`Done. To look around: EVM_STATE_HOME=${join(directory, 'home')} npx evm-state list`);
} finally {
  await node.close();
  await execute(['db', 'stop']);
}
