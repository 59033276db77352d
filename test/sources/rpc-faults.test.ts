import { describe, expect, it, vi } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { toQuantity, toWord } from '../../src/chain/hex.js';
import { SILENT } from '../../src/chain/progress.js';
import { HISTORY_CONTRACT } from '../../src/chain/rules/system-accounts.js';
import { READ_AHEAD } from '../../src/net/gate/budget.js';
import { rpcBlocks } from '../../src/sources/rpc/rpc.js';
import { startJsonServer } from '../support/rpc-server.js';
import { unpackChanges } from '../support/unpack-changes.js';

const BLOCKS = 40;
const TRACE = 'debug_traceBlockByHash';
const HEADER = 'eth_getBlockByNumber';
const address = `0x${'aa'.repeat(20)}`;
const word = (number) => toWord(BigInt(number));
const hashOf = (number, fork = 0) => word(fork * 1e6 + number + 1);
const rowOf = (number, fork = 0) => ({
  number,
  hash: hashOf(number, fork),
  storage: [{ address, slot: word(number), value: hashOf(number, fork) }],
});
const ROWS = Array.from({ length: BLOCKS }, (_, index) => rowOf(index + 1));

/**
 * A chain whose block n stores its own hash in slot n. Every fork has the same transactions, and traces go by height,
 * so nothing in a trace shows its fork. `call(reply, call, node)` and `http(replies, response, node)` inject faults.
 */
async function startNode({ onTestFinished }, { call = (reply) => reply, http = (replies) => replies } = {}) {
  const node = { head: BLOCKS, fork: 0, exchanges: 0 };
  const header = (number) => ({
    number: toQuantity(number),
    hash: hashOf(number, node.fork),
    parentHash: hashOf(number - 1, node.fork),
    stateRoot: word(0),
    timestamp: '0x1',
    transactionsRoot: word(1),
    transactions: [word(number)],
    requestsHash: word(0),
  });
  const methods = {
    eth_chainId: () => '0x539',
    eth_blockNumber: () => toQuantity(node.head),
    eth_getStorageAt: () => word(0),
    [HEADER]: (tag) => (Number(tag) > node.head ? null : header(tag === 'finalized' ? node.head : Number(tag))),
    [TRACE](hash) {
      const number = (Number(hash) % 1e6) - 1;
      const post = { [address]: { storage: { [word(number)]: hashOf(number, node.fork) } } };
      return [{ txHash: word(number), result: { pre: {}, post } }];
    },
  };
  const answer = ({ id, method, params }) => {
    return { id, ...call({ result: methods[method](...params) }, { method, params }, node) };
  };
  const server = await startJsonServer((body, response) => {
    node.exchanges++;
    return http(Array.isArray(body) ? body.map(answer) : answer(body), response, node);
  });
  onTestFinished(server.close);
  return Object.assign(node, server);
}

/** Reads into `rows`; `done` gives the error that ended the stream, if any. */
function read({ url }, options = {}, request = {}) {
  const stop = new AbortController();
  const defaults = { chain: resolveChain(1337, 0), accounts: [address], startBlock: 1, stopBlock: BLOCKS + 1 };
  const whole = { ...defaults, signal: stop.signal, progress: SILENT, onHead() {}, ...request };
  const rows = [];
  const done = (async () => {
    for await (const block of rpcBlocks(whole, { url, ...options })) {
      rows.push({ number: block.number, hash: block.hash, storage: unpackChanges(block).storage });
    }
  })().catch((error) => error);
  return { rows, done, stop };
}

const error = (code, message) => ({ error: { code, message } });
const status = (code, headers) => (_, response) => void response.writeHead(code, headers).end('no');
/** Spoils the first reply about each fifth block. */
function spoilOnce(method, spoil) {
  const seen = new Set();
  return (reply, { method: asked, params: [key] }) => {
    if (asked !== method || Number(key) % 5 !== 0 || seen.has(key)) return reply;
    seen.add(key);
    return spoil(reply.result);
  };
}

