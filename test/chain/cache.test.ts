import { expect, onTestFinished, test, vi } from 'vitest';
import { CACHE_BUDGET_BYTES, Cache, cachedBytes } from '../../src/chain/cache.js';

const MIB = 2 ** 20;

/** A cache that has been given so many entries, each of which counts as one MiB. */
function filled(count: number, mostMib?: number): Cache<string> {
  const cache = new Cache<string>(() => MIB, mostMib);
  onTestFinished(() => cache.clear());
  for (let at = 0; at < count; at++) cache.set(`key ${at}`, 'value');
  return cache;
}

test('all caches together stay within 384 MiB, and a large one does not push a small one out', () => {
  const [small, first, second] = [filled(10), filled(300), filled(300)];
  expect(CACHE_BUDGET_BYTES).toBe(384 * MIB);
  expect(cachedBytes()).toBeLessThanOrEqual(CACHE_BUDGET_BYTES);
  expect(cachedBytes()).toBeGreaterThan(CACHE_BUDGET_BYTES - MIB);
  expect(small.size).toBe(10);
  expect(Math.abs(first.size - second.size)).toBeLessThanOrEqual(1);
});

test('the entry that goes to make room in another cache is the least recently read', () => {
  const first = filled(250);
  first.get('key 0');
  filled(250);
  expect([first.has('key 0'), first.has('key 1'), first.has('key 249')]).toEqual([true, false, true]);
});

test('a cache keeps to its own bound while the budget has room', () => {
  expect([...filled(5, 2).keys()]).toEqual(['key 4', 'key 3']);
});

test('idle entries go once another comes, and not before', async () => {
  const cache = new Cache<string>(() => 1, 1, 50);
  onTestFinished(() => cache.clear());
  cache.set('idle', 'value');
  await vi.waitUntil(() => cache.getRemainingTTL('idle') < 0);
  expect(cache.get('idle')).toBe('value');
  cache.set('new', 'value');
  expect([cache.size, cache.get('idle'), cache.get('new')]).toEqual([1, undefined, 'value']);
});
