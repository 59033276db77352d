import { existsSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { bootstrapReplay, compactBootstrap } from '../../src/checkpoint/build/bootstrap.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { importExport } from '../../src/export/import-export.js';
import { verifyExport } from '../../src/export/verify-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { encodeBundle } from '../../src/proofs/bundle.js';
import { withLock } from '../../src/store/lock.js';
import { copyAsFormat1 } from './format-1.js';
import { address, CHAIN, ModelChain, slots } from './model-chain.js';
import { startPortal } from './portal-server.js';

export const ACCOUNTS = [address(0xa1), address(0xb2)];
export const chain = new ModelChain();
const RUN = { chain: CHAIN, accounts: ACCOUNTS, startBlock: 1, partitionBlocks: 4 };
let portal;
export const portalUrl = () => portal.url;

/** Mines 13 blocks and serves them. Block 9 is large enough to force a merge, and block 12 changes nothing. */
export async function openChain() {
  const [large, small] = ACCOUNTS;
  await chain.mine();
  for (let n = 1; n < 12; n++) {
    const storage = { 1: slots(300), 9: slots(1200, 1000) }[n] ?? [...slots(1, n, () => 0), ...slots(2, 400 + n)];
    await chain.mine({ address: large, storage }, { address: small, storage: slots(2, n, () => n) });
  }
  await chain.mine();
  portal = await startPortal({
    head: () => chain.head,
    block(number) {
      const { header, lists } = chain.blocks[number];
      const { hash, parentHash, stateRoot, timestamp } = header;
      const stateDiffs = lists.storage.map(({ address, slot, value }) => {
        const change = BigInt(value) === 0n ? { kind: '-' } : { kind: '*', next: value };
        return { transactionIndex: 0, address, key: slot, ...change };
      });
      return { header: { number, hash, parentHash, stateRoot, timestamp }, stateDiffs };
    },
  });
  return portal.close;
}

export const ingestTo = (store, last, options = {}) =>
  chain.ingest(store, ACCOUNTS, { ...RUN, stopBlock: last + 1, ...options });
export const prove = async (store, number, options = {}) =>
  createCheckpoint(store, { bundle: await chain.bundle(ACCOUNTS, number), ...options });

async function publishAt(store, numbers, last = numbers.at(-1)) {
  await ingestTo(store, last);
  for (const [at, number] of numbers.entries()) await prove(store, number, { base: at > 0 ? 'latest' : undefined });
}

const runFlags = (last) => [
  ...['--accounts', ACCOUNTS.join(), '--start-block', 1, '--stop-block', last + 1, '--partition-blocks', 4],
  ...['--source', 'portal', '--endpoint', portal.url, '--chain', CHAIN.id, '--cancun-time', 0],
];

function checkpoint(earlier, block) {
  const base = earlier.length > 0 ? 'latest' : undefined;
  return {
    block,
    async prepare({ store, path }) {
      await publishAt(store, earlier, block);
      writeFileSync(path('proofs.json'), JSON.stringify(encodeBundle(await chain.bundle(ACCOUNTS, block))));
      return ['checkpoint', '--proofs', 'proofs.json', ...(base ? ['--base', base] : [])];
    },
    repeat: ({ store }) => prove(store, block, { base }),
    async overtake({ store }) {
      await prove(store, block, { base, full: true });
      await pruneCheckpoints(store, 1);
    },
  };
}

/**
 * `prepare` sets a database up and returns the victim's arguments. `repeat` is the same command as a library call.
 * `overtake` is what a successor does while the victim is frozen, by default `repeat`.
 * `block` can be proven afterwards; `unproven` says that the command itself leaves no checkpoint there.
 */
export const SCENARIOS = {
  ingest: {
    block: 8,
    unproven: true,
    prepare: async () => ['ingest', ...runFlags(8)],
    repeat: ({ store }) => ingestTo(store, 8),
  },
  'first checkpoint': checkpoint([], 3),
  continuation: checkpoint([2], 3),
  'merging continuation': checkpoint([7], 10),
  'empty continuation': checkpoint([11], 12),
  export: {
    block: 3,
    async prepare({ store }) {
      await publishAt(store, [3]);
      return ['export', 'latest', '--output', 'export'];
    },
    async repeat({ store, path }) {
      if (!existsSync(path('export'))) await writeExport(store, 'latest', path('export'));
      return verifyExport(path('export'));
    },
  },
  import: {
    block: 3,
    async prepare({ store, path }) {
      await publishAt(store, [3]);
      await writeExport(store, 'latest', path('export'));
      return ['import-export', 'export'];
    },
    repeat: ({ store, path }) => importExport(store, path('export')),
    overtake: ({ store }) => pruneCheckpoints(store, 1),
  },
  compaction: {
    block: 11,
    unproven: true,
    async prepare({ store }) {
      await ingestTo(store, 3);
      await compactBootstrap(store);
      await ingestTo(store, 10);
      return ['compact-bootstrap'];
    },
    async repeat({ store }) {
      await compactBootstrap(store);
      await bootstrapReplay(store, { ...RUN, stopBlock: 12, source: chain.source() });
    },
  },
  'prune-checkpoints': {
    block: 10,
    async prepare({ store }) {
      await publishAt(store, [7, 10]);
      return ['prune-checkpoints', '--keep-latest', 1];
    },
    repeat: async ({ store }) => void (await pruneCheckpoints(store, 1)),
  },
  migration: {
    block: 10,
    async prepare({ store }) {
      const model = store.sibling(`${store.database}_model`);
      await publishAt(model, [2, 7, 10]);
      await copyAsFormat1(model, store);
      await model.connection.send({ query: `DROP DATABASE ${model.database}` });
      await ingestTo(store.asItIs(), 10);
      return ['status'];
    },
    async repeat({ store }) {
      expect(await listCheckpoints(store)).toHaveLength(3);
      // A kill after the last step leaves locks, which free themselves when they are next wanted.
      for (const kind of ['migration', 'sync', 'writer']) await withLock(store, kind, async () => {});
    },
  },
  'prune-source': {
    block: 10,
    async prepare({ store }) {
      await ingestTo(store, 10);
      await compactBootstrap(store, 2);
      await prove(store, 10);
      return ['prune-source', 'latest', '--keep-blocks', 1];
    },
    repeat: async ({ store }) => void (await pruneSource(store, 'latest', 1)),
  },
};
