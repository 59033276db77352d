import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { toWord } from '../../src/chain/hex.js';
import { mappingSlot, startBusyChain } from '../support/busy-chain.mjs';
import { hasGeth } from '../support/geth.js';
import { testWorkspace } from '../support/workspace.js';

const TOKEN = 'a-long-enough-bearer-token';
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 });

test.skipIf(!hasGeth)('a follower serves through an outage, a SIGKILL and an added account', async (context) => {
  const space = testWorkspace(context);
  const chain = await startBusyChain();
  context.onTestFinished(() => chain.geth.close());
  const [token, pool] = await chain.deploy(60, 5);
  const node = await chain.node({ window: 8 });
  context.onTestFinished(node.close);

  let mining = true;
  const miner = (async () => {
    for (let n = 1; mining; n++)
      await Promise.all([
        chain.transfer(
          [token, pool],
          [
            [0, n],
            [100 + n, n],
          ],
        ),
        sleep(450),
      ]);
  })();
  context.onTestFinished(async () => {
    mining = false;
    await miner;
  });

  let url;
  async function start() {
    const flags = ['--serve', '--port', 0, '--every', 1, '--lease', '1s', '--keep-blocks', 2, '--partition-blocks', 4];
    const follower = space.start(['sync', '--accounts', token, '--rpc', node.url, ...flags], {
      EVM_STATE_TOKEN: TOKEN,
    });
    context.onTestFailed(() => console.log(follower.output.stderr));
    url = await eventually(() => /Serving on (\S+)/.exec(follower.output.stderr)[1]);
    return follower;
  }
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
  const post = (path, body, own = headers) =>
    fetch(url + path, { method: 'POST', headers: own, body: JSON.stringify(body) });
  const status = async () => (await fetch(`${url}/v1/status`, { headers })).json();
  /** Reads a changing slot at the served block, compares it with geth's, and returns that block. */
  async function read(account) {
    const calls = [['eth_blockNumber'], ['eth_getStorageAt', account, toWord(mappingSlot(0)), 'latest']];
    const [block, value] = await (
      await post(
        '/',
        calls.map(([method, ...params], id) => ({ jsonrpc: '2.0', id, method, params })),
      )
    ).json();
    expect(value).toMatchObject({
      result: await callNode(chain.geth.url, 'eth_getStorageAt', account, toWord(mappingSlot(0)), block.result),
    });
    return Number(block.result);
  }
  /** Reads without a single error until the block that is the head now has been served. */
  async function catchesUp(account) {
    for (const head = await chain.geth.head(); (await read(account)) < head; ) await sleep(50);
  }

  const first = await start();
  await eventually(() => read(token));
  await catchesUp(token);

  node.limits.down = true;
  const cut = await chain.geth.head();
  await eventually(async () => expect(await chain.geth.head()).toBeGreaterThan(cut + 10));
  node.limits.down = false;
  await catchesUp(token);

  // The job cannot end before the kill, since the node withholds the new account.
  node.limits.intercept = ({ params }) =>
    params[0] === pool ? { error: { code: -32000, message: 'not now' } } : undefined;
  expect((await post('/v1/replays', { accounts: [pool] }, { 'content-type': 'application/json' })).status).toBe(401);
  expect((await post('/v1/replays', { accounts: ['0x12'] })).status).toBe(400);
  expect((await post('/v1/replays', { accounts: [pool] })).status).toBe(202);
  expect((await post('/v1/replays', { accounts: [pool] })).status).toBe(409);
  await catchesUp(token);
  first.child.kill('SIGKILL');
  await first.done;
  node.limits.intercept = undefined;

  const second = await start();
  expect((await status()).job).toMatchObject({ accounts: [pool] });
  while ((await status()).job.state === 'running') await read(token);
  expect((await status()).job).toMatchObject({ state: 'done' });
  await eventually(() => read(pool));
  await catchesUp(pool);
  second.child.kill('SIGTERM');
  const { code, stdout, stderr } = await second.done;
  expect([code, JSON.parse(stdout).accounts], stderr).toEqual([0, [token, pool].sort()]);

  const kept = await listCheckpoints(space.store);
  expect(kept.at(-1).base).not.toBeNull();
  await space.ok('verify', 'latest');
});
