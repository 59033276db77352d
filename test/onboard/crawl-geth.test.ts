import { expect, test } from 'vitest';
import { expectGethState, hasGeth } from '../support/geth.js';
import { testWorkspace } from '../support/workspace.js';
import { startToken, TOKEN } from './crawl-token.mjs';

test.skipIf(!hasGeth)(
  'sync proves a token of unknown holders from eth_ methods alone while the window moves, then advances it',
  async (t) => {
    const space = testWorkspace(t);
    let calls = 0;
    // A block lands at set calls, not times, and each one ends the window of the block before.
    const onProof = async () => ([3, 6, 9].includes(++calls) ? token.trade(4) : undefined);
    const token = await startToken(200, { window: 1, onProof });
    t.onTestFinished(() => token.close());
    const sync = () => space.ok('sync', '--accounts', TOKEN, '--rpc', token.url);

    const first = await sync();
    expect(first).toMatchObject({ slot_count: 200, sources: [{ kind: 'proofs' }], onboarded: [{ method: 'proofs' }] });
    expect(token.counts.refused).toBeGreaterThan(0);
    await expectGethState(space, token.geth, [TOKEN]);

    await token.trade(4);
    const keysBefore = token.counts.keys;
    const second = await sync();
    expect(second).toMatchObject({ slot_count: 200, base: first.snapshot_id, sources: [{ kind: 'proofs' }] });
    expect(token.counts.keys - keysBefore).toBeLessThan(50);
    await expectGethState(space, token.geth, [TOKEN]);
  },
  60_000,
);
