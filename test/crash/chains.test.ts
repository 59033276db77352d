// A few kills in each feature. With CRASH_SWEEP there are 2,000, and that file gets a line for each.
// CRASH_KILLS sets another number, and CRASH_SEED varies the moments.
import { appendFileSync } from 'node:fs';
import { afterAll, test } from 'vitest';
import { openSite } from '../support/crash-round.js';
import { has } from '../support/prerequisites.mjs';
import { seeded } from '../support/seeded.mjs';
import { head } from './chains/head.js';
import { logs } from './chains/logs.js';
import { migration } from './chains/migration.js';
import { mirror } from './chains/mirror.js';
import { snap } from './chains/snap.js';
import { follower, track } from './chains/track.js';
import { killInChains } from './kill-chain.js';

const { CRASH_SWEEP: log, CRASH_KILLS: total = log ? 2000 : 13, CRASH_SEED: seed = 'chains' } = process.env;
const SCENARIOS = { migration, track, follower, head, snap, logs, mirror };

const site = openSite();
afterAll(() => site.close());

test.for(Object.keys(SCENARIOS))(
  '%s loses nothing and shows nothing wrong, wherever it is killed',
  { timeout: 300_000 + 10_000 * Number(total) },
  async (name, { skip, onTestFinished }) => {
    const { needs, share, open } = SCENARIOS[name];
    skip(needs !== undefined && !has(needs), `It needs ${needs}.`);
    const note = (text) => log && appendFileSync(log, `${name}\t${text}\n`);
    await killInChains(site, await open(onTestFinished, note), {
      kills: Math.ceil(share * Number(total)),
      random: seeded(`${seed} ${name}`),
      onKill: (step) => note(`kill\t${step}`),
    });
  },
);
