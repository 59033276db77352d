// Every step of every command under every fault, which takes a while:
//   CRASH_SWEEP=sweep.log npx vitest run test/crash/sweep
// The file gets a line for each round. CRASH_SEED varies the random moments.
import { appendFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { openSite, round } from '../support/crash-round.js';
import { openChain, SCENARIOS } from '../support/crash-scenarios.js';
import { seeded } from '../support/seeded.mjs';

const { CRASH_SWEEP: log, CRASH_SEED: seed = 'sweep' } = process.env;
const MOST_STEPS = 100;

/** `plan` gives the plan of round n, counted from 1. A sweep without `rounds` ends after the command's last step. */
const SWEEPS = {
  'kill at each step': { plan: (step) => ({ fault: 'kill', among: '^(write|file)', step, when: 'after' }) },
  'engine at each step': {
    site: { embedded: true },
    plan: (step, { below }) => ({ fault: 'engine', among: '^write', step, when: 'during', delayMs: below(20) }),
  },
  'freeze at each step': { plan: (step) => ({ fault: 'freeze', among: '^write(?! CREATE)', step, when: 'before' }) },
  'kill at random': { rounds: 2, plan: (_, random) => ({ fault: 'kill', ...moment(random) }) },
  'engine at random': {
    rounds: 1,
    site: { embedded: true },
    plan: (_, random) => ({ fault: 'engine', ...moment(random) }),
  },
  'cut at random': { rounds: 2, plan: (_, { below }) => ({ fault: 'cut', step: 1 + below(20) }) },
  'fill at each step': {
    site: { embedded: true, small: true },
    plan: (step) => ({ fault: 'fill', among: '^(write|file (create|sign))', step, when: 'before' }),
  },
};

const moment = ({ below }) => ({ among: '.', step: 1 + below(20), when: 'during', delayMs: below(60) });

describe.skipIf(!log)('a command recovers', () => {
  beforeAll(openChain);

  describe.for(Object.keys(SWEEPS))('%s', (kind) => {
    const { plan, rounds, site: options } = SWEEPS[kind];
    let site;
    beforeAll(() => {
      site = openSite(options);
      return site.close;
    });

    test.for(Object.keys(SCENARIOS))('%s', { timeout: 1_800_000 }, async (name, { skip }) => {
      if (options?.small && !site.mounted) skip();
      const random = seeded(`${seed} ${kind} ${name}`);
      const failures = [];
      for (let n = 1; n <= (rounds ?? MOST_STEPS) && failures.length < 4; n++) {
        const outcome = await round(site, name, plan(n, random)).then(
          (step) => step && `ok\t${step}`,
          (error) => failures.push(error) && `FAILED\t${error.message.replace(/\s+/g, ' ')}`,
        );
        if (outcome) appendFileSync(log, `${kind}\t${name}\t${n}\t${outcome}\n`);
        else if (!rounds) break;
      }
      expect(failures).toEqual([]);
    });
  });
});