const HTTP_FAULTS = [
  ['drops the connection', (_, response) => void response.destroy(), 'rpc_unreachable'],
  ['stalls', () => undefined, 'rpc_timeout'],
  ['stalls inside a reply', (_, response) => void response.write('[{"id":'), 'rpc_timeout'],
  ['truncates a reply', (replies, response) => void response.end(JSON.stringify(replies).slice(0, -9)), 'bad_reply'],
  ['skips replies', (replies) => [replies].flat().slice(1), 'bad_reply'],
  ['throttles', status(429, { 'retry-after': '0.1' }), 'rpc_throttled'],
  ['is unknown to its proxy', status(404), 'bad_reply'],
  ['is overloaded', status(503), 'rpc_unavailable'],
];
const CALL_FAULTS = [
  ['throttles single calls', TRACE, () => error(-32007, '15/second request limit reached'), 'rpc_throttled'],
  ['lacks a block', HEADER, () => ({ result: null }), 'block_unavailable'],
  ['lacks a block to trace', TRACE, () => error(-32000, 'block 0x12 not found'), 'block_unavailable'],
  ['lacks the state', TRACE, () => error(-32000, 'historical state is not available'), 'block_unavailable'],
  ['repeats an earlier block', HEADER, (block) => ({ result: { ...block, number: '0x1' } }), 'wrong_block'],
  ['leaves out the transactions', HEADER, (block) => ({ result: { ...block, transactions: [] } }), 'wrong_block'],
  ['skips a transaction', TRACE, () => ({ result: [] }), 'incomplete_trace'],
  ['repeats a transaction', TRACE, (items) => ({ result: [...items, ...items] }), 'incomplete_trace'],
  ['fails inside a trace', TRACE, ([{ txHash }]) => ({ result: [{ txHash, error: 'timeout' }] }), 'incomplete_trace'],
];

