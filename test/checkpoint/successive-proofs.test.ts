import { afterAll, beforeAll, expect, test } from 'vitest';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { SuccessiveProofs } from '../../src/checkpoint/read/successive-proofs.js';
import { NodeSet, trieKey } from '../../src/proofs/node-set.js';
import { changedPaths } from '../../src/proofs/trie-changes.js';
import { address, ModelChain } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const ALL = Array.from({ length: 60 }, (_, at) => address(0x6000 + at));
/** The last two begin absent. The second block changes one account, deletes one and creates one, and adds untracked ones. */
const CHANGED = [ALL[0], ALL[1], ALL[58]];
const chain = new ModelChain();
const space = workspace();
const { store } = space;
let older;
let newer;

beforeAll(async () => {
  await chain.mine(...ALL.slice(0, 58).map((address) => ({ address, balance: 1 })));
  older = await chain.checkpoint(store, ALL);
  await chain.mine(
    { address: CHANGED[0], balance: 2 },
    { address: CHANGED[1], deleted: true },
    ...[CHANGED[2], address(0x7001), address(0x7002)].map((address) => ({ address, nonce: 1 })),
  );
  newer = await chain.checkpoint(store, ALL, { base: older.snapshot_id });
});
afterAll(() => space.close());

async function openAfter(first, second) {
  const proofs = new SuccessiveProofs();
  await proofs.open(store, first);
  return openCheckpointView(store, second, await proofs.open(store, second));
}

const withEntry = (manifest, entry) => ({
  ...manifest,
  accounts: manifest.accounts.map((account) => (account.address === entry.address ? entry : account)),
});

test('the changed paths of two tries cover each changed account, and few others', async () => {
  const trieAt = async (number) => {
    const { header, accounts } = await chain.bundle(ALL, number);
    return { root: header.stateRoot, nodes: new NodeSet(accounts.flatMap(({ proof }) => proof)) };
  };
  const paths = changedPaths(await trieAt(0), await trieAt(1));
  const covered = ALL.filter((account) => paths.some((path) => trieKey(account).startsWith(path, 2)));
  expect(covered).toEqual(expect.arrayContaining(CHANGED));
  expect(covered.length).toBeLessThan(10);
});

test("a view that is opened after another has its own block's accounts and proofs, in either direction", async () => {
  for (const [first, second] of [
    [older, newer],
    [newer, older],
  ]) {
    const view = await openAfter(first, second);
    const { accounts } = await chain.bundle(ALL, second.header.number);
    expect(await Promise.all(ALL.map((account) => view.account(account)))).toEqual(accounts);
  }
});

test.for(CHANGED)('an entry that is left as it was, though %s has changed, is refused', async (changed) => {
  const stale = withEntry(newer, older.accounts[ALL.indexOf(changed)]);
  await expect(openAfter(older, stale)).rejects.toMatchObject({ code: 'manifest_mismatch' });
});

test('so is an altered entry of an unchanged account, and another header', async () => {
  for (const altered of [
    withEntry(newer, { ...newer.accounts[30], balance: '9' }),
    { ...newer, header: { ...newer.header, timestamp: 1 } },
  ]) {
    await expect(openAfter(older, altered)).rejects.toMatchObject({ code: 'manifest_mismatch' });
  }
});
