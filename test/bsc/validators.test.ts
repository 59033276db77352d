import { expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { readConsensusRecord } from '../../src/catalog/consensus-record.js';
import { toQuantity } from '../../src/chain/hex.js';
import { BLOCK_HISTORY, hasBsc } from '../support/bsc.mjs';
import { startBscValidators } from '../support/bsc-validators.mjs';
import { testWorkspace } from '../support/workspace.js';

const eventually = (check) => vi.waitFor(check, { timeout: 240_000, interval: 200 });

/** Block 200 names the second set, which signs from block 200 + (1 + 1) * 4 on. */
const SWITCH = 208;

test.skipIf(!hasBsc)(
  "the votes of BSC's client are followed through a change of the validators, at the head and by later runs",
  { timeout: 420_000 },
  async (context) => {
    const node = await startBscValidators({ members: [0, 1, 2], turnLength: 4 }, { members: [1, 2, 3], turnLength: 2 });
    context.onTestFinished(node.close);
    const [follower, later] = [testWorkspace(context), testWorkspace(context)];
    const hashAt = async (number) => (await node.call('eth_getBlockByNumber', toQuantity(number), false)).hash;
    const expectProven = async ({ header, header_trust }, least) => {
      expect(header.number).toBeGreaterThanOrEqual(least);
      expect([header_trust, header.hash]).toEqual(['consensus', await hashAt(header.number)]);
    };
    await node.reach('finalized', 50);
    const flags = ['--rpc', node.url, '--no-extras'];
    const first = [...flags, '--trusted-hash', await hashAt(45)];

    await expectProven(await later.ok('track', BLOCK_HISTORY, ...first), 45);
    const serving = follower.start(['sync', '--accounts', BLOCK_HISTORY, '--serve', '--head', '--port', 0, ...first]);
    context.onTestFailed(() => console.log(serving.output.stderr));
    const url = await eventually(() => /Serving on (\S+)/.exec(serving.output.stderr)[1]);
    const final = await eventually(async () => {
      const block = await callNode(url, 'eth_getBlockByNumber', 'finalized', false);
      expect(Number(block.number)).toBeGreaterThan(SWITCH);
      return block;
    });
    expect(final.hash).toBe(await hashAt(Number(final.number)));
    serving.child.kill();
    await serving.done;

    await expectProven(await later.ok('sync', ...flags), SWITCH);
    const keys = node.validators.slice(1).map(({ voteKey }) => voteKey);
    for (const { store } of [follower, later]) {
      const { set } = (await readConsensusRecord(store)).state as { set: { keys: string[] } };
      expect({ ...set, keys: set.keys.toSorted() }).toMatchObject({ number: 200, turnLength: 2, keys: keys.sort() });
    }

    // The last block that the old set finalizes, and the first of the new one, from before and from within the change.
    for (const [trusted, block] of [
      [199, SWITCH - 2],
      [203, SWITCH - 1],
    ]) {
      const options = ['--accounts', BLOCK_HISTORY, '--output', `${block}.json`, '--block', block];
      const captured = await later.ok('capture-proofs', ...options, ...flags, '--trusted-hash', await hashAt(trusted));
      await expectProven(captured, block);
    }
  },
);
