// What a checkpoint of many accounts costs on geth.
// Processor time is that of the command and the engine together, and the node's is left out.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { findCheckpoint } from '../../dist/index.js';
import { engineStatus } from '../../dist/store/engine/engine.js';
import { mappingSlot, startBusyChain } from '../../test/support/busy-chain.mjs';
import { STORE_CODE, write } from '../../test/support/geth-contracts.mjs';
import { address } from '../../test/support/hex.mjs';
import { CLI, cpuSecondsOf, median, openBench } from '../harness.mjs';

const SLOTS = 5;
const WAYS = ['sync', 'follower'];
const [WARM_UP, FOLLOWED] = [5, 30];
const tracked = (count) => Array.from({ length: count }, (_, at) => address(0x10_0000 + at));
const bystander = (at) => address(0x1000_0000 + at);
const slotOf = (account, at) => mappingSlot(`${account} ${at}`);

/** A chain whose genesis has 10,000 contracts of five hashed slots, and so many other accounts. */
export async function openChain(others) {
  const alloc = {};
  for (const account of tracked(10_000))
    alloc[account] = {
      code: STORE_CODE,
      storage: Array.from({ length: SLOTS }, (_, at) => [slotOf(account, at), at + 1]),
    };
  for (let at = 0; at < others; at++) alloc[bystander(at)] = { balance: 1 };
  const chain = await startBusyChain({ alloc, archive: false });
  const node = await chain.node();
  let turn = 0;
  /** Mines a block that changes so many of the accounts, others each time, and pays `paid` of the bystanders. */
  async function change(accounts, count, paid = 0) {
    turn++;
    const chosen = Array.from({ length: count }, (_, at) => accounts[(turn * count + at) % accounts.length]);
    await chain.geth.mine([
      ...chosen.map((to) => ({ to, data: write([[slotOf(to, 0), 100 + turn]]), gas: 100_000 })),
      ...Array.from({ length: Math.max(paid, 1) }, (_, at) => ({
        to: bystander((turn * paid + at) % (others || 1)),
        value: 1,
        gas: 30_000,
      })),
    ]);
    return chain.geth.head();
  }
  await change([], 0);
  return { node, change, close: () => node.close().then(chain.geth.close) };
}

/** Onboards so many accounts in a new home, and gives `work` the means to measure what follows. */
export async function withAccounts({ node, change }, count, work) {
  const bench = await openBench(`accounts-${count}`);
  const { store, path, home, settle } = bench;
  const [accounts, { pid }] = [tracked(count), await engineStatus(home)];
  writeFileSync(path('accounts.txt'), accounts.join('\n'));
  const flags = ['sync', `--accounts=@${path('accounts.txt')}`, `--rpc=${node.url}`];
  const one = async (query) => Object.values((await store.sibling('system').rows(query))[0])[0];
  const statements = () => one("SELECT sum(value) FROM events WHERE event = 'InitialQuery'");
  const diskBytes = () => settle().then(() => one('SELECT sum(bytes_on_disk) FROM parts WHERE active'));

  /** `run` gives the processor time of the command. */
  async function costOf(run, checkpoints = 1) {
    const [bytes, queries, cpu] = [await diskBytes(), await statements(), cpuSecondsOf(pid)];
    node.calls.length = 0;
    const { own, polls = 0 } = await run();
    const cost = {
      requests: node.calls.length,
      proofs: node.calls.filter((method) => method === 'eth_getProof').length,
      queries: (await statements()) - queries - 1 - polls,
      bytes: (await diskBytes()) - bytes,
      cpu: own + cpuSecondsOf(pid) - cpu,
    };
    return Object.fromEntries(Object.entries(cost).map(([name, total]) => [name, total / checkpoints]));
  }
  const runSync = () => costOf(async () => ({ own: (await bench.cli(...flags)).cpuSeconds }));

  /** The cost of `sync` after one more block. */
  async function sync(changed, paid) {
    const head = await change(accounts, changed, paid);
    const cost = await runSync();
    assert.equal((await findCheckpoint(store, 'latest')).header.number, head);
    return cost;
  }

  /** The mean cost of a follower's checkpoint, with its polling and its merges. Nothing is pruned. */
  async function follower(changed, paid) {
    const options = { env: { ...process.env, EVM_STATE_HOME: home }, stdio: 'ignore' };
    const child = spawn(process.execPath, [CLI, ...flags, '--follow', '--every=1', '--keep-latest=1000'], options);
    async function advance(blocks) {
      let polls = 0;
      for (let block = 0; block < blocks; block++) {
        const head = await change(accounts, changed, paid);
        do {
          await sleep(++polls && 150);
          assert.equal(child.exitCode, null, 'The follower has ended');
        } while ((await store.rows('SELECT max(number) AS top FROM checkpoints'))[0].top < head);
      }
      return polls;
    }
    try {
      await advance(WARM_UP);
      const before = cpuSecondsOf(child.pid);
      return await costOf(
        async () => ({ polls: await advance(FOLLOWED), own: cpuSecondsOf(child.pid) - before }),
        FOLLOWED,
      );
    } finally {
      if (child.kill()) await once(child, 'close');
    }
  }

  try {
    const result = await work({ onboarding: await runSync(), sync, follower });
    await bench.cli('verify', 'latest');
    return result;
  } finally {
    await bench.close();
  }
}

/** The median costs of each side in both ways, each run so many times. The sides take turns, so that a machine's drift meets them alike. */
async function costsInTurn(sides, changed, runs) {
  const measured = sides.map(({ onboarding }) => ({ onboarding }));
  for (const way of WAYS) {
    const costs = sides.map(() => []);
    for (let run = 0; run < runs[way]; run++)
      for (const [at, side] of sides.entries()) costs[at].push(await side[way](changed));
    for (const [at, all] of costs.entries())
      measured[at][way] = Object.fromEntries(
        Object.keys(all[0]).map((name) => [name, median(all.map((cost) => cost[name]))]),
      );
  }
  return measured;
}

/** The ratio is the greater of a single `sync`'s and a follower's. */
function worse(figureOf) {
  const [sync, follower] = WAYS.map(figureOf);
  return { ratio: Math.max(sync, follower), sync, follower };
}

/** Gives `work` a side for each count. Each has a chain of its own, so that none sees the blocks mined for another. */
async function withSides([count, ...others], work, sides = []) {
  if (count === undefined) return work(sides);
  const chain = await openChain(0);
  return withAccounts(chain, count, (side) => withSides(others, work, [...sides, side])).finally(chain.close);
}

export async function measureAccounts({ note }) {
  async function costs(counts, changed, runs = { sync: 5, follower: 1 }) {
    const measured = await withSides(counts, (sides) => costsInTurn(sides, changed, runs));
    for (const [at, count] of counts.entries())
      note(`${count} accounts, ${changed} changed: ${JSON.stringify(measured[at])}`);
    return measured;
  }
  const [[one], [few], [all]] = [await costs([1], 0), await costs([2000], 5), await costs([1000], 1000)];
  const [narrow, wide] = await costs([100, 10_000], 5, { sync: 15, follower: 3 });
  return {
    'accounts-one': worse((way) => one[way].proofs),
    'accounts-few': worse((way) => few[way].proofs),
    'accounts-all': worse((way) => all[way].queries),
    'accounts-disk': worse((way) => wide[way].bytes / 1000),
    'accounts-cpu': worse((way) => wide[way].cpu / narrow[way].cpu),
    'onboarding-requests': { ratio: wide.onboarding.requests },
    'onboarding-queries': { ratio: wide.onboarding.queries },
    'onboarding-cpu': { ratio: wide.onboarding.cpu },
  };
}
