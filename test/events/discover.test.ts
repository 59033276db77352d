import { readFileSync, writeFileSync } from 'node:fs';
import { encodeAbiParameters, parseAbiParameters, toEventSelector } from 'viem/utils';
import { describe, expect, test } from 'vitest';
import { toWord } from '../../src/chain/hex.js';
import { readAccounts } from '../../src/cli/options/accounts.js';
import { parseAccountList } from '../../src/disk/account-list/account-list.js';
import { discover } from '../../src/events/discover.js';
import { creationEvent } from '../../src/events/discover-event.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { address } from '../support/hex.mjs';
import { startPortal } from '../support/portal-server.js';
import { rpcFault, startRpcServer } from '../support/rpc-server.js';
import { testWorkspace } from '../support/workspace.js';

const FACTORY = `0x${'fa'.repeat(20)}`;
const EVENT = 'Created(address indexed token, string name, address pool, uint256)';
const TOPIC = toEventSelector('Created(address,string,address,uint256)');
const QUERY = { factory: FACTORY, event: EVENT, child: 'pool' };
const ARGS = ['discover', '--factory', FACTORY, '--event', EVENT, '--child', 'pool'];

const quantity = (number) => `0x${number.toString(16)}`;
/** The log that announces the pool `address(id)`, of the token `address(id + 1e6)`. */
const logOf = (id) => ({
  address: FACTORY,
  topics: [TOPIC, toWord(BigInt(id + 1e6))],
  data: encodeAbiParameters(parseAbiParameters('string, address, uint256'), ['a pool', address(id), 2n ** 200n]),
});

/** A node with one child in each of `blocks`, named after the block. `answer` may change what eth_getLogs gives. */
async function startNode({ onTestFinished }, finalized, blocks, answer = (logs, _range) => logs) {
  const logs = blocks.map((number) => ({ ...logOf(number), blockNumber: quantity(number) }));
  const node = await startRpcServer({
    eth_chainId: () => '0x38',
    eth_getBlockByNumber(tag) {
      const number = tag === 'finalized' ? finalized : Number(tag);
      return { number: quantity(number), hash: toWord(BigInt(number)) };
    },
    eth_getLogs({ blockHash, fromBlock = blockHash, toBlock = blockHash }) {
      const [from, to] = [Number(fromBlock), Number(toBlock)];
      const matches = logs.filter((_, at) => blocks[at] >= from && blocks[at] <= to);
      return answer(matches, { from, to, blockHash });
    },
  });
  onTestFinished(() => node.close());
  return node;
}

describe('the creation event', () => {
  test.for([
    [EVENT, 'pool', 5],
    [EVENT, 'token', 1e6 + 5],
    ['event Created (address indexed,\n  string, address, uint);', '2', 5],
  ])('%j gives the argument %s', ([signature, child, id]) => {
    const event = creationEvent(signature, child);
    expect([event.topic, event.childOf(logOf(5), 1)]).toEqual([TOPIC, address(id)]);
  });

  test.for([
    ['Created', 'pool', 'not an event signature'],
    ['function f(address a)', 'a', 'not an event signature'],
    [EVENT, 'name', 'one of: token, pool'],
    [EVENT, '', 'one of: token, pool'],
  ])('%j with the child %j is refused', ([signature, child, text]) => {
    expect(() => creationEvent(signature, child)).toThrow(text);
  });

  test.for([
    'Created(address, string, address pool, uint256)',
    'Created(address, string, address pool, uint256 indexed)',
  ])('the wrong marks of %s are noticed', (signature) =>
    expect(() => creationEvent(signature, 'pool').childOf(logOf(5), 9)).toThrow('does not fit --event'),
  );
});

