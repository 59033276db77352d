import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { KIND } from '../../src/chain/block-state.js';
import { resolveChain } from '../../src/chain/chains.js';
import { SILENT } from '../../src/chain/progress.js';
import { HISTORY_CONTRACT } from '../../src/chain/rules/system-accounts.js';
import { READ_AHEAD } from '../../src/net/gate/budget.js';
import { assertDataset, defaultDatasetUrl, PUBLIC_PORTAL } from '../../src/sources/portal/dataset.js';
import { assertPortalOptions, portalBlocks } from '../../src/sources/portal/portal.js';
import { address, blockHash, word } from '../support/firehose.js';
import { startPortal } from '../support/portal-server.js';
import { startJsonServer, startRpcServer } from '../support/rpc-server.js';
import { unpackChanges } from '../support/unpack-changes.js';

const CHAIN = resolveChain(1337, 0);
const TOKEN = address(0x70);
const BLOCKS = 20;
const ALL = Array.from({ length: BLOCKS }, (_, number) => number);
const NO_CHANGES = { storage: [], balances: [], nonces: [], codes: [], deleted: [], unobserved: [] };

const row = (transactionIndex, key, kind, next?, account = TOKEN) => ({
  transactionIndex,
  address: account,
  key,
  kind,
  next,
});
const oneWrite = (number) => [row(0, word(number), '+', word(number + 1))];
const datasetOf = (rowsOf = oneWrite, head = () => BLOCKS - 1) => ({
  head,
  block: (number) => ({
    header: {
      number,
      hash: blockHash(number),
      parentHash: blockHash(number - 1),
      stateRoot: word(0),
      timestamp: 1_750_000_000 + number,
    },
    stateDiffs: rowsOf(number),
  }),
});

async function serve(options = {}, dataset = datasetOf()) {
  const portal = await startPortal(dataset, options);
  onTestFinished(portal.close);
  return portal;
}

function open({ url }, { rpc, limits, ...request } = {}) {
  const defaults = { chain: CHAIN, accounts: [TOKEN], startBlock: 0, stopBlock: BLOCKS, progress: SILENT, onHead() {} };
  const options = { url, rpc, limits: { patienceMs: 60_000, ...limits } };
  return portalBlocks({ ...defaults, signal: new AbortController().signal, ...request }, options);
}

