// What a checkpoint of many accounts costs on geth: node bench/accounts.mjs [SCENARIO ...]
// Processor time is that of the command and the engine together, and the node's is left out.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { findCheckpoint } from '../dist/index.js';
import { engineStatus } from '../dist/store/engine/engine.js';
import { mappingSlot, startBusyChain } from '../test/support/busy-chain.mjs';
import { STORE_CODE, write } from '../test/support/geth-contracts.mjs';
import { address } from '../test/support/hex.mjs';
import { CLI, cpuSecondsOf, median, openBench } from './harness.mjs';
import { table } from './report.mjs';

const SLOTS = 5;
const [SYNCS, WARM_UP, FOLLOWED] = [5, 5, 30];
const tracked = (count) => Array.from({ length: count }, (_, at) => address(0x10_0000 + at));
const bystander = (at) => address(0x1000_0000 + at);
const slotOf = (account, at) => mappingSlot(`${account} ${at}`);

/** A chain whose genesis has 10,000 contracts of five hashed slots, and so many other accounts. */
async function openChain(others) {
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
async function withAccounts({ node, change }, count, work) {
  const bench = await openBench('accounts');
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
  const sync = () => costOf(async () => ({ own: (await bench.cli(...flags)).cpuSeconds }));

  /** The median cost of `sync`, run once after each block. */
  async function syncs(changed, paid) {
    const costs = [];
    for (let run = 0; run < SYNCS; run++) {
      const head = await change(accounts, changed, paid);
      costs.push(await sync());
      assert.equal((await findCheckpoint(store, 'latest')).header.number, head);
    }
    return Object.fromEntries(Object.keys(costs[0]).map((name) => [name, median(costs.map((cost) => cost[name]))]));
  }

  /** The mean cost of a follower's checkpoint, with its polling and its merges. Nothing is pruned. */
  async function follows(changed, paid) {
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
    const result = await work({ onboarding: await sync(), syncs, follows });
    await bench.cli('verify', 'latest');
    return result;
  } finally {
    await bench.close();
  }
}

const entries = [];
function report(title, ratio, target, figures) {
  entries.push({ title, ratio, bound: 'at most', target, holds: ratio <= target, figures });
  console.error(title, figures);
}

const both =
  (changed, paid) =>
  async ({ onboarding, syncs, follows }) => ({
    onboarding,
    sync: await syncs(changed, paid),
    follower: await follows(changed, paid),
  });
const WAYS = ['sync', 'follower'];

const SCENARIOS = {
  async one(chain) {
    const costs = await withAccounts(chain, 1, both(0));
    for (const way of WAYS) report(`One unchanged account, ${way}: proofs`, costs[way].proofs, 10, costs[way]);
  },
  async few(chain) {
    const costs = await withAccounts(chain, 2000, both(5));
    for (const way of WAYS) report(`2,000 accounts, 5 changed, ${way}: proofs`, costs[way].proofs, 100, costs[way]);
  },
  async all(chain) {
    const costs = await withAccounts(chain, 1000, both(1000));
    for (const way of WAYS) report(`1,000 accounts, all changed, ${way}: queries`, costs[way].queries, 50, costs[way]);
  },
  async wide(chain) {
    const narrow = await withAccounts(chain, 100, both(5));
    const { onboarding, ...costs } = await withAccounts(chain, 10_000, both(5));
    for (const [name, target] of [
      ['requests', 20_666],
      ['queries', 200],
      ['cpu', 38.8],
    ])
      report(`Onboarding 10,000 accounts: ${name}`, onboarding[name], target, onboarding);
    for (const way of WAYS) {
      const { bytes, cpu } = costs[way];
      report(`10,000 accounts, 5 changed, ${way}: bytes`, bytes, 350_000, costs[way]);
      report(`The same: CPU / that of 100 accounts`, cpu / narrow[way].cpu, 2, { cpu, cpu_of_100: narrow[way].cpu });
    }
  },
  /** No target: the top of the state trie changes in every block, as on a real chain. */
  async million() {
    const crowded = await openChain(1_000_000);
    try {
      for (const [count, changed] of [
        [1, 0],
        [2000, 5],
        [10_000, 5],
      ]) {
        const cost = await withAccounts(crowded, count, ({ follows }) => follows(changed, 500));
        console.log(`${count} accounts, ${changed} changed, and 500 of a million others:`, cost);
      }
    } finally {
      await crowded.close();
    }
  },
};

const chain = await openChain(0);
try {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS))
    await SCENARIOS[name](chain);
} finally {
  await chain.close();
}
console.log(table(entries));
