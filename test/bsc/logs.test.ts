import { describe, expect, test } from 'vitest';
import { connect, PATIENT, startHead } from '../head/support.js';
import { hasBsc, startBsc, VALIDATOR_SET } from '../support/bsc.mjs';
import { EMITTER_ALLOC, EMITTERS, listed, traffic } from '../support/emitter.mjs';
import { quantity } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

describe.skipIf(!hasBsc)("on BSC's own client", () => {
  test("stored logs, those of the head and a subscription equal the client's", {
    timeout: 400_000,
  }, async (context) => {
    const bsc = await startBsc({ alloc: EMITTER_ALLOC });
    context.onTestFinished(bsc.close);
    let round = 0;
    const send = async () => Number((await bsc.send(traffic(60, ++round))).at(-1).blockNumber);
    const address = [...EMITTERS.slice(0, 2), VALIDATOR_SET];
    const upTo = (from, to) => ({ address, fromBlock: quantity(from), toBlock: quantity(to) });
    while (round < 12) await send();
    await bsc.reach('finalized', await send());

    const space = testWorkspace(context);
    const head = await startHead(space, [
      `--rpc=${bsc.url}`,
      `--accounts=${address}`,
      '--every=4',
      '--logs',
      '--start-block=0',
    ]);
    await expect.poll(async () => (await head.health()).problem, PATIENT).toBeNull();
    const client = await connect(head.url);
    context.onTestFinished(() => client.socket.terminate());
    await client.reply('eth_subscribe', 'logs', { address });
    const quiet = await bsc.head();
    while (round < 18) await send();
    const last = await send();
    await expect.poll(async () => Number(await head.call('eth_blockNumber')), PATIENT).toBeGreaterThanOrEqual(last);
    const expected = await bsc.call('eth_getLogs', upTo(0, last));
    expect(expected.length).toBeGreaterThan(1200);
    await expect.poll(async () => (await head.reply('eth_getLogs', upTo(0, last))).result, PATIENT).toEqual(expected);
    const told = () => client.heads.filter(({ blockNumber }) => blockNumber > quiet && blockNumber <= last);
    await expect.poll(told, PATIENT).toEqual(await bsc.call('eth_getLogs', upTo(quiet + 1, last)));

    await head.kill();
    await bsc.reach('finalized', await send());
    const { header } = await space.ok('sync', `--rpc=${bsc.url}`, '--logs');
    const { logs } = await space.ok('logs', 'latest');
    expect(logs).toEqual((await bsc.call('eth_getLogs', upTo(0, header.number))).map(listed));
  });
});