describe.concurrent('the rpc source on a node that', () => {
  async function expectAllRows(node, options = {}) {
    const { rows, done } = read(node, options);
    expect(await done).toBeUndefined();
    expect(rows).toEqual(ROWS);
  }

  async function expectFailure(node, code) {
    const { rows, done } = read(node, {
      timeoutMs: code === 'rpc_timeout' ? 300 : undefined,
      patienceMs: 300,
      width: 8,
    });
    expect(await done).toMatchObject({ code, exitCode: 5 });
    expect(rows).toEqual(ROWS.slice(0, rows.length));
  }

  it.for(HTTP_FAULTS)('%s now and then gives every row', async ([, fault], context) => {
    const http = (replies, response, { exchanges }) =>
      exchanges % 7 === 3 && exchanges < 30 ? fault(replies, response) : replies;
    await expectAllRows(await startNode(context, { http }), { timeoutMs: 1000 });
  });

  it.for(HTTP_FAULTS)('%s for good gives a named error', async ([, fault, code], context) => {
    const http = (replies, response, { exchanges }) => (exchanges > 12 ? fault(replies, response) : replies);
    await expectFailure(await startNode(context, { http }), code);
  });

  it.for(CALL_FAULTS)('%s now and then gives every row', async ([, method, spoil], context) => {
    await expectAllRows(await startNode(context, { call: spoilOnce(method, spoil) }));
  });

  it.for(CALL_FAULTS)('%s for good gives a named error', async ([, method, spoil, code], context) => {
    const call = (reply, asked) =>
      asked.method === method && Number(asked.params[0]) === 5 ? spoil(reply.result) : reply;
    await expectFailure(await startNode(context, { call }), code);
  });

  it('repeats and reverses the replies of a batch gives every row', async (context) => {
    const http = (replies) => (Array.isArray(replies) ? [...replies, ...replies].reverse() : replies);
    await expectAllRows(await startNode(context, { http }));
  });

  it('refuses traces in a batch gives every row', async (context) => {
    const hasTrace = (replies) => Array.isArray(replies) && Array.isArray(replies[0].result);
    const http = (replies) => (hasTrace(replies) ? error(-32600, 'method not allowed in a batch') : replies);
    await expectAllRows(await startNode(context, { http }));
  });

  it('loses its newest blocks for good gives a named error', async (context) => {
    const call = (reply, { params }, node) => {
      if (params[0] === 'finalized') node.head = 20;
      return reply;
    };
    await expectFailure(
      await startNode(context, { call }),
      expect.stringMatching(/^(node_stalled|block_unavailable)$/),
    );
  });

  it("changes fork between header and trace never pairs a header with another fork's trace", async (context) => {
    const call = (reply, { method }, node) => {
      if (method === HEADER) node.fork = 1;
      return reply;
    };
    const { rows, done } = read(await startNode(context, { call }), { confirmations: 0 });
    expect(await done).toBeUndefined();
    expect(rows).toEqual(ROWS.map(({ number }) => rowOf(number, 1)));
  });

  it('shortens its chain waits for the new blocks and their confirmations', async (context) => {
    let polls = 0;
    const call = (reply, { method }, node) => {
      if (method === 'eth_blockNumber' && polls++ === 0) Object.assign(node, { head: 30, fork: 1 });
      return reply;
    };
    const node = await startNode(context, { call });
    const { rows, done, stop } = read(node, { confirmations: 2 }, { stopBlock: undefined });
    await vi.waitFor(() => expect(polls).toBeGreaterThan(3), 30_000);
    node.head = 35;
    await vi.waitFor(() => expect(rows).toEqual(ROWS.slice(0, 33).map(({ number }) => rowOf(number, 1))), 30_000);
    stop.abort();
    expect(await done).toMatchObject({ name: 'AbortError' });
  });

  it('forgets its finalized block for a while keeps following', async (context) => {
    let polls = 0;
    const call = (reply, { params }, node) => {
      if (params[0] !== 'finalized' || polls++ === 0) return reply;
      node.head = BLOCKS + 1;
      return polls < 4 ? error(-32603, 'no healthy upstream') : reply;
    };
    const { rows, done, stop } = read(await startNode(context, { call }), {}, { stopBlock: undefined });
    await vi.waitFor(() => expect(rows).toEqual([...ROWS, rowOf(BLOCKS + 1)]), 30_000);
    stop.abort();
    await done;
  });

  it('calls its tracer an unavailable resource stops even a follower', async (context) => {
    const refusal = error(-32002, `the resource ${TRACE} is not available.`);
    const node = await startNode(context, { call: (reply, { method }) => (method === TRACE ? refusal : reply) });
    const { done, stop } = read(node, {}, { stopBlock: undefined });
    context.onTestFinished(() => stop.abort());
    expect(await done).toMatchObject({ code: 'block_unavailable' });
  });

  it('times one trace out again and again gives every row', async (context) => {
    let refusals = 0;
    const call = (reply, { method, params }) =>
      method === TRACE && params[0] === hashOf(1) && refusals++ < 3 ? error(-32002, 'request timed out') : reply;
    await expectAllRows(await startNode(context, { call }));
  });

  it('fails for a moment after it has traced blocks gives every row', async (context) => {
    let refusals = 0;
    const call = (reply, { method, params }) =>
      method === TRACE && params[0] === hashOf(20) && refusals++ < 4 ? error(-32603, 'internal error') : reply;
    await expectAllRows(await startNode(context, { call }), { width: 8 });
  });

  it('has Prague headers but no history contract derives no writes', async (context) => {
    const { rows, done } = read(await startNode(context), {}, { accounts: [HISTORY_CONTRACT, address] });
    expect(await done).toBeUndefined();
    expect(rows).toEqual(ROWS);
  });
});

it('gives back all of the read-ahead budget after every fault', async () => {
  await vi.waitFor(() => expect(READ_AHEAD.held).toBe(0), 30_000);
});

it('goes on when other streams fill the read-ahead budget', async (context) => {
  READ_AHEAD.hold(READ_AHEAD.limit);
  context.onTestFinished(() => READ_AHEAD.release(READ_AHEAD.limit));
  const { rows, done } = read(await startNode(context));
  expect(await done).toBeUndefined();
  expect(rows).toEqual(ROWS);
});
