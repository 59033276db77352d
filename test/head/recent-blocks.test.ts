import { expect, test } from 'vitest';
import { RecentBlocks } from '../../src/state/recent-blocks.js';
import { word } from '../support/model-chain.js';

test('at a full budget the longest unused final block goes first, and that of a fork last', () => {
  const MB = 1e6;
  const blocks = new RecentBlocks(3_600_000, 4.5 * MB, () => 0);
  const anchor = { bytes: 0, release() {} };
  const add = (number) => {
    const block = { anchor, bytes: MB, header: { number, hash: word(number) } };
    blocks.add(block);
    blocks.markFinal(block);
    blocks.trim();
    return [1, 2, 3, 4, 5, 6, 7].filter((one) => blocks.find(one));
  };
  [1, 2, 3, 4].forEach(add);
  blocks.keepExtras(word(1), []);
  blocks.read(2);
  expect([5, 6, 7].map(add).map(String)).toEqual(['1,2,4,5', '1,2,5,6', '1,5,6,7']);
  expect(() => blocks.assertNotEvicted(3)).toThrow(expect.objectContaining({ code: 'lease_ended' }));
});
