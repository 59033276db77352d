// Subscriptions on a line of blocks that the test lays itself.
import { expect, test } from 'vitest';
import { SILENT } from '../../src/chain/progress.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { RecentBlocks } from '../../src/state/recent-blocks.js';
import { HeadLogs } from '../../src/sync/logs/head-logs.js';
import { PATIENT } from '../head/support.js';
import { callNode, mineBlock, startAnvil } from '../support/anvil.js';
import { EMITTER, EMITTERS, logging } from '../support/emitter.mjs';
import { quantity } from '../support/hex.mjs';

const [A, B] = EMITTERS;

async function testLine({ onTestFinished, signal }, toldBytes = undefined) {
  const { url, close } = await startAnvil();
  onTestFinished(close);
  for (const emitter of [A, B]) await callNode(url, 'anvil_setCode', emitter, EMITTER);
  const blocks = new RecentBlocks(1000);
  const source = new HeadLogs({ signal, progress: SILENT }, blocks, url, toldBytes);
  const anchor = { bytes: 0, release() {} };
  async function mine(calls, accounts = [A]) {
    await mineBlock(url, calls);
    const header = headerFromBlock(await callNode(url, 'eth_getBlockByNumber', 'latest', false));
    blocks.add({ header, anchor, bytes: 0, accounts: accounts.map((address) => ({ address })) });
    blocks.emit('move');
  }
  function listen(address) {
    const heard = [];
    const tell = ([log], removed) => heard.push(`${removed ? 'removed' : 'added'} ${quantity(log.topics[0])}`);
    source.listen({ filter: { addresses: [address] }, tell, end: () => heard.push('ended') });
    return heard;
  }
  await mine([logging(B, [])]);
  return { mine, listen, call: (...call) => callNode(url, ...call) };
}

test('an account that a call has brought in since the last checkpoint is heard', async (context) => {
  const { mine, listen } = await testLine(context);
  const first = listen(A);
  await mine([logging(A, [1])]);
  await mine([logging(A, [2])], [A, B]);
  await expect.poll(() => first, PATIENT).toHaveLength(2);
  const later = listen(B);
  await mine([logging(B, [3])], [A, B]);
  await expect.poll(() => later, PATIENT).toEqual(['added 0x3']);
});

test('only the newest told logs are kept, and a reorganization below them ends the subscription', async (context) => {
  const { mine, listen, call } = await testLine(context, 2000);
  const heard = listen(A);
  const emit = async (topic, last = `added ${quantity(topic)}`) => {
    await mine([logging(A, [topic])]);
    await expect.poll(() => heard.at(-1), PATIENT).toBe(last);
  };
  const deep = await call('evm_snapshot');
  await emit(1);
  const shallow = await call('evm_snapshot');
  await emit(2);
  await call('evm_revert', shallow);
  await emit(3);
  await call('evm_revert', deep);
  await emit(4, 'ended');
  expect(heard).toEqual(['added 0x1', 'added 0x2', 'removed 0x2', 'added 0x3', 'ended']);
});
