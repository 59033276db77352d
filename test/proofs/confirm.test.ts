import { existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openRpc } from '../../src/net/rpc/client.js';
import { readBundleFile } from '../../src/proofs/bundle.js';
import { captureProofs } from '../../src/proofs/capture.js';
import { confirmHeader } from '../../src/proofs/confirm.js';
import { openContext } from '../../src/sync/context.js';
import { DEV_ACCOUNT, hasGeth, startFinalProxy, startGeth } from '../support/geth.js';
import { workspace } from '../support/workspace.js';

const OTHER_HASH = `0x${'ee'.repeat(32)}`;

describe.skipIf(!hasGeth)('a second provider', () => {
  let [geth, first, space, block] = [];
  beforeAll(async () => {
    geth = await startGeth();
    await geth.mineEmpty(2);
    block = await geth.call('eth_getBlockByNumber', 'latest', false);
    first = await startFinalProxy(geth.url);
    space = workspace();
  });
  afterAll(() => Promise.all([geth?.close(), first?.close(), space?.close()]));

  async function provider({ onTestFinished }, intercept = (_call) => undefined) {
    const proxy = await startFinalProxy(geth.url, { intercept });
    onTestFinished(() => proxy.close());
    return proxy.url;
  }
  const onBlocks = (answer) => (call) => (call.method === 'eth_getBlockByNumber' ? answer(call.params[0]) : undefined);
  const capture = (second, options = {}, url = first.url) =>
    captureProofs(openRpc(url), { accounts: [DEV_ACCOUNT], confirmRpc: openRpc(second), extras: false, ...options });
  const command = (output, second) => [
    ...['capture-proofs', '--accounts', DEV_ACCOUNT, '--no-extras', '--output', output],
    ...['--rpc', first.url, '--confirm-rpc', second],
  ];

  test('that agrees is recorded in the bundle', async (t) => {
    expect((await space.ok(...command('agreed.json', await provider(t)))).header_trust).toBe('two-providers');
    expect((await readBundleFile(space.path('agreed.json'))).headerTrust).toBe('two-providers');
  });

  test('with another hash fails the capture, and no file is written', async (t) => {
    const forked = await provider(
      t,
      onBlocks(() => ({ result: { ...block, hash: OTHER_HASH } })),
    );
    expect(await space.fails(3, ...command('forked.json', forked))).toContain(`${OTHER_HASH} at --confirm-rpc`);
    expect(existsSync(space.path('forked.json'))).toBe(false);
    await expect(capture(forked, { expectedHash: block.hash })).rejects.toMatchObject({ code: 'providers_disagree' });
  });

  test('is outranked by an expected hash', async (t) => {
    expect((await capture(await provider(t), { expectedHash: block.hash })).headerTrust).toBe('expected-hash');
  });

  test('on another chain is refused', async (t) => {
    const other = await provider(t, ({ method }) => (method === 'eth_chainId' ? { result: '0x38' } : undefined));
    await expect(capture(other)).rejects.toMatchObject({ code: 'wrong_chain', exitCode: 4 });
  });

  test('that lags holds up no proof', async (t) => {
    let hasCaughtUp = false;
    const proving = await provider(t, ({ method }) => {
      if (method === 'eth_getProof') setTimeout(() => (hasCaughtUp = true), 300);
    });
    const lagging = await provider(
      t,
      onBlocks(() => (hasCaughtUp ? undefined : { result: null })),
    );
    expect((await capture(lagging, {}, proving)).headerTrust).toBe('two-providers');
    expect(hasCaughtUp).toBe(true);
  });

  test('may drop a sibling that it had not finalized', async (t) => {
    let siblings = 2;
    const reorging = onBlocks((tag) => {
      if (tag === 'latest') return { result: { number: '0x1' } };
      return siblings-- > 0 ? { result: { ...block, hash: OTHER_HASH } } : undefined;
    });
    expect((await capture(await provider(t, reorging))).header.hash).toBe(block.hash);
  });

  test('that never gets the block confirms nothing', async (t) => {
    const ahead = confirmHeader(openRpc(await provider(t)), 1337, { number: 99, hash: OTHER_HASH }, { lagMs: 200 });
    await expect(ahead).rejects.toMatchObject({ code: 'unconfirmed_block', exitCode: 5 });
  });

  test('that is the first one again is refused by capture-proofs and by sync', async () => {
    expect(await space.fails(2, ...command('same.json', `${first.url}/`))).toContain('the same endpoint');
    const opening = openContext(
      space.store,
      { accounts: [`0x${'11'.repeat(20)}`], rpc: first.url, confirmRpc: first.url },
      AbortSignal.any([]),
    );
    await expect(opening).rejects.toMatchObject({ code: 'same_provider' });
  });
});
