import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { toWord } from '../../src/chain/hex.js';
import { publish } from '../../src/checkpoint/build/publish.js';
import { probeRange, RangeFetcher } from '../../src/onboard/range/range-fetcher.js';
import { MethodFailed, WindowMoved } from '../../src/onboard/storage-fetcher.js';
import { openContext } from '../../src/sync/context.js';
import { hasGeth, startFinalProxy, startGeth } from '../support/geth.js';
import { STORE_CODE, write } from '../support/geth-contracts.mjs';
import { workspace } from '../support/workspace.js';

const [LARGE, SMALL, HOT, ABSENT] = ['a1', 'a2', 'a3', 'a4'].map((byte) => `0x${byte.repeat(20)}`);
const LARGE_SLOTS = 20_000;
const SMALL_SLOTS = 40;
const METHOD = 'debug_storageRangeAt';
const store = (count) => ({ code: STORE_CODE, storage: Array.from({ length: count }, (_, at) => [at, at + 1]) });
const refusal = (message, code = -32000) => ({ error: { code, message } });

describe.skipIf(!hasGeth)('range dumps', () => {
  let [archive, path, space] = [];
  /** The archive's dump of SMALL, which no block changes, as `[hashed slot, { key, value }]`. */
  let small;
  beforeAll(async () => {
    const alloc = { [SMALL]: store(SMALL_SLOTS), [HOT]: store(5) };
    [archive, path] = await Promise.all([
      startGeth({ alloc }),
      startGeth({ alloc: { ...alloc, [LARGE]: store(LARGE_SLOTS) }, archive: false }),
    ]);
    await Promise.all([archive.mineEmpty(2), path.mineEmpty(2)]);
    small = Object.entries((await archive.call(METHOD, 'latest', 0, SMALL, '0x', 1000)).storage);
    space = workspace();
  });
  afterAll(() => Promise.all([archive?.close(), path?.close(), space?.close()]));

  async function open({ onTestFinished }, geth, accounts, { intercept = (_call) => undefined, ...options } = {}) {
    const calls = [];
    const proxy = await startFinalProxy(geth.url, {
      intercept(call) {
        calls.push(call);
        return intercept(call);
      },
    });
    const context = await openContext(space.store, { accounts, rpc: proxy.url, ...options }, AbortSignal.any([]));
    const fetcher = new RangeFetcher(context, accounts);
    onTestFinished(() => Promise.all([fetcher.close(false), proxy.close()]));
    const bundle = await context.capturer().capture(accounts);
    return {
      context,
      fetcher,
      bundle,
      asked: (method) => calls.filter((call) => call.method === method).map(({ params }) => params),
      probe: () => probeRange(context, bundle.header, bundle.accounts[0]),
      async build(target = bundle) {
        await fetcher.reach(target);
        return publish(space.store, { bundle: target }, (build) => fetcher.stage(build));
      },
    };
  }
  const dumping = (answer) => ({ intercept: ({ method, params }) => (method === METHOD ? answer(params) : undefined) });
  const whole = (entries) => dumping(() => ({ result: { storage: Object.fromEntries(entries), nextKey: null } }));
  const counts = ({ accounts }) => accounts.map((account) => [account.slot_count, account.unknown_slot_count]);

  test('an archive gives every raw slot at the block before one that changes the account', async (t) => {
    const { build, probe, fetcher, context, asked } = await open(t, archive, [SMALL, HOT, ABSENT], {
      requireSlots: true,
    });
    await archive.mine([{ to: HOT, data: write([[100, 1]]) }]);
    expect(await probe()).toEqual({ available: true, hasKeys: true });
    const checkpoint = await build();
    expect(counts(checkpoint)).toEqual([
      [SMALL_SLOTS, 0],
      [5, 0],
      [0, 0],
    ]);
    expect(checkpoint.sources).toEqual([{ kind: 'range', requests: 3, accounts: [SMALL, HOT, ABSENT] }]);
    expect(asked('debug_traceBlockByHash')).toEqual([]);
    expect(existsSync(join(context.workDir, 'range'))).toBe(true);
    await fetcher.close(true);
    expect(existsSync(join(context.workDir, 'range'))).toBe(false);
  });

  test('a node without preimages is dumped by two cursors, and its slots are stored as unknown', async (t) => {
    const { build, probe, asked } = await open(t, path, [LARGE]);
    expect(counts(await build())).toEqual([[LARGE_SLOTS, LARGE_SLOTS]]);
    expect(asked(METHOD)).toHaveLength(3);
    expect(await probe()).toEqual({ available: true, hasKeys: false });
  });

  test('--require-slots rules out a node without preimages', async (t) => {
    const { build } = await open(t, path, [SMALL], { requireSlots: true });
    await expect(build()).rejects.toMatchObject({ code: 'method_failed', method: 'range', accounts: [SMALL] });
  });

  test.for(['archive', 'path'])(
    'an idle %s node is dumped though its last blocks changed the account',
    async (kind, t) => {
      const geth = kind === 'path' ? path : archive;
      await geth.mineEmpty();
      await geth.mine([{ to: HOT, data: write(Object.entries({ 0: 0, 1: 77, 100: 1, 200: 5 })) }]);
      await geth.mine([{ to: HOT, data: write(Object.entries({ 200: 0, 201: 6 })) }]);
      const { build } = await open(t, geth, [HOT]);
      expect(counts(await build())).toEqual([[6, kind === 'path' ? 3 : 0]]);
    },
  );

  test('the path scheme is dumped without traces when only the next block changes the account', async (t) => {
    await path.mineEmpty();
    const { build, asked } = await open(t, path, [HOT]);
    await path.mine([{ to: HOT, data: write([[1, 78]]) }]);
    expect(counts(await build())).toEqual([[6, 6]]);
    expect(asked('debug_traceBlockByHash')).toEqual([]);
  });

  test('a node that does not trace is dumped once the next block comes', async (t) => {
    await archive.mine([{ to: HOT, data: write([[1, 79]]) }]);
    const intercept = ({ method }) => {
      if (method !== 'debug_traceBlockByHash') return undefined;
      setTimeout(() => archive.mineEmpty(), 150);
      return refusal('no such method', -32601);
    };
    const { build, asked } = await open(t, archive, [HOT], { intercept });
    const { header } = await build();
    expect((await archive.call('eth_getBlockByHash', asked(METHOD).at(-1)[0], false)).parentHash).toBe(header.hash);
  });

  test('a later block dumps only the accounts that changed', async (t) => {
    const { fetcher, bundle, build, context, asked } = await open(t, archive, [SMALL, HOT]);
    await fetcher.reach(bundle);
    await archive.mine([{ to: HOT, data: write([[1, 0]]) }]);
    const later = await context.capturer().capture([SMALL, HOT]);
    await archive.mineEmpty();
    expect((await build(later)).accounts[1].storage_root).toBe(later.accounts[1].storageRoot);
    expect(
      asked(METHOD)
        .map((params) => params[2])
        .sort(),
    ).toEqual([SMALL, HOT, HOT]);
  });

  test('short pages in raw order, with unpadded words, zeros and repeats, give the same storage', async (t) => {
    const short = (word) => `0x${BigInt(word).toString(16)}`;
    const sorted = small
      .toSorted(([, a], [, b]) => (a.key < b.key ? -1 : 1))
      .map(([hash, { key, value }]) => [short(hash), { key: short(key), value: short(value) }]);
    const erigon = ([, , , start]) => {
      const at = Number(start);
      const entries = [...sorted.slice(at, at + 8), sorted[at % 2], [toWord(7n), { key: null, value: '0x' }]];
      return {
        result: { storage: Object.fromEntries(entries), nextKey: sorted[at + 7] ? toWord(BigInt(at + 7)) : null },
      };
    };
    const { build, asked } = await open(t, archive, [SMALL], dumping(erigon));
    expect(counts(await build())).toEqual([[SMALL_SLOTS, 0]]);
    expect(asked(METHOD).map((params) => Number(params[3]))).toEqual([0, 7, 14, 21, 28, 35]);
  });

  test('a provider that limits the page size is asked for less', async (t) => {
    const limited = dumping((params) => (params[4] > 5000 ? refusal('maxResult exceeds the limit') : undefined));
    const { build } = await open(t, path, [LARGE], limited);
    expect(counts(await build())).toEqual([[LARGE_SLOTS, LARGE_SLOTS]]);
  });

  test.for([
    ['the node answers null', { result: null }],
    ['the node dumps nothing, though the account has storage', { result: { storage: null, nextKey: null } }],
    ['the node does not offer it', refusal('no such method', -32601)],
  ])('the method is ruled out when %s', async ([reason, answer], t) => {
    const { build, probe } = await open(
      t,
      archive,
      [SMALL],
      dumping(() => answer),
    );
    expect(await probe()).toEqual({ available: false, reason });
    await expect(build()).rejects.toMatchObject({ code: 'method_failed', message: reason, accounts: [SMALL] });
  });

  test('a nextKey that repeats ends the dump', async (t) => {
    const circle = dumping(() => ({
      result: { storage: Object.fromEntries(small.slice(0, 3)), nextKey: small[3][0] },
    }));
    const { build } = await open(t, archive, [SMALL], circle);
    await expect(build()).rejects.toMatchObject({ code: 'method_failed', message: expect.stringContaining('circle') });
  });

  test('a refused block asks for a newer one, until three in a row rule the method out', async (t) => {
    let refuses = true;
    const pruned = dumping((params) =>
      refuses && params[2] === HOT ? refusal('historical state is gone') : undefined,
    );
    const { fetcher, bundle, context } = await open(t, archive, [SMALL, HOT], pruned);
    await expect(fetcher.reach(bundle)).rejects.toThrow(WindowMoved);
    refuses = false;
    await fetcher.reach(bundle);
    refuses = true;
    await archive.mine([{ to: HOT, data: write([[1, 80]]) }]);
    const later = await context.capturer().capture([SMALL, HOT]);
    await expect(fetcher.reach(later)).rejects.toThrow(WindowMoved);
    await expect(fetcher.reach(later)).rejects.toThrow(WindowMoved);
    const error = await fetcher.reach(later).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(MethodFailed);
    expect(error.accounts).toEqual([HOT]);
  });

  test.for([
    ['withholds a slot', (entries) => entries.slice(1), 'left out or altered'],
    [
      'alters a value',
      ([[hash, entry], ...rest]) => [[hash, { ...entry, value: '0xffff' }], ...rest],
      'left out or altered',
    ],
    ['adds a slot', (entries) => [...entries, [toWord(9n), { key: null, value: '0x1' }]], 'left out or altered'],
    ['misnames a slot', ([[hash, entry], ...rest]) => [[hash, { ...entry, key: '0xffff' }], ...rest], 'not its hash'],
  ])('a node that %s fails verification', async ([, tamper, text], t) => {
    const { build } = await open(t, archive, [SMALL], whole(tamper(small)));
    await expect(build()).rejects.toMatchObject({ exitCode: 3, message: expect.stringContaining(text) });
  });
});
