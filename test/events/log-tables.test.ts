// The coverage against a model, and the tables at sizes and in orders that a devnet does not reach.

import { once } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as covering from '../../src/events/stored/coverage.js';
import { anyStoredLogs, readCoverage } from '../../src/events/stored/log-tables.js';
import { LogWriter } from '../../src/events/stored/log-writer.js';
import { storedLogs } from '../../src/events/stored/stored-logs.js';
import { checkedAccess } from '../../src/serve/access.js';
import { listen } from '../../src/serve/server.js';
import { singleState } from '../../src/state/provider.js';
import { ensureSchema } from '../../src/store/schema.js';
import { connect, PATIENT } from '../head/support.js';
import { clientOf, envelope } from '../serve/client.js';
import { EMITTERS } from '../support/emitter.mjs';
import { word } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

const [A, B] = EMITTERS;
const numbers = ({ from, to }) => Array.from({ length: to - from + 1 }, (_, at) => from + at);

test('the coverage names exactly the blocks that were stored, and its gaps lead to all that is wanted', () => {
  const block = fc.integer({ min: 0, max: 24 });
  const step = fc.record({
    accounts: fc.subarray(EMITTERS, { minLength: 1 }),
    top: block,
    start: fc.option(block),
    batches: fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 4 }),
    cut: fc.option(fc.tuple(fc.constantFrom('cutAbove', 'cutBelow'), block)),
  });
  const check = (steps) => {
    let coverage = covering.noCoverage(1);
    const model = new Set<string>();
    const fill = (gap) => {
      for (const key of gap.accounts.flatMap((account) => numbers(gap).map((number) => `${account} ${number}`))) {
        expect(model).not.toContain(key);
        model.add(key);
      }
      coverage = covering.filled(coverage, gap);
    };
    for (const [at, { accounts, top, start, batches, cut }] of steps.entries()) {
      coverage = covering.tracking(coverage, accounts, top);
      if (start !== null) coverage = covering.startingAt(coverage, accounts, start);
      const next = () => covering.nextGap(coverage, accounts, top);
      for (const size of batches) {
        const gap = next();
        if (gap) fill({ ...gap, from: Math.max(gap.from, gap.to + 1 - size) });
      }
      if (at === steps.length - 1) {
        for (let gap = next(); gap; gap = next()) fill(gap);
        for (const group of covering.groupsOf(coverage, accounts).filter((one) => one.start <= top))
          expect(covering.spanAt(group, top).from).toBeLessThanOrEqual(group.start);
      } else if (cut) {
        const [name, edge] = cut;
        coverage = (name === 'cutAbove' ? covering.cutAbove : covering.cutBelow)(coverage, edge);
        const isCut = (number) => (name === 'cutAbove' ? number > edge : number < edge);
        for (const key of model) if (isCut(Number(key.split(' ')[1]))) model.delete(key);
      }
      const named = coverage.groups.flatMap(({ accounts, spans }) =>
        accounts.flatMap((account) => spans.flatMap(numbers).map((number) => `${account} ${number}`)),
      );
      expect(named.sort()).toEqual([...model].sort());
    }
  };
  fc.assert(fc.property(fc.array(step, { minLength: 1, maxLength: 8 }), check), { seed: 1, numRuns: 200 });
});

async function testWriter(context) {
  const { store } = testWorkspace(context);
  await ensureSchema(store);
  const writer = await LogWriter.open(store, 1);
  await writer.update((coverage) => covering.tracking(coverage, [A], 0));
  const read = async () => {
    const logs = [];
    for await (const log of anyStoredLogs(store, [A], 1e9)) logs.push(log);
    return logs;
  };
  return { store, writer, read };
}

const logsOf = (number, count, data) =>
  Array.from({ length: count }, (_, logIndex) => ({
    ...{ blockNumber: number, blockHash: word(number), blockTimestamp: 2 ** 40, transactionIndex: 1 },
    ...{ transactionHash: word(0), logIndex, address: A, topics: [word(0), word(2n ** 255n)], data },
  }));

async function addBlock(writer, number, count = 1, data = '0x0a0900') {
  const logs = logsOf(number, count, data);
  await writer.add({ accounts: [A], from: number, to: number }, [{ header: { number, hash: word(number) }, logs }]);
  return logs;
}

test('a log that was written twice is read once, also across pages', async (context) => {
  const { store, writer, read } = await testWriter(context);
  await store.run('SYSTEM STOP MERGES logs');
  const logs = [...(await addBlock(writer, 1)), ...(await addBlock(writer, 2, 10_500)), ...(await addBlock(writer, 3))];
  await addBlock(writer, 2, 10_500);
  expect(JSON.stringify(await read())).toBe(JSON.stringify(logs));
});

