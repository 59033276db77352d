import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { readLedger } from '../../src/disk/ledger.js';
import { stateFileText, writeStateFile } from '../../src/export/state-file.js';
import { callNode, startAnvil } from '../support/anvil.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { GETH_BIN } from '../support/geth.mjs';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const [TOKEN, WALLET, ABSENT, IDENTITY] = [0xa001, 0xa002, 0xa003, 4].map(address);
/** Returns the slot that the calldata names, then NUMBER and TIMESTAMP. */
const CODE = '0x60003554600052436020524260405260606000f3';
const BALANCE = 10n ** 30n + 1n;
const chain = new ModelChain();
const space = workspace();
const read = (format) => JSON.parse(readFileSync(space.path(format), 'utf8'));
let checkpoint;

beforeAll(async () => {
  await chain.mineEmpty(5);
  await chain.mine(
    { address: TOKEN, code: CODE, nonce: 1, storage: slots(600) },
    { address: WALLET, balance: BALANCE, nonce: 7 },
  );
  await chain.mine({ address: TOKEN, storage: [[3, 0]] });
  checkpoint = await chain.checkpoint(space.store, [TOKEN, WALLET, ABSENT, IDENTITY]);
  await space.ok('export', 'latest', '--format', 'genesis', '--output', 'genesis');
  for (const format of ['anvil', 'overrides']) await writeStateFile(space.store, 'latest', space.path(format), format);
});
afterAll(() => space.close());

test('every format holds exactly the slots, and only overrides name an account that does not exist', async () => {
  const storage = Object.fromEntries(chain.entries(TOKEN).map(({ slot, value }) => [slot, value]));
  const [{ alloc }, { accounts }, overrides] = ['genesis', 'anvil', 'overrides'].map(read);
  expect([alloc[TOKEN].storage, accounts[TOKEN].storage, overrides[TOKEN].state]).toEqual([storage, storage, storage]);
  expect([alloc, accounts, overrides].map(Object.keys)).toEqual([
    [TOKEN, WALLET],
    [TOKEN, WALLET],
    [TOKEN, WALLET, ABSENT],
  ]);
  expect(await readLedger(space.home, 'exports')).toContain(space.path('anvil'));
});

test.for([
  ['--init', 'genesis'],
  ['--load-state', 'anvil'],
])('anvil %s gives the state, number and time of the checkpoint, and mines on', async ([flag, format], context) => {
  const { url, close } = await startAnvil([flag, space.path(format)]);
  context.onTestFinished(close);
  const { number, timestamp } = checkpoint.header;
  expect(BigInt(await callNode(url, 'eth_getBalance', WALLET, 'latest'))).toBe(BALANCE);
  expect(await callNode(url, 'eth_getTransactionCount', WALLET, 'latest')).toBe('0x7');
  expect(await callNode(url, 'eth_call', { to: TOKEN, data: word(599) }, 'latest')).toBe(
    word(600) + word(number).slice(2) + word(timestamp).slice(2),
  );
  await callNode(url, 'evm_mine');
  expect(Number(await callNode(url, 'eth_blockNumber'))).toBe(number + 1);
});

test.skipIf(!hasGeth)('geth init accepts the genesis and arrives at the same storage root', async () => {
  const geth = (...args) => promisify(execFile)(GETH_BIN, [`--datadir=${space.path('geth')}`, ...args]);
  await geth('init', '--cache.preimages', space.path('genesis'));
  const { stdout } = await geth('dump', '--nostorage', '0');
  const dumped = stdout.trim().split('\n').map(JSON.parse);
  expect(dumped.map(({ root }) => root)).toContain(checkpoint.accounts.find((at) => at.address === TOKEN).storage_root);
  expect(dumped.map(({ balance }) => balance)).toContain(String(BALANCE));
});

test.skipIf(!hasGeth)("the overrides replace a node's own state in geth's eth_call", async (context) => {
  const own = { code: CODE, storage: [[3, 9]] };
  const geth = await startGeth({ alloc: { [TOKEN]: own, [ABSENT]: own } });
  context.onTestFinished(geth.close);
  const call = async (to, slot) =>
    (await geth.call('eth_call', { to, data: word(slot) }, 'latest', read('overrides'))).slice(0, 66);
  const answers = await Promise.all([call(TOKEN, 599), call(TOKEN, 3), call(ABSENT, 3), call(IDENTITY, 8)]);
  expect(answers).toEqual([word(600), word(0), '0x', word(8)]);
});

test('slots that are known only by hash are refused, with a pointer to serve', async () => {
  const view = await openCheckpointView(space.store, checkpoint);
  const accounts = view.accounts.map((account) => ({ ...account, unknown_slot_count: 1 }));
  await expect(stateFileText({ ...view, accounts }, 'anvil').next()).rejects.toThrow(/only by their hash.*`serve`/);
});

test('an existing file is kept, and an export over the disk budget leaves nothing', async () => {
  await expect(writeStateFile(space.store, 'latest', space.path('anvil'), 'genesis')).rejects.toThrow(/exists/);
  await space.fails(6, 'export', 'latest', '--format', 'anvil', '--output', 'big', '--budget-bytes', '1000');
  expect(existsSync(space.path('big'))).toBe(false);
});
