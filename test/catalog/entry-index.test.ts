import { expect, test } from 'vitest';
import { listEntries } from '../../src/catalog/entries.js';
import { EntryIndex, readIndex } from '../../src/catalog/entry-index.js';
import { dropCheckpointRows } from '../../src/catalog/removal.js';
import { randomId } from '../../src/chain/hex.js';
import { ensureSchema } from '../../src/store/schema.js';
import { testWorkspace } from '../support/workspace.js';

test('an index is extended by checkpoints at its top, and read again after any other change', async (context) => {
  const { store } = testWorkspace(context);
  await ensureSchema(store);
  const ids = [];
  const add = (number) =>
    store.run(
      "INSERT INTO checkpoints (snapshot_id, chain_id, number, hash, sequence) VALUES ({id:String}, 1, {number:UInt64}, '0x', {sequence:UInt64})",
      { number, sequence: ids.push(randomId()), id: ids.at(-1) },
    );
  await add(5);
  let index = await readIndex(store, new EntryIndex());
  for (const [change, isExtended] of [
    [() => add(6), true],
    [() => Promise.all([add(6), add(7)]), true],
    [() => add(4), false],
    [() => store.run('INSERT INTO orphans SELECT {id:String}', { id: ids[0] }), false],
    [() => add(8), true],
    [() => Promise.all([add(3), dropCheckpointRows(store, [ids[1]])]), false],
  ]) {
    await change();
    const [known, listed] = [index, await listEntries(store)];
    index = await readIndex(store, known);
    expect({ all: index.all, isExtended: index === known }).toEqual({ all: listed, isExtended });
    expect(index.ofBlock(6, true, listed[0])).toEqual(listed.filter(({ number }) => number === 6));
  }
});