test.for([
  ['a log', 'logs', 'block_number = 2 AND log_index = 1'],
  ["a block's row", 'log_blocks', 'block_number = 1'],
])(
  'a list that has lost %s is an error, and a row that was written twice hides nothing',
  async ([, table, where], context) => {
    const { store, writer } = await testWriter(context);
    await store.run('SYSTEM STOP MERGES logs');
    for (const [number, count] of [
      [1, 0],
      [2, 3],
      [3, 1],
      [3, 1],
    ])
      await addBlock(writer, number, count);
    await writer.update((coverage) => covering.tracking(coverage, [A, B], 0));
    const other = logsOf(2, 1, '0x').map((log) => ({ ...log, address: B, logIndex: 3 }));
    await writer.add({ accounts: [B], from: 2, to: 2 }, [{ header: { number: 2, hash: word(2) }, logs: other }]);
    await store.run('OPTIMIZE TABLE log_blocks FINAL');
    const count = async (from) => {
      const tip = { chainId: 1, header: { number: 3, hash: word(3) } };
      let logs = 0;
      for await (const batch of storedLogs(store).read(tip, { addresses: [A] }, { from, to: 3 })) logs += batch.length;
      return logs;
    };
    expect(await count(1)).toBe(4);
    await store.run('SYSTEM START MERGES logs');
    await store.run(`ALTER TABLE ${table} DELETE WHERE ${where}`);
    await expect(count(1)).rejects.toMatchObject({ code: 'damaged_logs', exitCode: 3 });
    expect(await count(3)).toBe(1);
  },
);

test('a prune drops whole partitions, and a writer that was replaced changes nothing', async (context) => {
  const { store, writer, read } = await testWriter(context);
  for (const number of [99_999, 100_000, 100_001]) await addBlock(writer, number);
  const blocks = async () => (await read()).map(({ blockNumber }) => blockNumber);
  await writer.dropBelow(100_001);
  expect(await blocks()).toEqual([100_000, 100_001]);

  const coverage = await readCoverage(store);
  await LogWriter.open(store, 1);
  await addBlock(writer, 100_002);
  await expect(writer.dropBelow(200_000)).rejects.toMatchObject({ code: 'lock_lost' });
  await expect(writer.dropAbove(5)).rejects.toMatchObject({ code: 'lock_lost' });
  expect([await blocks(), await readCoverage(store)]).toEqual([[100_000, 100_001], coverage]);
  await expect(LogWriter.open(store, 2)).rejects.toMatchObject({ code: 'other_chain' });
});

async function serverOf({ onTestFinished }, logs) {
  const provider = singleState(
    { view: { chainId: 1, header: { number: 2, hash: word(2) } }, finality: 'finalized' },
    logs,
  );
  const { url, stop } = await listen(provider, 0, checkedAccess({ token: '' }), {}, {});
  onTestFinished(stop);
  return url;
}

test('a reply that would be too large is refused, with a range that fits', async (context) => {
  const { store, writer } = await testWriter(context);
  for (const number of [1, 2]) await addBlock(writer, number, 1, `0x${'ab'.repeat(9 << 20)}`);
  const client = clientOf(await serverOf(context, storedLogs(store)));
  const { message, data } = await client.refusal('eth_getLogs', { address: A, fromBlock: '0x1' });
  expect([data.reason, message]).toEqual(['too_many_logs', expect.stringContaining('[0x1, 0x1]')]);
  expect(await client.call('eth_getLogs', { address: A, fromBlock: '0x1', toBlock: '0x1' })).toHaveLength(1);
});

test('a scan ends when its client has gone', async (context) => {
  const { store, writer } = await testWriter(context);
  for (const number of [1, 2]) await addBlock(writer, number);
  const left = new AbortController();
  let outcome;
  async function* read(tip, filter, range, signal) {
    left.abort();
    await once(signal, 'abort');
    try {
      yield* storedLogs(store).read(tip, filter, range, signal);
    } catch (error) {
      outcome = error === signal.reason ? 'ended' : error;
    }
  }
  const body = JSON.stringify(envelope(['eth_getLogs', { address: A }], 1));
  const headers = { 'content-type': 'application/json' };
  fetch(await serverOf(context, { read }), { method: 'POST', headers, body, signal: left.signal }).catch(() => {});
  await expect.poll(() => outcome, PATIENT).toBe('ended');
});

test('a subscriber that does not read is closed, and no longer told', async (context) => {
  const listeners = new Set();
  const listen = (listener) => listeners.add(listener) && (() => listeners.delete(listener));
  const { socket, reply } = await connect(await serverOf(context, { listen }));
  context.onTestFinished(() => socket.terminate());
  await reply('eth_subscribe', 'logs', { address: A });
  socket.pause();
  const [listener] = listeners;
  for (let number = 0; number < 40; number++) listener.tell(logsOf(number, 1, `0x${'ab'.repeat(1 << 20)}`), false);
  await expect.poll(() => listeners.size, PATIENT).toBe(0);
});