async function collect(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

async function read(portal, options = {}) {
  const blocks = [];
  try {
    for await (const block of open(portal, options)) blocks.push(block);
    return { blocks, numbers: blocks.map(({ number }) => number) };
  } catch (error) {
    return { blocks, numbers: blocks.map(({ number }) => number), error };
  }
}

function expectEveryBlock({ blocks, error }) {
  expect(error).toBeUndefined();
  expect(blocks.map((block) => [block.number, block.hash, unpackChanges(block).storage])).toEqual(
    ALL.map((number) => [number, blockHash(number), [{ address: TOKEN, slot: word(number), value: word(number + 1) }]]),
  );
}

/** A fault that rewrites the lines of each reply. */
const rewriting = (change) => async (request) => change(await collect(request.lines), request);
const answering =
  (status, headers = {}, body = '') =>
  ({ response }) =>
    Boolean(response.writeHead(status, headers).end(body));
const atFirst =
  (fault, times = 1) =>
  (request) =>
    request.index < times ? fault(request) : undefined;
const isBlock = (number) => (line) => line.includes(`"number":${number},`);
const without = (number) => (lines) => lines.filter((line) => !isBlock(number)(line));

describe('rows', () => {
  const changesOf = async (rows) => {
    const { blocks, error } = await read(
      await serve(
        {},
        datasetOf(() => rows),
      ),
      { stopBlock: 1 },
    );
    expect(error).toBeUndefined();
    expect(blocks[0].complete).toBe(KIND.storage);
    return unpackChanges(blocks[0]);
  };

  test('the last transaction wins, and both spellings of a cleared slot give zero', async () => {
    const changes = await changesOf([
      row(2, word(1), '*', '0xB'),
      row(0, '0x1', '+', word(10)),
      row(0, word(2), '-'),
      row(0, word(3), '*', word(0)),
      row(0, 'balance', '*', '0x5'),
      row(1, 'balance', '='),
      row(1, 'nonce', '*', '0x2'),
      row(1, 'code', '+', '0x6001'),
    ]);
    expect(changes).toEqual({
      ...NO_CHANGES,
      storage: [11, 0, 0].map((value, at) => ({ address: TOKEN, slot: word(at + 1), value: word(value) })),
      balances: [{ address: TOKEN, balance: 5n }],
      nonces: [{ address: TOKEN, nonce: 2n }],
      codes: [{ address: TOKEN, code: '0x6001' }],
    });
  });

  test('removed code is a deletion, which only later writes survive', async () => {
    const removal = ['balance', 'code', 'nonce'].map((key) => row(1, key, '-'));
    expect(await changesOf([row(0, word(1), '+', word(1)), ...removal, row(2, word(2), '+', word(2))])).toEqual({
      ...NO_CHANGES,
      deleted: [TOKEN],
      storage: [{ address: TOKEN, slot: word(2), value: word(2) }],
    });
  });

  test("BSC's history contract gets each parent hash", async () => {
    const { blocks } = await read(await serve(), {
      chain: resolveChain('bsc'),
      accounts: [HISTORY_CONTRACT],
      startBlock: 19,
    });
    expect(unpackChanges(blocks[0]).storage).toEqual([
      { address: HISTORY_CONTRACT, slot: word(18), value: blockHash(18) },
    ]);
  });
});

describe('ranges', () => {
  test('later ranges are fetched while the first is awaited, and delivered after it', async () => {
    const portal = await serve({
      async fault({ query }) {
        while (query.fromBlock === 0 && portal.queries.length < 4) await sleep(5);
      },
    });
    expectEveryBlock(await read(portal, { limits: { rangeBlocks: 3 } }));
    expect(portal.queries).toHaveLength(7);
  });

  test('accounts past the body limit are split and joined, though their replies end at different blocks', async () => {
    const accounts = Array.from({ length: 12_000 }, (_, at) => address(at + 1));
    const written = [accounts[0], accounts[6000], accounts[11_999]];
    const dataset = datasetOf((number) => written.map((account) => row(0, word(1), '*', word(number), account)));
    const portal = await serve({ fault: rewriting((lines, { index }) => lines.slice(0, 5 + index)) }, dataset);
    const { blocks } = await read(portal, { accounts });
    expect(blocks.map((block) => unpackChanges(block).storage)).toEqual(
      ALL.map((number) => written.map((account) => ({ address: account, slot: word(1), value: word(number) }))),
    );
  });

  test('parts of a split query that disagree on a hash stop the stream', async () => {
    const accounts = Array.from({ length: 6000 }, (_, at) => address(at + 1));
    const fault = atFirst(rewriting((lines) => lines.map((line) => line.replace(blockHash(7), word(7)))));
    const { error, numbers } = await read(await serve({ fault }), { accounts });
    expect(error).toMatchObject({ code: 'portal_fork', exitCode: 3 });
    expect(numbers).not.toContain(7);
  });

  test('blocks that the Portal lacks are polled for, with no limit on patience', async () => {
    const portal = await serve(
      {},
      datasetOf(oneWrite, () => [-1, -1, 4, 4, 4][portal.queries.length] ?? 99),
    );
    const heads = [];
    expectEveryBlock(await read(portal, { onHead: (head) => heads.push(head), limits: { patienceMs: 1 } }));
    expect(heads).toEqual([4, 99]);
  });

  test('a full budget stops the reading ahead, and a stream that is left gives its share back', async () => {
    const portal = await serve();
    READ_AHEAD.hold(READ_AHEAD.limit);
    try {
      for await (const _ of open(portal, { limits: { rangeBlocks: 2 } })) {
        await sleep(100);
        break;
      }
    } finally {
      READ_AHEAD.release(READ_AHEAD.limit);
    }
    expect(portal.queries.length).toBe(1);
    expect(READ_AHEAD.held).toBe(0);
  });

  test('no window holds more requests than the quota', async () => {
    const portal = await serve();
    expectEveryBlock(await read(portal, { limits: { rangeBlocks: 2, quota: { requests: 4, windowMs: 150 } } }));
    const spans = portal.times.slice(4).map((time, at) => time - portal.times[at]);
    expect(spans).toHaveLength(8);
    expect(Math.min(...spans)).toBeGreaterThanOrEqual(149);
  });

  test('an abort ends a stream that waits for a block', async () => {
    const stop = new AbortController();
    const numbers = [];
    const following = async () => {
      for await (const { number } of open(await serve(), { stopBlock: undefined, signal: stop.signal })) {
        if (numbers.push(number) === BLOCKS) setTimeout(() => stop.abort(), 20);
      }
    };
    await expect(following()).rejects.toMatchObject({ name: 'AbortError' });
    expect(numbers).toEqual(ALL);
  });
});

describe('a faulty Portal', () => {
  const partly =
    (end) =>
    async ({ lines, response }) => {
      response.write((await collect(lines)).slice(0, 8).join(''), () => end(response));
      return true;
    };
  const endlessly = (text) =>
    async function* () {
      for (;;) yield await sleep(10, text);
    };

  test.each([
    ['ends each reply early', rewriting((lines) => lines.slice(0, 3))],
    ['cuts each reply inside a line', rewriting((lines) => [lines.join('').slice(0, 1500)])],
    ['leaves the last line feed out', rewriting((lines) => [lines.join('').trim()])],
    ['sends a few bytes at a time', rewriting((lines) => lines.join('').match(/.{1,97}/gs))],
    ['drops each connection', partly((response) => response.destroy())],
    ['stalls inside each reply', partly(() => {})],
    ['stalls before a reply', atFirst(() => true)],
    ['sends nothing but blank lines once', atFirst(endlessly('\n'))],
    ['repeats each block', rewriting((lines) => lines.flatMap((line) => [line, line]))],
    ['sends blocks past the range', rewriting((lines) => [...lines, lines[0].replace('"number":0', '"number":20')])],
    ['skips a block once', atFirst(rewriting(without(9)))],
    ['sends empty replies at first', atFirst(() => [], 2)],
    ['denies having a block that it announced', atFirst(answering(204))],
    ['is unavailable at first', atFirst(answering(503), 2)],
  ])('that %s still gives every block once', async (_, fault) => {
    expectEveryBlock(await read(await serve({ fault }), { limits: { timeoutMs: 300 } }));
  });

  test('that throttles is left alone for as long as it asks', async () => {
    const portal = await serve({ fault: atFirst(answering(529, { 'retry-after': '1' })) });
    expectEveryBlock(await read(portal));
    expect(portal.times.at(-1) - portal.times.at(-2)).toBeGreaterThanOrEqual(990);
  });

  const forked = (line) => (isBlock(8)(line) ? [line, line.replace(blockHash(8), word(8))] : [line]);
  const WAITS_FOR_NOTHING = ['never ends a line', 'never answers'];
  const oversized = (line) => (isBlock(9)(line) ? line.replace(word(10), `${word(10)}00`) : line);
  test.each([
    ['always skips a block', 'gap', 9, rewriting(without(9))],
    ['gives one block two hashes', 'portal_fork', 9, rewriting((lines) => lines.flatMap(forked))],
    ['sends a value above 32 bytes', 'bad_reply', 9, rewriting((lines) => lines.map(oversized))],
    ['only sends empty replies', 'portal_no_progress', 0, () => []],
    ['never ends a line', 'portal_no_progress', 0, endlessly(' ')],
    ['never answers', 'portal_timeout', 0, () => true],
    ['throttles for an hour', 'portal_throttled', 0, answering(429, { 'retry-after': '3600' })],
    ['reports a conflict', 'portal_refused', 0, answering(409, {}, '{"previousBlocks":[]}')],
    ['wants a key', 'portal_denied', 0, answering(403)],
  ])('that %s ends with %s after an unbroken run of blocks', async (name, code, count, fault) => {
    const timeoutMs = WAITS_FOR_NOTHING.includes(name) ? 1000 : 60_000;
    const { error, numbers } = await read(await serve({ fault }), { limits: { timeoutMs, patienceMs: 200 } });
    expect(error).toMatchObject({ code });
    expect(numbers).toEqual(ALL.slice(0, count));
  });

  test('that always skips a block stops even a run that outlasts outages', async () => {
    const portal = await serve({ fault: rewriting(without(9)) });
    const { error } = await read(portal, { stopBlock: undefined, limits: { patienceMs: Number.POSITIVE_INFINITY } });
    expect(error).toMatchObject({ code: 'gap', exitCode: 3 });
  });
});

test.each([
  ['forbids traces', 403, { error: { code: -32053, message: 'not on this plan' } }],
  ['offers no traces', 200, { error: { code: -32002, message: 'the resource is not available.' } }],
  ['has pruned the state', 200, { result: [{ txHash: word(1), error: 'no state' }] }],
])('a node that %s leaves the rest to the Portal', async (_, status, refusal) => {
  let traced = false;
  const dataset = datasetOf(oneWrite, () => (traced ? BLOCKS - 1 : BLOCKS - 2));
  const node = await startJsonServer(({ id, method, params: [tag] }, response) => {
    if (method === 'eth_chainId') return { id, result: '0x539' };
    if (method === 'eth_getBlockByNumber') {
      const { header } = dataset.block(tag === 'finalized' ? BLOCKS - 1 : Number(tag));
      const fields = { timestamp: '0x1', transactionsRoot: word(1), transactions: [word(1)] };
      return { id, result: { ...header, ...fields, number: `0x${header.number.toString(16)}` } };
    }
    traced = true;
    response.statusCode = status;
    return { id, ...refusal };
  });
  onTestFinished(node.close);
  expectEveryBlock(await read(await serve({}, dataset), { rpc: node.url }));
});

describe('refusals', () => {
  const throwsCode = (work, code) => expect(work).toThrow(expect.objectContaining({ code }));

  test('only chains with state diffs have a default dataset', () => {
    expect(defaultDatasetUrl(resolveChain('bsc'))).toBe('https://portal.sqd.dev/datasets/binance-mainnet');
    throwsCode(() => assertPortalOptions(resolveChain('bsc-testnet'), {}), 'no_state_diffs');
    throwsCode(() => assertPortalOptions(CHAIN, {}), 'no_endpoint');
    throwsCode(() => assertPortalOptions(CHAIN, { url: 'localhost:1' }), 'bad_portal_url');
    throwsCode(() => assertPortalOptions(CHAIN, { url: 'http://127.0.0.1:1', rpc: 'x' }), 'bad_rpc_url');
  });

  test("on the public Portal, any dataset but the chain's own is refused", () => {
    throwsCode(() => assertDataset(resolveChain('bsc'), PUBLIC_PORTAL, ['base-mainnet']), 'wrong_chain');
    throwsCode(() => assertDataset(resolveChain(97), PUBLIC_PORTAL, ['binance-testnet']), 'no_state_diffs');
  });

  test.each([
    ['a dataset named for another chain', 'wrong_chain', { name: 'ethereum-mainnet' }, {}],
    ['a dataset that begins too late', 'block_unavailable', { startBlock: 5 }, {}],
    [
      'an account that system calls write',
      'system_account',
      {},
      { accounts: ['0x000f3df6d732807ef1319fb7b8bb8522d0beac02'] },
    ],
  ])('%s is refused before any block is asked for', async (_, code, options, request) => {
    const portal = await serve(options);
    expect((await read(portal, request)).error).toMatchObject({ code });
    expect(portal.queries).toEqual([]);
  });

  test("a dataset whose head is not the node's block is refused", async () => {
    const node = await startRpcServer({ eth_chainId: () => '0x539', eth_getBlockByNumber: () => ({ hash: word(1) }) });
    onTestFinished(node.close);
    expect((await read(await serve(), { rpc: node.url })).error).toMatchObject({ code: 'wrong_chain', exitCode: 4 });
  });

  test('an unknown dataset is named as such, without the key in its URL', async () => {
    const { error } = await read({ url: `${(await serve()).url}/key-0123456789` });
    expect(error.code).toBe('unknown_dataset');
    expect(error.message).not.toContain('0123456789');
  });
});
