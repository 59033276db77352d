// Stored logs against geth's: the command, the server and the library, and nodes that lie.
import { writeFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { encodeAbiParameters, keccak256, parseAbiParameters, toEventSelector, toHex } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openState, pruneLogs, readLogs, sync } from '../../src/index.js';
import { testServer } from '../serve/client.js';
import { startFaultyProxy } from '../support/anvil.js';
import { EMITTER_ALLOC, EMITTERS, listed, logging, traffic } from '../support/emitter.mjs';
import { hasGeth, startFinalProxy, startGeth } from '../support/geth.js';
import { quantity, word } from '../support/hex.mjs';
import { rpcFault } from '../support/rpc-server.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B, C] = EMITTERS;
const LEGACY = { gasPrice: 10n ** 12n, maxFeePerGas: undefined, maxPriorityFeePerGas: undefined };
const KINDS = [{}, LEGACY, { ...LEGACY, accessList: [{ address: A, storageKeys: [word(1)] }] }];

const NOTED =
  'event Noted(address indexed who, string indexed tag, int256 change, (string text, bool[] flags) note, uint8)';
const NOTED_TOPIC = toEventSelector(NOTED);
const HOSTILE = '=HYPERLINK("x")\x1b[2J;=1';
const NOTED_DATA = encodeAbiParameters(parseAbiParameters('int256, (string, bool[]), uint8'), [
  -(2n ** 255n),
  [HOSTILE, [true, false]],
  7,
]);
const TAG = keccak256(toHex('tag'));

