import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startHostedNode } from '../support/hosted-node.mjs';
import { has } from '../support/prerequisites.mjs';
import { BUSY, PROXY, startRoute } from '../support/route.mjs';
import { testWorkspace } from '../support/workspace.js';

describe.skipIf(!has('geth') || !has('contracts'))('a three-hop quote on geth, while the pools trade', () => {
  let route;
  let trading;

  beforeAll(async () => {
    route = await startRoute('geth');
    trading = route.keepTrading();
  });
  afterAll(() => trading?.stop().finally(route.node.close));

  test.for([
    ['offered', 10, []],
    ['refused', 20, ['eth_createAccessList']],
  ])('with eth_createAccessList %s, track takes at most %i round trips', async ([, most, refused], context) => {
    const hosted = await startHostedNode(route.node.url, { refused, isFinalAtOnce: true, delayMs: 200 });
    context.onTestFinished(hosted.close);
    const { header, ...tracked } = await testWorkspace(context).ok('track', ...route.quoteArgs, '--rpc', hosted.url);
    expect(tracked).toMatchObject({ data: await route.quoteAt(header.number), partial_accounts: [BUSY, PROXY].sort() });
    expect((await route.count(hosted.exchanges, header.number)).roundTrips).toBeLessThanOrEqual(most);
  });
});