describe('discover from a node', () => {
  test.skipIf(!hasGeth)("lists geth's finalized children, piped or in a file, for --accounts", async (t) => {
    // Emits calldata as a log: two topics, then the data.
    const code = '0x366000600037602051600051604036036040a200';
    const other = address(0xbeef);
    const geth = await startGeth({ alloc: { [FACTORY]: { code }, [other]: { code } } });
    t.onTestFinished(() => geth.close());
    const emit = (id, to = FACTORY) => {
      const { topics, data } = logOf(id);
      return { to, data: `0x${[...topics, data].map((part) => part.slice(2)).join('')}` };
    };
    await geth.mine([emit(3), emit(1), emit(8, other)]);
    await geth.mineEmpty(140);
    await geth.mine([emit(2), emit(1)]);
    const finalized = await geth.finalize();
    await geth.mine([emit(9)]);

    const space = testWorkspace(t);
    const piped = await space.run([...ARGS, '--rpc', geth.url, '--chain', 1337]);
    expect(JSON.parse(piped.stdout)).toMatchObject({ source: 'rpc', stop_block: finalized + 1, account_count: 3 });
    writeFileSync(space.path('piped.txt'), piped.stdout);
    expect(await readAccounts([`@${space.path('piped.txt')}`])).toEqual([1, 2, 3].map(address));

    await space.ok(...ARGS, '--rpc', geth.url, '--stop-block', 2, '--output', 'pools.txt');
    expect(readFileSync(space.path('pools.txt'), 'utf8')).toBe(`${address(1)}\n${address(3)}\n`);
    expect(await readAccounts([`@${space.path('pools.txt')}`])).toEqual([1, 3].map(address));
  });

  test('halves the windows that are too large, and reads each block once', async (t) => {
    const blocks = [9, 10, 3134, 3135, 77_777, 149_999, 150_000];
    let read = 0;
    const node = await startNode(t, 1e6, blocks, (logs, { from, to }) => {
      if (to - from >= 5000) throw rpcFault(-32000, 'exceed maximum block range: 5000');
      read += to - from + 1;
      return logs;
    });
    const { accounts } = await discover({ ...QUERY, rpc: node.url, startBlock: 10, stopBlock: 150_000 });
    expect(accounts).toEqual(blocks.slice(1, -1).map(address));
    expect(read).toBe(149_990);
  });

  test('takes a bare "limit exceeded" for too wide a window, and not for throttling', async (t) => {
    const node = await startNode(t, 1e6, [7, 9000], (logs, { from, to }) => {
      if (to - from >= 5000) throw rpcFault(-32005, 'limit exceeded');
      return logs;
    });
    expect((await discover({ ...QUERY, rpc: node.url, stopBlock: 20_000 })).accounts).toEqual([7, 9000].map(address));
  });

  test('is not misled by an answer that was cut at 1,000 logs', async (t) => {
    const blocks = Array.from({ length: 1200 }, (_, at) => at + 1);
    const node = await startNode(t, 1e6, blocks, (logs) => logs.slice(0, 1000));
    expect((await discover({ ...QUERY, rpc: node.url, stopBlock: 2000 })).accounts).toEqual(blocks.map(address));
  });

  test('is not misled by a backend that lacks the newest blocks', async (t) => {
    const refused = new Set();
    const node = await startNode(t, 500, [100, 480, 500, 501], (logs, { from, blockHash }) => {
      if (!blockHash) return logs.filter(({ blockNumber }) => Number(blockNumber) <= 475);
      if (from <= 475 || refused.has(from)) return logs;
      refused.add(from);
      throw rpcFault(-32000, 'unknown block');
    });
    const found = await discover({ ...QUERY, rpc: node.url, stopBlock: 9000 });
    expect(found).toMatchObject({ stop_block: 501, accounts: [100, 480, 500].map(address) });
  });

  test("fails in the node's words when it gives no logs at all", async (t) => {
    const node = await startNode(t, 1e6, [], () => Promise.reject(rpcFault(4444, 'pruned history unavailable')));
    const message = expect.stringContaining('pruned history unavailable');
    await expect(discover({ ...QUERY, rpc: node.url })).rejects.toMatchObject({ code: 'logs_refused', message });
  });

  test('refuses another chain, an empty range and a missing URL', async (t) => {
    const { url: rpc } = await startNode(t, 10, []);
    await expect(discover({ ...QUERY, rpc, chain: 'ethereum' })).rejects.toMatchObject({ code: 'wrong_chain' });
    await expect(discover({ ...QUERY, rpc, startBlock: 5, stopBlock: 5 })).rejects.toMatchObject({ code: 'bad_range' });
    await expect(discover({ ...QUERY, source: 'rpc' })).rejects.toMatchObject({ code: 'no_endpoint' });
  });
});

describe('discover from a Portal', () => {
  const block = (number) => ({
    header: { number, hash: toWord(BigInt(number)) },
    logs: number % 10 === 0 ? [logOf(number), { ...logOf(7), topics: [toWord(1n)] }] : [],
  });
  async function portalWith({ onTestFinished }, options) {
    const portal = await startPortal({ head: () => 45, block }, options);
    onTestFinished(() => portal.close());
    return portal;
  }

  test('resumes replies that end early, are empty or break off within a line', async (t) => {
    async function fault({ index, lines }) {
      const { value: first } = await lines.next();
      return index === 1 ? [] : index === 2 ? [first, first.slice(0, 30)] : [first];
    }
    const portal = await portalWith(t, { fault });
    const found = await discover({ ...QUERY, endpoint: portal.url, startBlock: 1 });
    expect(found).toMatchObject({ source: 'portal', stop_block: 46, accounts: [10, 20, 30, 40].map(address) });
    expect(portal.queries.map(({ fromBlock }) => fromBlock)).toEqual([1, 11, 11, 21, 31, 41]);
  });

  test('refuses a dataset of another chain, and one that begins too late', async (t) => {
    const { url: endpoint } = await portalWith(t, { name: 'ethereum-mainnet', startBlock: 15 });
    await expect(discover({ ...QUERY, endpoint, chain: 'bsc' })).rejects.toMatchObject({ code: 'wrong_chain' });
    await expect(discover({ ...QUERY, endpoint })).rejects.toMatchObject({ code: 'block_unavailable' });
  });
});

test.for(['{"accounts": 3}', '{"accounts": ["0x12"]}', '{"accounts": []}', '{"accounts": ['])(
  'the account list %s is refused by its name',
  (text) => expect(() => parseAccountList(text, 'pools.txt')).toThrow(/^pools\.txt/),
);
