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
const [SYNCS, WARM_UP, FOLLOWED] = [5, 5, 30];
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

const both =
  (changed) =>
  async ({ onboarding, syncs, follows }) => ({
    onboarding,
    sync: await syncs(changed),
    follower: await follows(changed),
  });

/** The ratio is the greater of a single `sync`'s and a follower's. */
function worse(figureOf) {
  const [sync, follower] = ['sync', 'follower'].map(figureOf);
  return { ratio: Math.max(sync, follower), sync, follower };
}

export async function measureAccounts({ note }) {
  const chain = await openChain(0);
  async function costs(count, changed) {
    const measured = await withAccounts(chain, count, both(changed));
    note(`${count} accounts, ${changed} changed: ${JSON.stringify(measured)}`);
    return measured;
  }
  try {
    const [one, few, all] = [await costs(1, 0), await costs(2000, 5), await costs(1000, 1000)];
    const [narrow, wide] = [await costs(100, 5), await costs(10_000, 5)];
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
  } finally {
    await chain.close();
  }
}
