// `sync --serve --head` on a chain that reorganizes, with a client that reads until the server dies.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { ZERO_HASH } from '../../../src/chain/hex.js';
import { startBranchingNode } from '../../head/branching-node.js';
import { expectNoRemains } from '../../support/crash-round.js';
import { post } from '../../support/geth-proxy.mjs';
import { address, pageOut, slots, word } from '../../support/model-chain.js';
import { envelope } from '../../support/wire.mjs';
import { publications } from '../kill-chain.js';

const ACCOUNTS = [0xa0a, 0xb0b].map(address);
const SLOTS = 20;

async function begin(space, { below, pick }, onAnswer) {
  const node = await startBranchingNode(ACCOUNTS);
  const { state, chain, byHash } = node;
  await node.mine(...ACCOUNTS.map((address) => ({ address, balance: 1, storage: slots(SLOTS / 2) })));
  const flags = [`--rpc=${node.socketUrl}`, `--accounts=${ACCOUNTS}`, '--no-extras', '--partition-blocks=4'];
  await space.run(['sync', ...flags]);
  const isFinal = ({ number, hash }) => number <= state.final && chain.headers[number].hash === hash;
  const published = publications(space.store, isFinal);

  const block = () => [{ address: pick(ACCOUNTS), storage: [0, 1].map(() => [below(SLOTS), below(3) && below(99)]) }];
  async function move() {
    if (chain.head > state.final && below(5) === 0) await node.reorganize(chain.head - 1, block(), block());
    else await node.mine(...block());
    state.final = Math.max(state.final, chain.head - 1 - below(3));
  }

  async function read(url) {
    const [tag, account] = [pick(['latest', 'finalized']), pick(ACCOUNTS)];
    const reads = slots(SLOTS).map(([slot]) => ['eth_getStorageAt', account, word(slot), tag]);
    const calls = [['eth_getBlockByNumber', tag, false], ...reads].map(envelope);
    const [{ result: header }, ...values] = await post(url, calls).catch(() => [{}]);
    if (!header) return;
    const truth = byHash.get(header.hash);
    if (tag === 'finalized') expect(isFinal(truth.header)).toBe(true);
    for (const [slot, { result, error }] of values.entries()) {
      if (error) expect(error.data.reason).toBe('block_replaced');
      else expect(result).toBe(truth.accounts.get(account).storage.get(word(slot)) ?? ZERO_HASH);
    }
    if (truth.header.number > state.final) onAnswer();
  }

  async function meanwhile({ child, stderr }) {
    await move();
    while (child.exitCode === null && child.signalCode === null) {
      const url = /Serving on (\S+)/.exec(stderr())?.[1];
      await Promise.all([sleep(url ? 100 : 20), url && read(url).then(move)]);
    }
  }

  const args = ['sync', '--serve', '--head', '--port=0', '--every=2', '--keep-blocks=2', '--lease=1', ...flags];
  return {
    next: () => ({ args, ends: [], meanwhile }),
    check: async () => void (await published()),
    async finish() {
      state.final = chain.head;
      await space.run(['sync', ...flags]);
      const latest = await published();
      for (const account of ACCOUNTS)
        expect(await pageOut(space.store, latest, account)).toEqual(chain.entries(account));
      // The leases of a killed server would lapse minutes later.
      await space.store.run('TRUNCATE TABLE pins');
      await expectNoRemains(space);
    },
    close: node.close,
  };
}

export const head = {
  share: 0.1,
  open(_, note) {
    const onAnswer = () => note('answer above the final block');
    return { begin: (space, random) => begin(space, random, onAnswer), steps: 36, length: 40 };
  },
};
