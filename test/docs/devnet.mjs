// The local chain on which the manual's examples run. `node test/docs/devnet.mjs` starts it for a reader.
import { fileURLToPath } from 'node:url';
import { concat, encodeFunctionData, keccak256, pad, parseAbi, toEventSelector, toHex } from 'viem';
import { callNode, callNodeMany, compileToken, mineBlock, startAnvil } from '../../scripts/demo/chain.mjs';

const HOLDER = '0x1111111111111111111111111111111111111111';
const FACTORY = '0xca143ce32fe78f1f7019d7d551a6402fc5350c73';
const ROUTER = '0x10ed43c718714eb63d5aa57b78b54704e256024e';
const WBNB = '0xbb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c';
const BUSY = `0x${'b0'.repeat(20)}`;
const GENESIS_TIME = 1_750_000_000;

/** Stand-ins for PancakeSwap. The router quotes one for one, and the factory logs its input as three topics and two words. */
const STAND_INS = {
  [ROUTER]: '0x60205f5260026020526004358060405260605260805ff3',
  [FACTORY]: '0x365f5f376040516020515f5160406060a3',
};
const PAIR_CREATED = toEventSelector('PairCreated(address,address,address,uint256)');
const TRANSFER = parseAbi(['function transfer(address, uint256)']);

let tokenCode;

/** A copy of a token with too many holders to be crawled. The holder has 7,000 of it. */
async function addBusyToken(url, token) {
  const balanceSlot = (holder) => keccak256(concat([pad(holder), pad('0x2')]));
  const others = Array.from({ length: 19_999 }, (_, n) => [balanceSlot(toHex(n + 1)), 1]);
  const slots = [['0x1', 10n ** 27n], [balanceSlot(HOLDER), 7000], ...others];
  await callNode(url, 'anvil_setCode', BUSY, await callNode(url, 'eth_getCode', token, 'latest'));
  for (let at = 0; at < slots.length; at += 5000) {
    const some = slots.slice(at, at + 5000);
    await callNodeMany(
      url,
      some.map(([slot, value]) => ['anvil_setStorageAt', BUSY, slot, toHex(value, { size: 32 })]),
    );
  }
  await callNode(url, 'evm_mine');
}

/**
 * Block 1 creates two tokens and announces the second as a pool. Block 2 pays the holder 1,000 of the first, as does
 * each later `transfer()`. Block times are fixed, so every run has the same hashes. With `busy`, block 3 adds a large token.
 */
export async function startDevnet({ busy = false } = {}) {
  tokenCode ??= compileToken();
  const data = await tokenCode;
  const node = await startAnvil(['--chain-id', '56', '--hardfork', 'prague', '--timestamp', String(GENESIS_TIME)]);
  await callNode(node.url, 'anvil_setBlockTimestampInterval', 1);
  for (const [address, code] of Object.entries(STAND_INS)) await callNode(node.url, 'anvil_setCode', address, code);

  const [TOKEN, POOL] = ['0x5fbdb2315678afecb367f032d93f642f64180aa3', '0xe7f1725e7734ce288f8367e1bb143e90bb3f0512'];
  const log = [PAIR_CREATED, TOKEN, WBNB, POOL, toHex(1)].map((word) => pad(word).slice(2)).join('');
  await mineBlock(node.url, [{ data }, { data }, { to: FACTORY, data: `0x${log}` }]);
  const transfer = () =>
    mineBlock(node.url, [{ to: TOKEN, data: encodeFunctionData({ abi: TRANSFER, args: [HOLDER, 1000n] }) }]);
  await transfer();
  if (busy) await addBusyToken(node.url, TOKEN);
  const env = { RPC_URL: node.url, TOKEN, CREATED: '1', HOLDER, POOL, FACTORY, ...(busy && { BUSY }) };
  return { env, transfer, close: node.close };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { env, transfer } = await startDevnet({ busy: process.argv.includes('--busy') });
  for (const [name, value] of Object.entries(env)) console.log(`export ${name}=${value}`);
  console.log('# Paste these lines into another shell. Here, Enter mines a transfer and Ctrl-C stops the chain.');
  for await (const _ of process.stdin) await transfer();
}