describe.skipIf(!hasGeth)('logs from geth', () => {
  let geth;
  let node;
  /** The busy blocks end here. Tests may mine more. */
  let busy;
  let noted;

  const gethLogs = (address, from, to, more = {}) =>
    geth.call('eth_getLogs', { address, fromBlock: quantity(from), toBlock: quantity(to), ...more });
  const syncLogs = (space, options = {}) =>
    sync(space.store, { rpc: node.url, accounts: [A, B], extras: false, logs: true, ...options });
  const heightOf = async (syncing) => (await syncing).checkpoint.header.number;
  const refusal = async (space, ...args) => {
    const { code, stdout } = await space.run(['logs', 'latest', '--json', ...args]);
    const { error } = JSON.parse(stdout);
    expect([code, error.code]).toEqual([2, 'uncovered_logs']);
    return error.message;
  };

  beforeAll(async () => {
    geth = await startGeth({ alloc: EMITTER_ALLOC });
    node = await startFinalProxy(geth.url);
    for (let round = 0; round < 24; round++) {
      const calls = traffic(round === 7 ? 300 : 40, round).map((call, at) => ({ ...call, ...KINDS[at % 3] }));
      await geth.mine(round % 6 === 5 ? calls.filter(({ to }) => to === C) : calls);
      if (round % 4 === 0) await geth.mineEmpty(3);
    }
    const fitting = [NOTED_TOPIC, B, TAG];
    const [receipt] = await geth.mine([
      logging(A, fitting, NOTED_DATA),
      logging(A, fitting, NOTED_DATA.slice(0, 130)),
      logging(A, [...fitting, 1], NOTED_DATA),
      logging(A, [NOTED_TOPIC, 2n ** 200n + BigInt(B), TAG], NOTED_DATA),
    ]);
    noted = Number(receipt.blockNumber);
    busy = await geth.mineEmpty(2);
  }, 120_000);
  afterAll(() => Promise.all([geth?.close(), node?.close()]));

  test("the command, eth_getLogs and the library give geth's logs over a busy range", async (context) => {
    const space = testWorkspace(context);
    const flags = ['--rpc', node.url, '--accounts', `${A},${B}`, '--no-extras'];
    const { header } = await space.ok('sync', ...flags, '--logs', '--start-block=0');
    const expected = await gethLogs([A, B], 0, header.number);
    expect(expected.length).toBeGreaterThan(1200);
    const ranges = [{ from_block: 0, to_block: header.number, accounts: [A, B] }];
    expect(await space.ok('logs', 'latest')).toMatchObject({ ranges, logs: expected.map(listed) });
    expect((await space.ok('status')).logs).toEqual(ranges);
    const some = await space.ok('logs', 'latest', '--address', B, '--from-block=9', '--to-block=20');
    expect(some.logs).toEqual((await gethLogs(B, 9, 20)).map(listed));

    const server = await testServer(context, { checkpoints: space.store });
    const blockHash = expected[500].blockHash;
    const whole = { address: [A, B], fromBlock: 'earliest', toBlock: quantity(header.number) };
    for (const filter of [
      whole,
      { address: A, fromBlock: '0x3', toBlock: '0x11' },
      { address: B, blockHash },
      { address: B, blockHash: header.hash },
      { ...whole, topics: [] },
      { ...whole, topics: [word(0)] },
      { ...whole, topics: [null, [word(256), word(768)]] },
      { ...whole, topics: [[word(1), null], [], word(2n ** 255n)] },
      { ...whole, topics: [null, null, null, word(13)] },
      { ...whole, topics: [word(99)] },
    ]) {
      expect(await server.call('eth_getLogs', filter), JSON.stringify(filter)).toEqual(
        await geth.call('eth_getLogs', filter),
      );
    }
    for (const [filter, reason] of [
      [{}, 'uncovered_logs'],
      [{ ...whole, address: [] }, 'uncovered_logs'],
      [{ ...whole, address: [A, C] }, 'uncovered_logs'],
      [{ ...whole, toBlock: quantity(header.number + 1) }, 'uncovered_logs'],
      [{ address: A, blockHash: word(5) }, 'unknown_block'],
      [{ address: A, fromBlock: '0x5', toBlock: '0x4' }, 'bad_input'],
      [{ ...whole, blockHash }, 'bad_input'],
      [{ ...whole, topics: ['0x1'] }, 'bad_input'],
    ]) {
      expect((await server.refusal('eth_getLogs', filter)).data.reason, JSON.stringify(filter)).toBe(reason);
    }

    const hashes = [];
    for await (const log of readLogs(space.store, 'latest', { addresses: [A] })) hashes.push(log.transactionHash);
    const own = expected.filter(({ address }) => address === A);
    expect(hashes).toEqual(own.map((log) => log.transactionHash));
    const state = await openState('latest', space.store.connection.settings);
    context.onTestFinished(state.close);
    expect(await state.transport({}).request({ method: 'eth_getLogs', params: [{ ...whole, address: A }] })).toEqual(
      own,
    );
  });

  test('an ABI decodes what fits it exactly, and the rest stays raw', async (context) => {
    const space = testWorkspace(context);
    await syncLogs(space, { startBlock: noted });
    writeFileSync(space.path('abi.json'), JSON.stringify([NOTED]));
    const flags = ['logs', 'latest', '--abi=abi.json', `--to-block=${noted}`];
    const args = { who: B, tag: TAG, change: String(-(2n ** 255n)), note: [HOSTILE, [true, false]], 4: '7' };
    const [first, ...raw] = (await gethLogs(A, noted, noted)).map(listed);
    const { logs, undecoded_count } = await space.ok(...flags);
    expect([logs, undecoded_count]).toEqual([[{ ...first, event: 'Noted', args }, ...raw], 7]);

    const { stdout, stderr } = await space.run([...flags, '--format=csv']);
    expect(stderr).toContain('left raw: 7.');
    expect(stdout).not.toMatch(/[^\n -~]|;=/);
    const rows = parse(stdout, { columns: true });
    expect(rows[0]).toMatchObject({ log_index: '0', topic2: TAG, topic3: '', data: NOTED_DATA, event: 'Noted' });
    expect([JSON.parse(rows[0].args), rows[1].event, rows.length]).toEqual([args, '', 8]);

    const misspelt = { type: 'event', name: 'Noted', inputs: [{ type: 'Address' }] };
    for (const [entry, problem] of [
      [misspelt, 'the type "Address"'],
      ['function f()', 'has no event'],
    ]) {
      writeFileSync(space.path('abi.json'), JSON.stringify([entry]));
      expect(await space.fails(2, ...flags)).toContain(problem);
    }
  });

  test('logs begin with their account, and gaps are errors until they are filled', async (context) => {
    const space = testWorkspace(context);
    await syncLogs(space, { accounts: [A], logs: false });
    expect(await refusal(space)).toContain(`No logs are stored for ${A}`);
    const first = await heightOf(syncLogs(space, { accounts: [A] }));
    expect(await refusal(space, '--from-block=3')).toContain('`sync --logs --start-block 3`');

    await geth.mine(traffic(12, 1));
    const notes = [];
    const progress = { step() {}, note: (note) => notes.push(note) };
    const skipped = await heightOf(syncLogs(space, { accounts: [A], logs: false }));
    expect(await refusal(space)).toContain(`They are for blocks ${first} to ${first}.`);
    expect((await space.ok('logs', 'latest', `--to-block=${first}`)).logs).toEqual(
      (await gethLogs(A, first, first)).map(listed),
    );

    await geth.mine(traffic(12, 2));
    const joined = await heightOf(syncLogs(space));
    const expected = [...(await gethLogs(A, first, skipped)), ...(await gethLogs([A, B], joined, joined))];
    expect((await space.ok('logs', 'latest')).logs).toEqual(expected.map(listed));
    expect(await refusal(space, `--from-block=${first}`)).toContain(B);
    expect(await refusal(space, `--from-block=${joined + 1}`)).toContain('above the checkpoint');

    await syncLogs(space, { startBlock: 1e9, progress });
    expect(notes.at(-1)).toContain('until the chain reaches --start-block 1000000000');

    const chains = [{ database: space.database, rpc: node.url, logs: true, start_block: 20, extras: false }];
    writeFileSync(space.path('chains.json'), JSON.stringify({ chains }));
    await space.ok('sync', '--config=chains.json');
    expect((await space.ok('logs', 'latest')).logs).toEqual((await gethLogs([A, B], 20, joined)).map(listed));
  });

  test('later syncs store logs too, and keep as many, until --no-logs', async (context) => {
    const space = testWorkspace(context);
    const later = async (...flags) => {
      await geth.mine(traffic(12, 3));
      return (await space.ok('sync', `--rpc=${node.url}`, '--no-extras', ...flags)).header.number;
    };
    const covered = async () => (await space.ok('status')).logs.map((range) => [range.from_block, range.to_block]);
    const first = await heightOf(syncLogs(space, { keepLogs: 2 }));
    await later();
    expect(await later('--start-block=1')).toBe(first + 2);
    expect((await space.ok('logs', 'latest')).logs).toEqual((await gethLogs([A, B], first + 1, first + 2)).map(listed));
    await later('--no-logs');
    await later();
    expect(await covered()).toEqual([[first + 1, first + 2]]);
    await later('--logs');
    expect(await covered()).toEqual([[first + 1, first + 5]]);
  });

  test('a replay goes back to the creation, though the logs start later', async (context) => {
    const space = testWorkspace(context);
    const [{ contractAddress }] = await geth.mine([{ data: '0x600760015560015ff3' }]);
    const startBlock = await geth.mineEmpty(2);
    const { checkpoint } = await syncLogs(space, { accounts: [contractAddress], bootstrap: 'replay', startBlock });
    expect(checkpoint.accounts[0].slot_count).toBe(1);
    expect(await space.ok('logs', 'latest')).toMatchObject({ ranges: [{ from_block: startBlock }], logs: [] });
  });

  const inLogs = (change) => (receipts) => {
    change(receipts.find(({ logs }) => logs[0]?.address === A).logs);
    return receipts;
  };
  test.for([
    ['drops a log', 'eth_getBlockReceipts', inLogs((logs) => logs.pop()), 'bad_receipts'],
    ['adds a log', 'eth_getBlockReceipts', inLogs((logs) => logs.push(logs[0])), 'bad_receipts'],
    ['swaps two logs', 'eth_getBlockReceipts', inLogs((logs) => logs.reverse()), 'bad_receipts'],
    ['alters data', 'eth_getBlockReceipts', inLogs(([log]) => (log.data += '00')), 'bad_receipts'],
    ['alters a topic', 'eth_getBlockReceipts', inLogs(([log]) => (log.topics[0] = word(77))), 'bad_receipts'],
    ['alters an address', 'eth_getBlockReceipts', inLogs(([log]) => (log.address = C)), 'bad_receipts'],
    ['drops a receipt', 'eth_getBlockReceipts', (receipts) => receipts.slice(0, -1), 'bad_receipts'],
    ['has no receipts', 'eth_getBlockReceipts', () => [], 'missing_receipts'],
    [
      'alters a transaction',
      'eth_getBlockByHash',
      (block) => ({ ...block, transactions: block.transactions.toReversed() }),
      'bad_receipts',
    ],
    [
      'clears a bloom',
      'eth_getBlockByNumber',
      (block) => ({ ...block, logsBloom: `0x${'00'.repeat(256)}` }),
      'header_hash_mismatch',
    ],
  ])('a node that %s is caught, and the next sync goes on from there', async ([, method, lie, code], context) => {
    const space = testWorkspace(context);
    const isTarget = (reply) => Number(reply?.number ?? reply?.[0]?.blockNumber) === noted;
    const liar = await startFaultyProxy(node.url, { [method]: (reply) => (isTarget(reply) ? lie(reply) : reply) });
    context.onTestFinished(liar.close);
    const startBlock = noted - 2;
    await expect(syncLogs(space, { rpc: liar.url, startBlock })).rejects.toMatchObject({ code });
    const read = async () => {
      const hashes = [];
      for await (const log of readLogs(space.store, 'latest')) hashes.push(log.transactionHash);
      return hashes;
    };
    await expect(read()).rejects.toThrow(`They are for blocks ${noted + 1} to`);
    const top = await heightOf(syncLogs(space));
    expect(await read()).toEqual((await gethLogs([A, B], startBlock, top)).map((log) => log.transactionHash));
  });

  test("nothing is taken from a node's labels, and receipts come singly if they must", async (context) => {
    const space = testWorkspace(context);
    const labels = { logIndex: '0x0', transactionIndex: '0x0', transactionHash: word(1), blockNumber: '0x1' };
    const odd = await startFaultyProxy(node.url, {
      eth_getBlockReceipts: () => Promise.reject(rpcFault(-32601, 'no such method')),
      eth_getTransactionReceipt: (one) => ({ ...one, ...labels, logs: one.logs.map((log) => ({ ...log, ...labels })) }),
      // A type that is not known here is asked for as bytes.
      eth_getBlockByHash: (block, [, isFull]) =>
        isFull ? { ...block, transactions: block.transactions.with(0, { type: '0x6a' }) } : block,
    });
    context.onTestFinished(odd.close);
    const top = await heightOf(syncLogs(space, { rpc: odd.url, startBlock: busy - 6 }));
    expect((await space.ok('logs', 'latest')).logs).toEqual((await gethLogs([A, B], busy - 6, top)).map(listed));
  });

  test('receipts are asked for only where the bloom may match, and only once', async (context) => {
    const space = testWorkspace(context);
    const counting = await startFaultyProxy(node.url, {});
    context.onTestFinished(counting.close);
    const options = { rpc: counting.url, accounts: [A], startBlock: 0 };
    const top = await heightOf(syncLogs(space, options));
    await syncLogs(space, options);
    const asked = counting.calls
      .filter(({ method }) => method === 'eth_getBlockReceipts')
      .map(({ params }) => params[0]);
    const needed = new Set((await gethLogs(A, 0, top)).map((log) => log.blockHash));
    for (let number = 0; number <= top; number++) {
      const { hash, logsBloom, transactions } = await geth.call('eth_getBlockByNumber', quantity(number), false);
      if (transactions.length > 0 && BigInt(logsBloom) === 0n) needed.add(hash);
    }
    expect(asked.sort()).toEqual([...needed].sort());
  });

  test('a prune leaves the newest logs, and a reader that it overtakes is told', async (context) => {
    const space = testWorkspace(context);
    const top = await heightOf(syncLogs(space, { startBlock: 0, keepLogs: 30 }));
    expect((await space.ok('logs', 'latest')).logs).toEqual((await gethLogs([A, B], top - 29, top)).map(listed));
    const reading = readLogs(space.store, 'latest');
    await reading.next();
    const { logs } = await space.ok('prune-logs', '--keep-blocks=10');
    expect(logs).toEqual([{ from_block: top - 9, to_block: top, accounts: [A, B] }]);
    const drain = async () => {
      while (!(await reading.next()).done);
    };
    await expect(drain()).rejects.toMatchObject({ code: 'pruned' });
    const kept = await gethLogs([A, B], top - 9, top);
    const rows = () => space.store.rows('SELECT count() AS count FROM logs');
    expect(await rows()).toEqual([{ count: kept.length }]);
    await syncLogs(space);
    await refusal(space, `--from-block=${top - 10}`);
    expect([await pruneLogs(space.store, 0), await rows()]).toEqual([{ logs: [] }, [{ count: 0 }]]);
  });
});
