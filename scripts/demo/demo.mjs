// The main job on a real local node, with no key and no network. Everything it makes is under localdata/demo.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';
import { deployToken, sendTransfers, startAnvil } from './chain.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const directory = process.argv[2] ?? fileURLToPath(new URL('../../localdata/demo', import.meta.url));
const TRANSFERS = 3000;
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
  const lines = (stdout + stderr).trimEnd().split('\n');
  console.log(lines.slice(0, SHOWN_LINES).join('\n') + (lines.length > SHOWN_LINES ? '\n  ...' : ''));
  if (status !== expectedCode) throw new Error(`The command ended with code ${status}, not ${expectedCode}.`);
  return stdout ? JSON.parse(stdout) : undefined;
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
  say(`Started a local node at ${node.url}. Deploying a token and making ${TRANSFERS} transfers.`);
  const token = await deployToken(node.url);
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
  const { result } = await run(['call', 'latest', token.address, 'balanceOf(address)(uint256)', holder]);
  if (result !== String(balance)) throw new Error(`The call returned ${result}, not ${balance}.`);

  say(`Done. To look around: EVM_STATE_HOME=${join(directory, 'home')} npx evm-state list`);
} finally {
  await node.close();
  await execute(['db', 'stop']);
}
