import { expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { openRpc } from '../../src/net/rpc/client.js';
import { hintedNeeds } from '../../src/onboard/partial/hint.js';
import { startHostedNode } from '../support/hosted-node.mjs';
import { has } from '../support/prerequisites.mjs';
import { BUSY, NEW_LOGIC, PROXY, startRoute } from '../support/route.mjs';
import { testWorkspace } from '../support/workspace.js';

const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 50 });

test.skipIf(!has('bsc') || !has('contracts'))(
  "a tracked three-hop quote stays that of BSC's client through swaps and a proxy's upgrade, and in an export",
  async (context) => {
    const route = await startRoute('bsc');
    context.onTestFinished(route.node.close);
    // The validator finalizes nothing for 40 blocks, and has no rival that could replace one.
    const hosted = await startHostedNode(route.node.url, { isFinalAtOnce: true });
    context.onTestFinished(hosted.close);
    const trading = route.keepTrading();
    context.onTestFinished(trading.stop);
    const { ok, start } = testWorkspace(context);

    // The quote's sender has no funds.
    const hinted = await hintedNeeds(openRpc(hosted.url), route.quote, await route.node.head());
    expect(hinted.map(({ address }) => address)).toEqual(expect.arrayContaining([...route.pools, PROXY, BUSY]));

    const { header, ...tracked } = await ok('track', ...route.quoteArgs, '--rpc', hosted.url);
    expect(tracked).toMatchObject({ data: await route.quoteAt(header.number), partial_accounts: [BUSY, PROXY].sort() });

    const follower = start(['sync', '--serve', '--port', 0, '--every', 1, '--rpc', hosted.url]);
    context.onTestFailed(() => console.log(follower.output.stderr));
    const url = await eventually(() => /Serving on (\S+)/.exec(follower.output.stderr)[1]);
    const upgraded = await route.upgrade();
    const quotes = new Set();
    for (let served = 0; served <= upgraded || quotes.size < 3; ) {
      served = await eventually(async () => {
        const number = Number(await callNode(url, 'eth_blockNumber'));
        expect(number).toBeGreaterThan(served);
        return number;
      });
      const quote = await route.quoteAt(served, url);
      expect(quote).toBe(await route.quoteAt(served));
      quotes.add(quote);
    }
    follower.child.kill();
    await follower.done;

    const exported = await ok('export', 'latest', '--output', 'export');
    const truth = await route.quoteAt(exported.header.number);
    expect((await ok('show', 'latest')).accounts).toContain(NEW_LOGIC);
    await hosted.close();
    expect(await ok('call', 'export', ...route.quoteArgs)).toMatchObject({ data: truth });
  },
);
