import { expect, test } from 'vitest';
import { buildOf, layerName } from '../../src/checkpoint/layers/layer.js';

test.for(['0123456789abcdef0123456789abcdef', '1'.repeat(32)])("a layer's name gives its build, id %s", (id) => {
  const build = { snapshot_id: id, number: 120 };
  expect([layerName(build, 0), `${id}-120-0`].map(buildOf)).toEqual([build, build]);
  expect(layerName({ snapshot_id: 'f'.repeat(32), number: 99 }, 0) < layerName(build, 0)).toBe(true);
});
