import { expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { unpin } from '../../src/catalog/pin.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { MAX_LAYERS } from '../../src/checkpoint/layers/merge-plan.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { pinCheckpoint } from '../../src/checkpoint/read/hold.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { importExport } from '../../src/export/import-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { copyAsFormat1 } from '../support/format-1.js';
import { address, ModelChain, pageOut, slots } from '../support/model-chain.js';
import { seeded } from '../support/seeded.mjs';
import { testWorkspace } from '../support/workspace.js';

const ACCOUNTS = [1, 2, 3, 4].map(address);
/** Subtree depths 2, 1, 0 and 1. */
const SIZES = [4200, 400, 6, 300];
const SEEDS = process.env.SEEDS?.split(',').map(Number) ?? [2];
const STEPS = process.env.SEEDS ? 36 : 24;

test.for(SEEDS)(
  'seed %i: every kept checkpoint stays equal to a plain map, through a migration',
  async (seed, context) => {
    const { path, database, ...space } = testWorkspace(context);
    let { store } = space;
    const { below, pick } = seeded(seed);
    const chain = new ModelChain();
    await chain.mine(...ACCOUNTS.map((account, at) => ({ address: account, storage: slots(SIZES[at]), nonce: 1 })));
    const cohorts = [{ database, accounts: ACCOUNTS.slice(0, 2) }];
    const pins = [];
    const tracked = () => cohorts.flatMap((cohort) => cohort.accounts);

    const clearUnder = (account, prefix, spared) => {
      const doomed = chain.entries(account).filter((entry) => entry.hashed_slot.startsWith(prefix));
      return { storage: doomed.slice(spared).map(({ slot }) => [slot, 0]) };
    };
    const hexPrefix = (digits) =>
      `0x${below(16 ** digits)
        .toString(16)
        .padStart(digits, '0')}`;
    const writes = () => ({
      storage: Array.from({ length: 1 + below(12) }, () => [below(4500), below(3) * below(2 ** 30)]),
    });
    const CHANGES = [
      writes,
      writes,
      () => ({ ...writes(), balance: below(100), nonce: 1 + below(9), code: hexPrefix(2) }),
      (account) => clearUnder(account, hexPrefix(1), below(2)),
      (account) => clearUnder(account, hexPrefix(2), below(2)),
      (account) =>
        account === ACCOUNTS[0]
          ? writes()
          : { deleted: true, ...pick([{}, writes(), { storage: slots(280, below(99)) }]) },
    ];

    const publish = async (options) => {
      for (const cohort of cohorts) {
        await chain.ingest(store.sibling(cohort.database), cohort.accounts, {
          checkpointDatabase: store.database,
          startBlock: cohort.startBlock ?? 0,
          partitionBlocks: 4,
        });
      }
      await createCheckpoint(store, {
        bundle: await chain.bundle(tracked()),
        sources: cohorts.map(({ database, accounts }) => ({ database, accounts })),
        ...options,
      });
    };
    const proceed = async () => {
      const changed = ACCOUNTS.filter((account) => account === ACCOUNTS[0] || below(2));
      for (let blocks = 1 + below(2); blocks > 0; blocks--)
        await chain.mine(...changed.map((account) => ({ address: account, ...pick(CHANGES)(account) })));
      await publish({ base: 'latest', full: below(25) === 0 });
    };
    const ACTIONS = {
      async onboard() {
        const next = ACCOUNTS[tracked().length];
        if (next) cohorts.push({ database: `${database}_${cohorts.length}`, accounts: [next] });
        await (below(2) ? proceed() : publish({ base: 'latest' }));
      },
      async restore(step) {
        await writeExport(store, pick(await listCheckpoints(store)).snapshot_id, path(`export ${step}`));
        await importExport(store, path(`export ${step}`));
        // A restored checkpoint may lack accounts whose history is gone, so the next base must again have them all.
        const complete = (await listCheckpoints(store)).find(({ accounts }) => accounts.length === tracked().length);
        await publish({ base: complete.snapshot_id });
      },
      async pin() {
        if (pins.length > 1) await unpin(store, pins.shift().pin_id);
        pins.push(await pinCheckpoint(store, pick(await listCheckpoints(store)).snapshot_id));
      },
      async prune() {
        await pruneCheckpoints(store, below(3));
        const needed = (await listCheckpoints(store)).flatMap((checkpoint) => Object.keys(checkpoint.layer_rows));
        expect(new Set(await storedLayers(store))).toEqual(new Set(needed));
        await pruneSource(store.sibling(pick(cohorts).database), 'latest', below(3));
      },
    };

    /** Goes on in a database of version 1 with the same checkpoints, which its first read migrates. */
    async function migrate() {
      const before = (await listCheckpoints(store)).map(({ snapshot_id }) => snapshot_id);
      const old = store.sibling(`${database}_old`);
      await copyAsFormat1(store, old);
      store = old;
      expect((await listCheckpoints(store)).map(({ snapshot_id }) => snapshot_id)).toEqual(before);
      for (const [at, pin] of pins.entries()) pins[at] = await pinCheckpoint(store, pin.snapshot_id);
      for (const cohort of cohorts)
        Object.assign(cohort, { database: `${cohort.database}_new`, startBlock: chain.head + 1 });
      await proceed();
    }

    await publish({});
    for (let step = 0; step < STEPS; step++) {
      if (step === STEPS / 2) await migrate();
      await (below(2) ? proceed() : pick([...Object.values(ACTIONS), ACTIONS.prune])(step));
      const kept = await listCheckpoints(store);
      expect(kept.map(({ snapshot_id }) => snapshot_id)).toEqual(
        expect.arrayContaining(pins.map((pin) => pin.snapshot_id)),
      );
      for (const checkpoint of kept) {
        const { accounts } = await chain.bundle(
          checkpoint.accounts.map((account) => account.address),
          checkpoint.header.number,
        );
        await Promise.all(
          checkpoint.accounts.map(async (account, at) => {
            const expected = chain.entries(account.address, checkpoint.header.number);
            const paged = await pageOut(store, checkpoint, account.address, 2500);
            expect(JSON.stringify(paged) === JSON.stringify(expected), `${account.address} after step ${step}`).toBe(
              true,
            );
            expect(account).toMatchObject({ storage_root: accounts[at].storageRoot, slot_count: expected.length });
            expect(account.layers.length).toBeLessThanOrEqual(MAX_LAYERS);
          }),
        );
      }
    }
    for (const { snapshot_id } of await listCheckpoints(store)) await verifyCheckpoint(store, snapshot_id);
  },
);
