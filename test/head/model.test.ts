// Random blocks, reorganizations, outages, lies and kills. Whatever is answered must be the node's state at that block hash.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ZERO_HASH } from '../../src/chain/hex.js';
import { eventsOf, quantity } from '../serve/client.js';
import { address, slots, word } from '../support/model-chain.js';
import { seeded } from '../support/seeded.mjs';
import { testWorkspace } from '../support/workspace.js';
import { startBranchingNode } from './branching-node.js';
import { eventually, startHead } from './support.js';

const [LARGE, SMALL, MORTAL, PARTIAL] = [0xa0a, 0xb0b, 0xc0c, 0xd0d].map(address);
const COMPLETE = [LARGE, SMALL, MORTAL];
const SIZES = { [LARGE]: 250, [SMALL]: 6, [MORTAL]: 4, [PARTIAL]: 4 };
/** Returns the slot that slot 0 names, so a call needs other slots as the chain goes on. */
const POINTER = '0x6000545460005260206000f3';
const POINTED = 100;
const EVENTS = Number(process.env.FUZZ_SCALE ?? 1) * 60;
const REFUSALS = ['block_replaced', 'unknown_block', 'no_checkpoint', 'untracked_slot'];

const runs = (process.env.SEEDS ?? '1,2').split(',').map(Number);

