// A download from geth's p2p port while the account changes, and then healing.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { expectNoRemains } from '../../support/crash-round.js';
import { startHostedNode } from '../../support/hosted-node.mjs';
import { LARGE, startSnapChain } from '../../support/snap-chain.mjs';
import { publications } from '../kill-chain.js';
import { expectStorageOf, isBlockOf } from './oracle.js';

const SLOTS = 4000;

export const snap = {
  needs: 'geth',
  share: 0.12,
  async open(onEnd) {
    const chain = await startSnapChain('geth', SLOTS);
    onEnd(chain.close);
    const node = await startHostedNode(chain.url, { isFinalAtOnce: true });
    onEnd(node.close);
    const args = ['sync', `--accounts=${LARGE}`, '--no-extras', '--bootstrap=snap', `--rpc=${node.url}`];
    args.push(`--peer=${chain.enode}`);
    const port = Number(new URL(chain.enode).port);

    function begin(space) {
      const published = publications(space.store, isBlockOf(chain));
      return {
        next: () => chain.send(chain.trade(3)).then(() => ({ args, port })),
        check: async () => void (await published()),
        async finish() {
          await space.run(args);
          const latest = await published();
          expect(latest.header.number).toBe(await chain.head());
          await expectStorageOf(chain, space.store, latest);
          await expectNoRemains(space);
          const files = existsSync(space.store.home) ? readdirSync(space.store.home, { recursive: true }) : [];
          expect(files.filter((name) => name.includes(join(space.store.database, 'snap/')))).toEqual([]);
        },
      };
    }
    return { begin, steps: 12, length: 15, among: ['^send', '^file (?!lock|sign|unsign)', '^write(?! CREATE)', '.'] };
  },
};
