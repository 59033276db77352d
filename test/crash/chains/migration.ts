import { expect } from 'vitest';
import { listCheckpoints } from '../../../src/catalog/catalog.js';
import { SCHEMA_VERSION } from '../../../src/store/schema.js';
import { expectRecovery } from '../../support/crash-round.js';
import { ACCOUNTS, chain, openChain, SCENARIOS } from '../../support/crash-scenarios.js';
import { pageOut } from '../../support/model-chain.js';

/** Each row, in whichever version's table it is. */
const ROWS = `SELECT
  (SELECT uniqExact(layer, address, hashed_slot, value, slot) FROM merge('^layers(_v1)?$')) AS leaves,
  (SELECT uniqExact(layer, address, bucket, record) FROM merge('^subtrees(_v1)?$')) AS records,
  (SELECT uniqExact(snapshot_id) FROM merge('^checkpoints(_v1)?$')) AS checkpoints`;

async function begin(space) {
  const args = await SCENARIOS.migration.prepare(space);
  const store = space.store.asItIs();
  const rows = await store.rows(ROWS);
  return {
    next: () => ({ args }),
    async check() {
      expect(await store.rows(ROWS)).toEqual(rows);
      return (await store.readRecord('schema_version')) === SCHEMA_VERSION;
    },
    async finish() {
      for (const checkpoint of await listCheckpoints(space.store)) {
        for (const account of ACCOUNTS)
          expect(await pageOut(store, checkpoint, account)).toEqual(chain.entries(account, checkpoint.header.number));
      }
      await expectRecovery(space, SCENARIOS.migration);
    },
  };
}

export const migration = {
  share: 0.15,
  async open(onEnd) {
    onEnd(await openChain());
    return { begin, steps: 24, length: 40 };
  },
};
