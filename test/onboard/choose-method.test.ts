import { expect, test } from 'vitest';
import { chooseMethod } from '../../src/onboard/choose-method.js';
import { address } from '../support/model-chain.js';

const RANGES = {
  none: { available: false, reason: 'no such method' },
  hashed: { available: true, hasKeys: false },
  keyed: { available: true, hasKeys: true },
};
const choose = (slots, range, wanted = {}, failed = {}, snap = undefined) =>
  chooseMethod(
    {
      address: address(1),
      isEmpty: slots === 0,
      estimate: async () => ({ slots, hashes: 5 * slots ** 2 }),
      range: async () => RANGES[range],
      snap,
      failed,
    },
    wanted,
  );

test.for([
  [0, 'keyed', { requireSlots: true }, {}, 'proofs'],
  [100, 'keyed', {}, {}, 'proofs'],
  [2000, 'hashed', {}, {}, 'range'],
  [2000, 'none', {}, {}, 'proofs'],
  [1e6, 'none', {}, {}, 'replay'],
  [1e6, 'keyed', {}, { range: 'too slow' }, 'replay'],
  [100, 'keyed', {}, { proofs: 'no progress' }, 'range'],
  [100, 'keyed', { requireSlots: true }, {}, 'range'],
  [100, 'hashed', { requireSlots: true }, {}, 'proofs'],
  [100, 'hashed', { requireSlots: true }, { proofs: 'unknown slots' }, 'replay'],
  [2000, 'none', { requireSlots: true }, {}, 'replay'],
  [2000, 'none', { requireSlots: true }, { replay: 'no traces' }, 'proofs'],
  [1e6, 'keyed', { bootstrap: 'proofs' }, {}, 'proofs'],
])('%i slots, range %s, %j, failed %j: %s', async ([slots, range, wanted, failed, method]) => {
  expect((await choose(slots, range, wanted, failed)).method).toBe(method);
});

test.for([
  [100, {}, {}, undefined, 'proofs'],
  [2000, {}, {}, undefined, 'snap'],
  [1e6, { requireSlots: true }, {}, undefined, 'range'],
  [1e6, {}, { snap: 'lied' }, undefined, 'range'],
  [1e6, {}, {}, 'is full', 'range'],
])('with a peer, %i slots, %j, failed %j, obstacle %s: %s', async ([slots, wanted, failed, obstacle, method]) => {
  const choice = await choose(slots, 'keyed', wanted, failed, async () => obstacle);
  expect(choice).toMatchObject({ method, reason: expect.stringContaining(obstacle ?? failed.snap ?? '') });
});

test('when nothing works, the error gives the reason for each method', async () => {
  await expect(choose(1e6, 'none', {}, { replay: 'no traces' })).rejects.toThrow(
    /too many for a crawl.*--peer.*no such method.*no traces/,
  );
  await expect(choose(5, 'none', { bootstrap: 'range' })).rejects.toThrow('drop --bootstrap');
  await expect(choose(5, 'keyed', { bootstrap: 'proofs' }, { proofs: 'unknown slots' })).rejects.toThrow(
    'unknown slots',
  );
});
