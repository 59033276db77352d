import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Batcher } from '../../src/state/batcher.js';

const turn = () => new Promise(setImmediate);

/** Doubles numbers. Each load stays in `loads` until the test ends it. */
function doubling(options = {}) {
  const loads = [];
  const load = (items) =>
    new Promise((resolve, reject) => loads.push({ items, reject, end: () => resolve(items.map((item) => 2 * item)) }));
  const batcher = new Batcher({
    load,
    atOnce: 1,
    least: 1,
    size: 3,
    isGeneral: (error) => error === 'outage',
    ...options,
  });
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

test('a burst is spread evenly over the places, unless it is small, and no part waits for another', async () => {
  const { loads, run } = doubling({ atOnce: 2, least: 3, size: 9 });
  const small = run(1, 2, 3);
  await turn();
  expect(loads.map(({ items }) => items)).toEqual([[1, 2, 3]]);
  loads.pop().end();
  await small;

  let isAnswered = false;
  void run(1, 2, 3, 4, 5, 6, 7, 8).then(() => (isAnswered = true));
  await turn();
  expect(loads.map(({ items }) => items.join(''))).toEqual(['1234', '5678']);
  for (const { end } of loads) end();
  await turn();
  expect(isAnswered).toBe(true);
});

test("busy callers form two groups, and one's next load is sent before the other gets its results", async () => {
  const events = [];
  const batcher = new Batcher({
    async load(items) {
      await sleep(0);
      events.push(`sent ${items.length}`);
      return items;
    },
    atOnce: 2,
    least: 1,
    size: 64,
    isGeneral: () => true,
  });
  async function caller(delay) {
    for (let turns = 0; turns < delay; turns++) await turn();
    for (let item = 0; item < 20; item++) {
      expect(await batcher.run(item)).toBe(item);
      if (events.at(-1) !== 'got') events.push('got');
    }
  }
  await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map(caller));
  expect(events.join()).toContain('sent 4,got,'.repeat(20));
});

test('a group that does not come back gives up its place', async () => {
  const { loads, run } = doubling();
  const results = [run(1)];
  await turn();
  results.push(run(2));
  loads[0].end();
  await results[0];
  results.push(run(3));
  loads[1].end();
  await expect.poll(() => loads[2]?.items).toEqual([3]);
  loads[2].end();
  expect((await Promise.all(results)).flat().map(({ value }) => value)).toEqual([2, 4, 6]);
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