test.concurrent.for(runs)(
  'seed %i serves only what the node has at each block hash',
  async (seed, context) => {
    const { below, pick } = seeded(seed);
    const random = () => below(1000) / 1000;
    const space = testWorkspace(context);
    const node = await startBranchingNode([...COMPLETE, PARTIAL], { traces: seed % 2 === 1 });
    context.onTestFinished(node.close);
    const { state, chain, byHash } = node;
    let lie = 0;
    state.intercept = async (method, _, answer) => {
      if (method !== 'debug_traceBlockByHash' || lie === 0) return undefined;
      lie--;
      return (await answer()).map(() => ({ result: { pre: {}, post: {} } }));
    };
    await node.mine(
      { address: LARGE, balance: 1, storage: slots(300) },
      { address: SMALL, balance: 1, storage: slots(3) },
      { address: PARTIAL, code: POINTER, storage: [[0, POINTED], ...slots(30, 10 ** 9, () => 7)] },
    );
    const rpc = `--rpc=${seed % 4 < 2 ? node.socketUrl : node.url}`;
    // One account has slots that no crawl can name, so it stays partial.
    const common = [rpc, '--require-slots', '--no-extras', '--fork=istanbul'];
    await space.ok('sync', `--accounts=${COMPLETE}`, ...common);
    expect((await space.ok('track', PARTIAL, 'read()', ...common)).partial_accounts).toEqual([PARTIAL]);

    const writes = (account) =>
      Array.from({ length: 1 + below(4) }, () => [below(SIZES[account] + 3), below(3) && below(99)]);
    const randomBlock = () => [
      ...[LARGE, SMALL].filter(() => random() < 0.6).map((address) => ({ address, storage: writes(address) })),
      ...(random() < 0.4
        ? [{ address: MORTAL, deleted: random() < 0.4, balance: 1 + below(9), storage: writes(MORTAL) }]
        : []),
      ...(random() < 0.5
        ? [
            {
              address: PARTIAL,
              storage: [
                [0, POINTED + below(8)],
                [POINTED + below(8), below(9)],
              ],
            },
          ]
        : []),
      { address: address(0xe000 + below(50)), balance: 1 + below(99) },
    ];
    const mine = async () => {
      await node.mine(...randomBlock());
      if (random() < 0.8) state.final = Math.max(state.final, chain.head - 1 - below(4));
    };
    const reorganize = () => {
      const depth = Math.min(1 + below(3), chain.head - state.final);
      return node.reorganize(chain.head - depth, ...Array.from({ length: Math.max(depth + below(2), 1) }, randomBlock));
    };

    const start = () => startHead(space, [...common, `--every=${pick([3, 10, 40])}`]);
    let head = await start();
    const counts = { answers: 0, steps: 0, reorgs: 0 };
    let isRunning = true;

    async function check(block) {
      const slotsOf = (account) => [0, 1, 2].map(() => [account, below(SIZES[account] + 3)]);
      const reads = [...COMPLETE.flatMap(slotsOf), [PARTIAL, 0], [PARTIAL, POINTED + below(8)]];
      const [header, call, balance, ...values] = await head.batch(
        [block.length === 66 ? 'eth_getBlockByHash' : 'eth_getBlockByNumber', block, false],
        ['eth_call', { to: PARTIAL }, block],
        ['eth_getBalance', MORTAL, block],
        ...reads.map(([account, slot]) => ['eth_getStorageAt', account, word(slot), block]),
      );
      for (const { error } of [header, call, balance, ...values])
        if (error) expect(REFUSALS, error.message).toContain(error.data?.reason);
      const truth = byHash.get(header.result?.hash ?? block)?.accounts;
      if (!truth) return;
      const stored = (account, slot) => truth.get(account).storage.get(word(slot)) ?? ZERO_HASH;
      const expected = [stored(PARTIAL, BigInt(stored(PARTIAL, 0))), quantity(truth.get(MORTAL).balance)];
      expected.push(...reads.map(([account, slot]) => stored(account, slot)));
      for (const [at, { result }] of [call, balance, ...values].entries()) {
        if (result !== undefined) expect(result, `read ${at} at ${block}`).toBe(expected[at]);
        counts.answers += Number(result !== undefined);
      }
      // The tracked call runs on every block.
      if (balance.result) expect(call.error?.data.reason).not.toBe('untracked_slot');
      if (block === 'finalized' && header.result) expect(Number(header.result.number)).toBeLessThanOrEqual(state.final);
    }
    const recent = () => [...byHash.values()].at(-1 - below(Math.min(byHash.size, 15))).header;
    const unlessCut = (error) =>
      /ECONN|EPIPE|terminated|fetch failed|hang up|aborted/.test(`${error.code} ${error.message}`) &&
      !error.matcherResult
        ? sleep(50)
        : Promise.reject(error);
    async function read() {
      while (isRunning) {
        const block = pick(['latest', 'latest', 'finalized', recent().hash, quantity(recent().number)]);
        await check(block).then(() => sleep(15), unlessCut);
      }
    }

    /** Keeps a copy of one account's storage by the stream of changes alone. */
    let copy: Map<string, string>;
    let lastId: string | undefined;
    async function mirror() {
      const storageAt = ({ hash }) => byHash.get(hash).accounts.get(LARGE).storage;
      const response = await fetch(`${head.url}/v1/changes?address=${LARGE}${lastId ? `&from=${lastId}` : ''}`);
      if (!response.ok) lastId = await response.text().then(() => sleep(50));
      let step = [];
      for await (const { event, data, id } of response.ok ? eventsOf(response) : []) {
        if (event === 'start' && !lastId) copy = new Map(storageAt(data.header));
        if (event === 'reorg') counts.reorgs++;
        if (event === 'changes') step.push(...data.changes);
        if (event === 'checkpoint') {
          expect(step.filter(({ address }) => address !== LARGE)).toEqual([]);
          for (const { slot, to } of step.filter(({ kind }) => kind === 'slot'))
            to === ZERO_HASH ? copy.delete(slot) : copy.set(slot, to);
          expect(copy).toEqual(storageAt(data.header));
          [step, counts.steps] = [[], counts.steps + 1];
        }
        lastId = id ?? lastId;
      }
    }
    async function keepMirroring() {
      while (isRunning) await mirror().catch(unlessCut);
    }

    async function act() {
      for (let event = 0; event < EVENTS && isRunning; event++) {
        const dice = random();
        if (event % 30 === 20) {
          await head.kill();
          for (let count = below(6); count > 0; count--) await pick([mine, mine, reorganize])();
          head = await start();
        } else if (event % 30 === 10) {
          node.setDown(true);
          // Past the window, only a checkpoint can catch up.
          state.window = pick([8, 1000]);
          for (let count = below(16); count > 0; count--) await pick([mine, mine, mine, reorganize])();
          state.final = Math.max(state.final, chain.head - 2);
          node.setDown(false);
          await head.reach(node.head);
          state.window = 1000;
        } else if (dice < 0.1) {
          const dead = await node.mine(...randomBlock());
          await head.reach(dead);
          await head.reach(await reorganize());
          expect((await head.refusal('eth_getBalance', MORTAL, dead.hash)).data.reason).toBe('block_replaced');
        } else if (dice < 0.25) await reorganize();
        else if (dice < 0.3) lie = 1;
        else await mine();
        if (random() < 0.6) await head.reach(node.head);
      }
      await head.reach(node.head);
      await eventually(() => lastId).toBe(node.head.hash);
      expect((await head.get('/healthz')).json).toMatchObject({ ok: true, lag_blocks: 0 });
      isRunning = false;
      await head.kill();
    }
    await Promise.all([act(), read(), keepMirroring()]).finally(() => (isRunning = false));

    expect(counts.answers).toBeGreaterThan(5 * EVENTS);
    expect(counts.reorgs).toBeGreaterThan(0);
    expect(counts.steps).toBeGreaterThan(EVENTS / 3);
    const checkpoint = await space.ok('show', 'latest');
    expect(checkpoint.header.hash).toBe(chain.headers[checkpoint.header.number].hash);
    expect(checkpoint.header.number).toBeLessThanOrEqual(state.final);
    await space.ok('verify', 'latest');
  },
  120_000 * (EVENTS / 60),
);
