import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Batcher } from '../../src/state/batcher.js';

const turn = () => new Promise(setImmediate);

/** Doubles numbers. Each load stays in `loads` until the test ends it. */
function doubling() {
  const loads = [];
  const load = (items) =>
    new Promise((resolve, reject) => loads.push({ items, reject, end: () => resolve(items.map((item) => 2 * item)) }));
  const batcher = new Batcher({ load, atOnce: 1, size: 3, isGeneral: (error) => error === 'outage' });
  return { loads, run: (...items) => Promise.allSettled(items.map((item) => batcher.run(item))) };
}

test('a lone item is loaded in its own turn, and those that come meanwhile share the next load', async () => {
  const { loads, run } = doubling();
  const results = [run(1)];
  await turn();
  for (const item of [2, 3]) {
    results.push(run(item));
    await turn();
  }
  expect(loads.map(({ items }) => items)).toEqual([[1]]);
  loads[0].end();
  await results[0];
  loads[1].end();
  expect((await Promise.all(results)).flat().map(({ value }) => value)).toEqual([2, 4, 6]);
  expect(loads.map(({ items }) => items)).toEqual([[1], [2, 3]]);
});

test('the next load is sent before the callers work on their results, even if it sends from a timer', async () => {
  const events = [];
  const batcher = new Batcher({
    async load(items) {
      await sleep(0);
      events.push(`sent ${items}`);
      return items;
    },
    atOnce: 1,
    size: 3,
    isGeneral: () => true,
  });
  const run = (item) => batcher.run(item).then(() => events.push(`got ${item}`));
  const first = run(1);
  await turn();
  await Promise.all([first, run(2)]);
  expect(events.slice(0, 2)).toEqual(['sent 1', 'sent 2']);
});

test('a full batch does not wait for a running load', async () => {
  const { loads, run } = doubling();
  run(1);
  await turn();
  run(2, 3, 4, 5);
  await turn();
  expect(loads.map(({ items }) => items)).toEqual([[1], [2, 3, 4]]);
});

test("an outage fails a batch, and one item's fault only that item", async () => {
  const { loads, run } = doubling();
  const down = run(1, 2);
  await turn();
  loads.pop().reject('outage');
  expect(await down).toMatchObject([{ reason: 'outage' }, { reason: 'outage' }]);
  expect(loads).toEqual([]);

  const mixed = run(1, 2);
  await turn();
  loads.pop().reject('damaged');
  await turn();
  loads[0].reject('damaged');
  loads[1].end();
  expect(await mixed).toMatchObject([{ reason: 'damaged' }, { value: 4 }]);
});
