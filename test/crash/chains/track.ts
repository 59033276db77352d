// `track`, `untrack` and `sync` on geth: alone, and as a follower that takes requests.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { findAccount } from '../../../src/chain/accounts.js';
import * as evm from '../../../src/index.js';
import { isLocked } from '../../../src/store/lock.js';
import { SyncMemory } from '../../../src/sync/sync-record.js';
import { mappingSlot, startBusyChain } from '../../support/busy-chain.mjs';
import { ageUnsignedLocks, expectNoRemains } from '../../support/crash-round.js';
import { POINTER_CODE, read, STORE_CODE } from '../../support/geth-contracts.mjs';
import { address, quantity } from '../../support/hex.mjs';
import { publications } from '../kill-chain.js';
import { expectStorageOf, isBlockOf } from './oracle.js';

const [LARGE, POINTER, ...SMALL] = Array.from({ length: 8 }, (_, n) => address(0xaaa001 + n));
const store = (size) => ({
  code: STORE_CODE,
  storage: Array.from({ length: size }, (_, n) => [mappingSlot(n), n + 1]),
});

async function openNode(onEnd) {
  const alloc = {
    ...Object.fromEntries(SMALL.map((account) => [account, store(8)])),
    // Too large to be completed for a call.
    [LARGE]: store(30_000),
    [POINTER]: { code: POINTER_CODE, storage: [[0, LARGE]] },
  };
  const chain = await startBusyChain({ alloc });
  onEnd(chain.geth.close);
  await chain.geth.mineEmpty();
  const node = await chain.node();
  onEnd(node.close);
  return { chain, url: node.url };
}

/** What has been asked for and acknowledged must stay tracked. A request that was cut short may count or not. */
function tracking({ chain, url }, space, { below, pick }) {
  const { geth } = chain;
  const [named, dropped, calls] = [new Set(), new Set(), new Map()];
  const published = publications(space.store, isBlockOf(geth));
  const writes = () => [0, 1, 2].map(() => [below(12), below(3) && below(99)]);

  async function check() {
    const latest = await published();
    for (const account of named) expect(findAccount(latest.accounts, account)?.storage, account).toBe('complete');
    if (calls.size === 0) return latest;
    const { record } = await SyncMemory.load(space.store);
    expect(record.calls.map(({ call }) => call.data)).toEqual(expect.arrayContaining([...calls.keys()]));
    const { home, database, connection } = space.store;
    const state = await evm.openState(latest.snapshot_id, { home, database, server: connection.settings.server });
    try {
      for (const call of calls.values())
        expect((await state.call(call)).data).toBe(await geth.call('eth_call', call, quantity(latest.header.number)));
    } finally {
      await state.close();
    }
    return latest;
  }

  return {
    named,
    dropped,
    flags: [`--rpc=${url}`, '--no-extras'],
    mine: () => chain.transfer([LARGE, pick(SMALL), pick(SMALL)], writes()),
    /** A new account or call, and what to do once it has been acknowledged. */
    request() {
      const [account, call] = [pick(SMALL), { to: POINTER, data: read(mappingSlot(below(12))) }];
      return below(2)
        ? { args: [account], options: { accounts: [account] }, done: () => named.add(account) }
        : { args: [call.to, call.data], options: { calls: [call] }, done: () => calls.set(call.data, call) };
    },
    check: async () => void (await check()),
    async finish() {
      // A prune keeps the newest checkpoint of each account, so one is left only if that has them all again.
      for (const account of new Set([SMALL[0], ...dropped]))
        await space.run(['track', account, `--rpc=${url}`, '--no-extras']);
      const latest = await check();
      expect(latest.header.number).toBe(await geth.head());
      await expectStorageOf(geth, space.store, latest);
      await expectNoRemains(space);
    },
  };
}

export const track = {
  needs: 'geth',
  share: 0.15,
  async open(onEnd) {
    const node = await openNode(onEnd);
    function begin(space, random) {
      const { named, dropped, flags, mine, request, check, finish } = tracking(node, space, random);
      async function next() {
        await mine();
        const { args, done } = request();
        if (named.size < 2 || random.below(4) > 0) return { args: ['track', ...args, ...flags], done };
        if (random.below(2)) return { args: ['sync', ...flags] };
        const account = random.pick([...named]);
        named.delete(account);
        dropped.add(account);
        return { args: ['untrack', account] };
      }
      return { next, check, finish };
    }
    return { begin, steps: 14, length: 30 };
  },
};

export const follower = {
  needs: 'geth',
  share: 0.1,
  async open(onEnd) {
    const node = await openNode(onEnd);
    async function begin(space, random) {
      const { named, flags, mine, request, check, finish } = tracking(node, space, random);
      const options = { rpc: node.url, extras: false };
      await evm.track(space.store, { ...options, accounts: [SMALL[0]], partitionBlocks: 2 });
      named.add(SMALL[0]);

      /** A request that the follower takes with it is carried out by its sender. */
      async function meanwhile({ child, done: ended }) {
        const isAlive = () => child.exitCode === null && child.signalCode === null;
        while (isAlive() && !(await isLocked(space.store, 'sync'))) await sleep(20);
        const { options: asked, done } = request();
        const asking = random.below(3) === 0 && evm.track(space.store, { ...options, ...asked }).then(done);
        const freed = ended.then(() => asking && ageUnsignedLocks(space.store));
        const mining = async () => {
          while (isAlive()) await Promise.all([mine(), sleep(200)]);
        };
        await Promise.all([asking, freed, mining()]);
      }
      const args = ['sync', '--follow', '--every=1', '--keep-blocks=2', '--partition-blocks=2', ...flags];
      return { next: () => ({ args, ends: [], meanwhile }), check, finish };
    }
    return { begin, steps: 24, length: 40 };
  },
};
