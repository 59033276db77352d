import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { dropLayers, storedLayers } from '../../src/checkpoint/layers/layer.js';
import { rewind } from '../../src/runner/rewind.js';
import { measureCapacity } from '../../src/store/capacity.js';
import { inSpace, openSite, round } from '../support/crash-round.js';
import { ingestTo, openChain, prove } from '../support/crash-scenarios.js';

const site = openSite({ embedded: true, small: true });
beforeAll(openChain);
afterAll(site.close);

/** Leaves so many bytes of the site's disk free, until the function that it returns is called. */
function crowd({ path }, free) {
  const { bavail, bsize } = statfsSync(site.root);
  writeFileSync(path('ballast'), Buffer.alloc(bavail * bsize - free));
  return () => rmSync(path('ballast'));
}

describe.skipIf(!site.mounted)('a deletion without room does not wait for it', () => {
  test('in a build that filled the disk after its layers', async () => {
    const plan = { fault: 'fill', among: 'INSERT INTO subtrees', step: 1, when: 'before' };
    expect(await round(site, 'first checkpoint', plan)).toMatch(/\(6\)$/);
  });

  test('beside a large part that it would leave as it is, for which the budget keeps room', () =>
    inSpace(site, async (space) => {
      const { store } = space;
      await ingestTo(store, 3);
      await prove(store, 3);
      const small = await storedLayers(store);
      await store.run(`INSERT INTO layers (layer, hashed_slot, own)
        SELECT 'large', randomFixedString(32), 'large' FROM numbers(500000)`);
      expect((await measureCapacity(store)).merge_headroom_bytes).toBeGreaterThan(16e6);

      const makeRoom = crowd(space, 8e6);
      await expect(dropLayers(store, small)).rejects.toMatchObject({
        code: 'disk_full',
        message: expect.stringMatching(/needs 1\d.* MB to delete from layers/),
      });
      makeRoom();
      await dropLayers(store, small);
      expect(await storedLayers(store)).toEqual(['large']);
    }));

  test('in a rewind, which leaves nothing to be deleted later', () =>
    inSpace(site, async (space) => {
      const { store } = space;
      await ingestTo(store, 3);
      // For a few seconds this leaves a replaced part that seems to promise room, but shares its files with the new one.
      await store.run(`CREATE TABLE linked ENGINE = MergeTree ORDER BY () SETTINGS old_parts_lifetime = 2
        AS SELECT randomFixedString(32) AS word FROM numbers(100000)`);
      await store.run("ALTER TABLE linked DELETE WHERE word = ''");
      const makeRoom = crowd(space, 100e3);
      await expect(rewind(store, 2)).rejects.toMatchObject({ code: 'disk_full' });
      const deletions = 'SELECT table FROM system.mutations WHERE database = currentDatabase()';
      expect(await store.rows(deletions)).toEqual([{ table: 'linked' }]);
      makeRoom();
      expect(await rewind(store, 2)).toMatchObject({ last_block: 2 });
    }));
});
