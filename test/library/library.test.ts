import { inspect } from 'node:util';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import * as library from '../../src/index.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const A = address(1);
const space = workspace();
const { store } = space;
const chain = new ModelChain();
let first;

beforeAll(async () => {
  await chain.mine({ address: A, storage: slots(3) });
  first = await chain.checkpoint(store, [A]);
});
afterAll(() => space.close());

const exported = new Map(Object.entries(library));

const RELEASED_NAMES = `bootstrapReplay BudgetError captureProofs createCheckpoint discover eachCheckpoint EvmStateError
  findCheckpoint follow importExport ingest InputError listCheckpoints listPins normalizeAccounts
  openRpc openSource openState openStore parseAddress parseHash pinCheckpoint pruneCheckpoints
  pruneSource readBundleFile readPage RefusedError resolveChain RevertError startServer sync unpin
  UnreachableError UntrackedCallError UntrackedError VerificationError verifyCheckpoint verifyExport
  writeExport writeStateFile`.split(/\s+/);

test('every function and class of 0.1.0 is still exported', () => {
  expect(RELEASED_NAMES.filter((name) => typeof exported.get(name) !== 'function')).toEqual([]);
});

test('`await using` closes a state, a server and a store', async () => {
  const { settings } = store.connection;
  const kept = {};
  {
    await using own = library.openStore(settings);
    await using server = await library.startServer({ checkpoints: own, port: 0 });
    await using state = await library.openState('latest', settings);
    expect(await library.listPins(own)).toHaveLength(2);
    Object.assign(kept, { state, url: server.url, disconnect: vi.spyOn(own.connection, 'close') });
  }
  expect(await library.listPins(store)).toEqual([]);
  await expect(kept.state.account(A)).rejects.toMatchObject({ code: 'closed' });
  await expect(fetch(kept.url)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
  expect(kept.disconnect).toHaveBeenCalledOnce();
});

test('a server that cannot listen leaves no lease', async (context) => {
  const server = await library.startServer({ checkpoints: store, port: 0 });
  context.onTestFinished(server.close);
  const before = await library.listPins(store);
  const port = Number(new URL(server.url).port);
  await expect(library.startServer({ checkpoints: store, port })).rejects.toMatchObject({ code: 'cannot_listen' });
  expect(await library.listPins(store)).toEqual(before);
});

/** Each function that takes options, with the arguments before them. */
const TAKE_OPTIONS = {
  bootstrapReplay: [null],
  captureProofs: [null],
  createCheckpoint: [null],
  discover: [],
  follow: [null],
  importExport: [null, 'export'],
  ingest: [null],
  openRpc: ['http://127.0.0.1:1'],
  openSource: [],
  openState: ['latest'],
  openStore: [],
  readLogs: [null, 'latest'],
  readPage: [null, 'pin'],
  startServer: [],
  sync: [null],
  track: [null],
  verifyExport: ['export'],
  watchState: [],
};

test('no other exported function takes options', () => {
  const takesOptions = ([, value]) => /^(async )?(function\*? \w+)?\([^)]*(options|\{)/.test(String(value));
  const names = [...exported].filter(takesOptions).map(([name]) => name);
  expect(names.sort()).toEqual(Object.keys(TAKE_OPTIONS));
});

test('a prune refuses options in the place of its count', async () => {
  await expect(library.pruneCheckpoints(store, { keepLatest: 5 })).rejects.toThrow('keepLatest as a number');
  await expect(library.pruneSource(store, 'latest', { keepBlocks: 5 })).rejects.toThrow('keepBlocks as a number');
});

test.for(Object.entries(TAKE_OPTIONS))(
  '%s refuses a misspelt option, and a hash as the options',
  async ([name, args]) => {
    const call = async (options) => exported.get(name)(...args, options);
    await expect(call({ expected_hash: word(1) })).rejects.toThrow('no option "expected_hash"');
    await expect(call(word(1))).rejects.toThrow('as an object');
  },
);

test('a misspelt claim and an empty second provider are refused', async () => {
  const sources = [{ database: space.database, finalBlocksOnly: true }];
  await expect(library.createCheckpoint(store, { sources })).rejects.toThrow('finalBlocksOnly');
  await expect(library.captureProofs(null, { accounts: [A], confirmRpc: '' })).rejects.toThrow('confirmRpc');
});

test('openState, the server and call check the expected hash of a checkpoint', async () => {
  const wrong = { expectedHash: word(1) };
  const refusal = { code: 'unexpected_hash' };
  await expect(library.openState('latest', { ...store.connection.settings, ...wrong })).rejects.toMatchObject(refusal);
  await expect(library.startServer({ checkpoints: store, port: 0, ...wrong })).rejects.toMatchObject(refusal);
  expect(await space.fails(3, 'call', 'latest', A, '0x', '--expected-hash', word(1))).toContain('not the expected');
});

test('a server stays on the expected block, and a build that lacks its base is told which to add', async (context) => {
  const server = await library.startServer({ checkpoints: store, port: 0, expectedHash: first.header.hash });
  context.onTestFinished(server.close);
  await chain.mine({ address: A, storage: slots(1, 7) });
  const run = store.sibling(`${space.database}_later`);
  await chain.ingest(run, [A], { startBlock: first.header.number + 1, checkpointDatabase: space.database });
  const bundle = await chain.bundle([A]);
  await expect(library.createCheckpoint(run, { bundle })).rejects.toThrow(
    `Likely causes:\n  - No base was given: add --base ${first.snapshot_id}`,
  );
  await library.createCheckpoint(run, { bundle, base: first.snapshot_id });
  await server.refresh();
  const block = await library.openRpc(server.url).request('eth_getBlockByNumber', ['latest', false]);
  expect(block.hash).toBe(first.header.hash);
});

test('logging a store shows no password', () => {
  const server = { url: 'http://127.0.0.1:1', username: 'reader', password: 'a-password-to-hide' };
  expect(inspect(library.openStore({ server }), { depth: 20 })).not.toContain(server.password);
});
