// A real local chain with a token on it, for the demo and the tests.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const require = createRequire(import.meta.url);

const TRANSFER_SELECTOR = '0xa9059cbb';
const TRANSFER_GAS = 60_000;
// anvil's time to trace a block grows with the square of its transaction count, so blocks stay small.
const TRANSFERS_PER_BLOCK = 12;

const quantity = (value) => `0x${value.toString(16)}`;
const word = (value) => BigInt(value).toString(16).padStart(64, '0');

/** Sends `[method, ...params]` calls as one batch and returns their results. */
export async function callNodeMany(url, calls) {
  const body = JSON.stringify(calls.map(([method, ...params], id) => ({ jsonrpc: '2.0', id, method, params })));
  const response = await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  const replies = (await response.json()).sort((a, b) => a.id - b.id);
  const failed = replies.find((reply) => reply.error);
  if (failed) throw new Error(`${calls[failed.id][0]} failed: ${failed.error.message}`);
  return replies.map((reply) => reply.result);
}

export async function callNode(url, method, ...params) {
  return (await callNodeMany(url, [[method, ...params]]))[0];
}

/**
 * Starts anvil on a free loopback port and returns `{ url, pid, close }`. Its chain id is 31337, and each block is
 * final at once unless `args` sets --slots-in-an-epoch.
 */
export async function startAnvil(args = [], env = {}) {
  // The package's own launcher is a second process, and stopping that would leave the node running.
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  const binary = require.resolve(`@foundry-rs/anvil-${process.platform}-${arch}/bin/anvil`);
  const finality = args.includes('--slots-in-an-epoch') ? [] : ['--slots-in-an-epoch', '0'];
  const child = spawn(binary, ['--host', '127.0.0.1', '--port', '0', ...finality, ...args], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const kill = () => child.kill();
  process.once('exit', kill);
  const exited = new Promise((resolve) => child.once('close', resolve)).finally(() => process.off('exit', kill));

  const url = await new Promise((resolve, reject) => {
    child.once('error', reject);
    exited.then((code) => reject(new Error(`anvil exited with code ${code} before it listened.`)));
    createInterface(child.stdout).on('line', (line) => {
      const address = /^Listening on (\S+)/.exec(line)?.[1];
      if (address) resolve(`http://${address}`);
    });
  });
  const close = async () => {
    kill();
    await exited;
  };
  return { url, pid: child.pid, close };
}

export async function compileToken() {
  const content = await readFile(new URL('Token.sol', import.meta.url), 'utf8');
  const settings = { evmVersion: 'paris', outputSelection: { '*': { Token: ['evm.bytecode.object'] } } };
  const input = { language: 'Solidity', sources: { 'Token.sol': { content } }, settings };
  const { contracts, errors } = JSON.parse(require('solc').compile(JSON.stringify(input)));
  if (!contracts) throw new Error(errors.map((error) => error.formattedMessage).join('\n'));
  return `0x${contracts['Token.sol'].Token.evm.bytecode.object}`;
}

/** Mines the transactions, in order, as one block, and returns their receipts. They come from the first dev account. */
export async function mineBlock(url, transactions) {
  const [from] = await callNode(url, 'eth_accounts');
  const [nonce, gasPrice, automine] = await callNodeMany(url, [
    ['eth_getTransactionCount', from, 'latest'],
    ['eth_gasPrice'],
    ['anvil_getAutomine'],
  ]);
  await callNode(url, 'evm_setAutomine', false);
  const defaults = { from, gas: quantity(1_000_000), maxFeePerGas: gasPrice, maxPriorityFeePerGas: '0x1' };
  const numbered = transactions.map((fields, at) => ({ ...defaults, nonce: quantity(Number(nonce) + at), ...fields }));
  await callNodeMany(
    url,
    numbered.map((transaction) => ['eth_sendTransaction', transaction]),
  );
  await callNode(url, 'evm_mine');
  await callNode(url, 'evm_setAutomine', automine);
  const receipts = await callNode(url, 'eth_getBlockReceipts', 'latest');
  if (receipts.length !== transactions.length) {
    throw new Error(`The block took ${receipts.length} of ${transactions.length} transactions.`);
  }
  return receipts;
}

async function mineSuccessfully(url, transactions) {
  const receipts = await mineBlock(url, transactions);
  const failed = receipts.find((receipt) => receipt.status !== '0x1');
  if (failed) throw new Error(`Transaction ${failed.transactionHash} reverted.`);
  return receipts;
}

/** Compiles and deploys Token.sol. Returns `{ address, block, owner }`; the owner holds the whole supply. */
export async function deployToken(url) {
  const [receipt] = await mineSuccessfully(url, [{ data: await compileToken() }]);
  return { address: receipt.contractAddress, block: Number(receipt.blockNumber), owner: receipt.from };
}

/**
 * Sends `count` transfers from the owner to holders drawn from `seed`, some of them more than once. `token` is an
 * address or the result of `deployToken`. Returns `{ block, received }`: the last block, and a Map of each holder's sum.
 */
export async function sendTransfers(url, token, count, seed = 1) {
  const draw = (label) => createHash('sha256').update(`${seed}/${label}`).digest();
  const received = new Map();
  const transfers = Array.from({ length: count }, (_, index) => {
    const random = draw(`transfer/${index}`);
    const holder = `0x${draw(`holder/${random.readUInt32BE(0) % (count * 2)}`).toString('hex', 0, 20)}`;
    const value = random.readBigUInt64BE(4) + 1n;
    received.set(holder, (received.get(holder) ?? 0n) + value);
    const data = TRANSFER_SELECTOR + word(holder) + word(value);
    return { to: token.address ?? token, data, gas: quantity(TRANSFER_GAS) };
  });
  for (let at = 0; at < count; at += TRANSFERS_PER_BLOCK) {
    await mineSuccessfully(url, transfers.slice(at, at + TRANSFERS_PER_BLOCK));
  }
  return { block: Number(await callNode(url, 'eth_blockNumber')), received };
}
