// `mirror`, while checkpoints come and go, and accounts with them.
import { expect } from 'vitest';
import { pruneCheckpoints } from '../../../src/checkpoint/prune/prune.js';
import { address, ModelChain, slots } from '../../support/model-chain.js';
import { publishHead } from '../../support/model-checkpoint.js';
import { startPostgres } from '../../support/postgres.mjs';

const ACCOUNTS = [0xa1, 0xa2, 0xa3].map(address);
const SLOTS = 100;

async function begin(server, space, { below, pick }) {
  const db = await server.newDatabase();
  space.variables.DATABASE_URL = db.url;
  const port = Number(new URL(db.url).port);
  const chain = new ModelChain();
  await chain.mine(...ACCOUNTS.map((address) => ({ address, nonce: 1, storage: slots(SLOTS) })));
  /** The accounts of each block's checkpoint. */
  const held = [];
  let least = -1;

  async function publish() {
    const storage = slots(10, below(SLOTS), () => below(3) && below(99));
    const number = await chain.mine({ address: pick(ACCOUNTS), balance: below(99), storage });
    held[number] = ACCOUNTS.filter((_, at) => at === 0 || below(4) > 0);
    await publishHead(space.store, chain, held[number]);
    if (below(4) > 0) return;
    // The lease of a killed mirror would lapse minutes later.
    await space.store.run('TRUNCATE TABLE pins');
    await pruneCheckpoints(space.store, 1);
  }

  /** The tables hold one whole checkpoint, and no older one than they did. */
  async function check() {
    await db.rows('BEGIN ISOLATION LEVEL REPEATABLE READ');
    const [{ exists }] = await db.rows("SELECT to_regclass('blocks') IS NOT NULL AS exists");
    const blocks = exists ? await db.rows('SELECT number::int, hash FROM blocks') : [];
    const number = blocks[0]?.number ?? -1;
    expect(number).toBeGreaterThanOrEqual(least);
    least = number;
    if (exists) {
      const { header, accounts } = await chain.bundle(held[number], number);
      expect(blocks).toEqual([{ number, hash: header.hash }]);
      expect(await db.rows('SELECT address, balance, storage_root FROM accounts ORDER BY address')).toEqual(
        accounts.map(({ address, balance, storageRoot }) => ({
          address,
          balance: `${balance}`,
          storage_root: storageRoot,
        })),
      );
      expect(await db.rows('SELECT * FROM storage ORDER BY address, hashed_slot')).toEqual(
        held[number].flatMap((address) => chain.entries(address, number).map((entry) => ({ address, ...entry }))),
      );
    }
    await db.rows('COMMIT');
  }

  const done = () => (least = chain.head);
  return {
    async next() {
      if (held.length === 0 || least === chain.head || below(8) === 0) await publish();
      return { args: ['mirror', ...(below(8) === 0 ? ['--resync'] : [])], port, done };
    },
    check,
    finish: () => space.run(['mirror']).then(done).then(check),
    close: () => db.client.end(),
  };
}

export const mirror = {
  needs: 'postgres',
  share: 0.23,
  async open(onEnd) {
    const server = await startPostgres();
    onEnd(server.close);
    const among = ['^send', '^send', '^send', '.'];
    return { begin: (space, random) => begin(server, space, random), steps: 20, length: 40, among };
  },
};
