import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { readConsensusRecord } from '../../src/catalog/consensus-record.js';
import {
  captureProofs,
  createCheckpoint,
  follow,
  importExport,
  openRpc,
  sync,
  track,
  watchState,
} from '../../src/index.js';
import { word } from '../support/hex.mjs';
import { ACCOUNT, DAY, serveVotes, VotingChain, validators } from '../support/voting-chain.js';
import { testWorkspace } from '../support/workspace.js';

const STRANGERS = validators(11, 12, 13, 14, 15, 16);
const BSC = { id: 56, name: 'bsc', cancunTime: 1718863500, parlia: true };

const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 50 });

/** A chain whose block 20 is final, and a database that knows nothing yet. */
async function setUp(context) {
  const chain = new VotingChain();
  await chain.finalize(20);
  const node = await serveVotes(context, chain);
  const space = testWorkspace(context);
  const options = { rpc: node.url, extras: false };
  const run = async (more = {}) => {
    const { checkpoint } = await sync(space.store, { ...options, accounts: [ACCOUNT], ...more });
    return [checkpoint.header.number, checkpoint.header_trust];
  };
  return { chain, node, space, options, run, trustedHash: chain.headers[5].hash };
}

describe('a database that was given a trusted hash', () => {
  test('verifies every later run without it, until it is told to trust the provider', async (t) => {
    const { chain, space, options, run, trustedHash } = await setUp(t);
    expect(await run({ trustedHash })).toEqual([20, 'consensus']);
    chain.set = validators(4, 5, 6, 7);
    await chain.finalize(250);
    expect(await run()).toEqual([250, 'consensus']);
    await chain.finalize(260);
    const { checkpoint } = await track(space.store, { ...options, accounts: [ACCOUNT] });
    expect([checkpoint.header.number, checkpoint.header_trust]).toEqual([260, 'consensus']);

    await chain.finalize(270, { set: STRANGERS });
    await expect(run()).rejects.toMatchObject({ code: 'bad_votes' });
    expect(await run({ trustProvider: true })).toEqual([270, 'provider']);
    await chain.finalize(280, { set: STRANGERS });
    expect(await run()).toEqual([280, 'provider']);
  });

  test('does not fall back after a first run that was killed before it had verified anything', async (t) => {
    const { chain, node, space, run, trustedHash } = await setUp(t);
    await chain.finalize(30, { set: STRANGERS });
    const headers = chain.headers.splice(0);
    const first = space.start(['sync', '--accounts', ACCOUNT, '--rpc', node.url, '--trusted-hash', trustedHash]);
    await eventually(() => expect(node.calls.map(({ params }) => params[0])).toContain('finalized'));
    first.child.kill('SIGKILL');
    await first.done;
    chain.headers.push(...headers);
    await expect(run()).rejects.toMatchObject({ code: 'bad_votes' });
  });

  test('keeps the sets that a failed run has proven, and its state through a mistyped hash', async (t) => {
    const { chain, space, run, trustedHash } = await setUp(t);
    await run({ trustedHash });
    await chain.finalize(450, { set: STRANGERS });
    await expect(run()).rejects.toMatchObject({ code: 'bad_votes' });
    await expect(run({ trustedHash: word(7) })).rejects.toMatchObject({ code: 'missing_block' });
    const record = await readConsensusRecord(space.store);
    expect(record).toMatchObject({ trusted_hash: trustedHash, state: { set: { number: 400 } } });
  });

  test('asks for a new hash three days after its last verified block, however old the first hash is', async (t) => {
    const { chain, run, trustedHash } = await setUp(t);
    await run({ trustedHash });
    const wait = async (days, block) => {
      vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + days * DAY * 1000, shouldAdvanceTime: true });
      chain.time += days * DAY;
      await chain.finalize(block);
    };
    t.onTestFinished(() => void vi.useRealTimers());
    for (const block of [30, 40]) {
      await wait(1.5, block);
      expect(await run({ trustedHash })).toEqual([block, 'consensus']);
    }
    await wait(2.5, 50);
    for (const again of [{}, { trustedHash }])
      await expect(run(again)).rejects.toMatchObject({ code: 'trust_expired' });
    expect(await run({ trustedHash: chain.headers[45].hash })).toEqual([50, 'consensus']);
  });

  test('refuses a node that claims another chain, and another chain refuses the hash', async (t) => {
    const { chain, node, space, run, trustedHash } = await setUp(t);
    node.state.chainId = 1;
    await expect(run({ trustedHash })).rejects.toMatchObject({ code: 'no_light_client' });
    expect(await readConsensusRecord(space.store)).toBeUndefined();
    node.state.chainId = 56;
    await chain.finalize(30, { set: STRANGERS });
    await expect(run({ trustedHash })).rejects.toMatchObject({ code: 'bad_votes' });
    for (const id of [1, 97]) {
      node.state.chainId = id;
      await expect(run()).rejects.toMatchObject({ code: 'wrong_chain' });
    }
  });

  test("publishes anew a block that it had on the provider's word", async (t) => {
    const { run, trustedHash } = await setUp(t);
    expect(await run()).toEqual([20, 'provider']);
    expect(await run({ trustedHash })).toEqual([20, 'consensus']);
  });

  test('is not left on the word of a follower that verifies nothing', async (t) => {
    const { space, options, trustedHash } = await setUp(t);
    const stop = new AbortController();
    let following;
    await new Promise((onCheckpoint) => {
      following = follow(space.store, { ...options, accounts: [ACCOUNT], signal: stop.signal, onCheckpoint });
    });
    const tracking = track(space.store, { ...options, accounts: [ACCOUNT], trustedHash });
    await expect(tracking.finally(() => stop.abort())).rejects.toThrow('runs without --trusted-hash');
    await following;
  });
});

describe.concurrent('the label consensus', () => {
  test('in a proofs file holds only in the home that verified the votes', async (t) => {
    const { chain, node, space, run, trustedHash } = await setUp(t);
    const capture = (where, output, ...flags) =>
      where.ok('capture-proofs', '--accounts', ACCOUNT, '--rpc', node.url, '--no-extras', '--output', output, ...flags);
    await capture(space, 'own.json', '--trusted-hash', trustedHash);
    const other = testWorkspace(t);
    for (const { store } of [space, other]) await chain.ingest(store, [ACCOUNT], { chain: BSC });
    const checkpoint = ['checkpoint', '--proofs', space.path('own.json')];
    expect((await space.ok(...checkpoint)).header_trust).toBe('consensus');
    expect((await other.ok(...checkpoint)).header_trust).toBe('provider');

    await chain.finalize(30, { set: STRANGERS });
    await chain.ingest(space.store, [ACCOUNT], { chain: BSC });
    await capture(space, 'forged.json');
    const forged = JSON.parse(readFileSync(space.path('forged.json'), 'utf8'));
    for (const header_trust of ['provider', 'expected-hash', 'consensus']) {
      writeFileSync(space.path('forged.json'), JSON.stringify({ ...forged, header_trust }));
      expect(await space.fails(4, 'checkpoint', '--proofs', 'forged.json')).toContain('--trust-provider');
    }
    await expect(run()).rejects.toMatchObject({ code: 'bad_votes' });
    expect((await space.ok('checkpoint', '--proofs', 'forged.json', '--trust-provider')).header_trust).toBe('provider');
    await expect(run()).rejects.toMatchObject({ code: 'bad_votes' });
  });

  test('goes from captureProofs to a checkpoint, and counts for nothing in an export', async (t) => {
    const { chain, node, space, trustedHash } = await setUp(t);
    const bundle = await captureProofs(openRpc(node.url), { accounts: [ACCOUNT], extras: false, trustedHash });
    await chain.ingest(space.store, [ACCOUNT], { chain: BSC });
    expect((await createCheckpoint(space.store, { bundle })).header_trust).toBe('consensus');
    await space.ok('export', 'latest', '--output', 'export');
    const directory = space.path('export');
    expect(readFileSync(`${directory}/proofs.json`, 'utf8')).toMatch(/"header_trust": ?"consensus"/);
    expect((await importExport(testWorkspace(t).store, directory)).header_trust).toBe('export');
    await expect(importExport(space.store, directory)).rejects.toMatchObject({ code: 'weaker_trust' });
    const checked = await importExport(space.store, directory, { expectedHash: bundle.header.hash });
    expect(checked.header_trust).toBe('expected-hash');
  });
});

describe.concurrent('the head', () => {
  async function serveHead(context) {
    const { chain, node, space, trustedHash } = await setUp(context);
    const flags = ['--accounts', ACCOUNT, '--rpc', node.url, '--no-extras', '--trusted-hash', trustedHash];
    const { output } = space.start(['sync', '--serve', '--head', '--port', 0, '--every', 5, ...flags]);
    context.onTestFailed(() => console.log(output.stderr));
    const url = await eventually(() => /Serving on (\S+)/.exec(output.stderr)[1]);
    const hashOf = async (tag) => (await callNode(url, 'eth_getBlockByNumber', tag, false)).hash;
    const reaches = (tag, { hash }) => eventually(async () => expect(await hashOf(tag)).toBe(hash));
    await reaches('latest', chain.headers[22]);
    const says = (text) => eventually(() => expect(output.stderr).toContain(text));
    return { chain, node, space, url, hashOf, reaches, says };
  }

  test('calls finalized what the votes prove, publishes it without a second proof, and stops at forged votes', async (t) => {
    const { chain, node, space, hashOf, reaches, says } = await serveHead(t);
    const final = await node.inTurn(() => chain.finalize(30));
    chain.finalized = 31;
    await reaches('finalized', final);
    await eventually(async () =>
      expect(await space.ok('show', 'latest')).toMatchObject({ header: { number: 30 }, header_trust: 'consensus' }),
    );
    const asked = node.calls.filter(
      ({ method, params }) => method === 'eth_getBlockByHash' && params[0] === final.hash,
    );
    expect(asked).toHaveLength(1);

    await node.inTurn(() => chain.finalize(40, { set: STRANGERS }));
    await says('The votes for block 40 are not signed');
    expect(await hashOf('finalized')).toBe(final.hash);
  });

  test('of the library refuses forged votes before it gives a state', async (t) => {
    const { chain, space, options, trustedHash } = await setUp(t);
    await chain.finalize(30, { set: STRANGERS });
    const { home, server, database } = space.store.connection.settings;
    const states = watchState({ ...options, home, server, database, accounts: [ACCOUNT], trustedHash });
    await expect(states.next()).rejects.toMatchObject({ code: 'bad_votes' });
  });

  test('drops the blocks of a branch that passes by the finalized block', async (t) => {
    const { chain, node, url, hashOf, reaches, says } = await serveHead(t);
    const real = await node.inTurn(async () => {
      await chain.finalize(23);
      const headers = chain.headers.slice();
      chain.reorganize(22);
      chain.finalized = 20;
      await chain.mineTo(30);
      return headers;
    });
    await reaches('latest', chain.headers[30]);
    // The node keeps its own branch as the newest, but shows the real votes to whoever looks for them.
    chain.headers[25] = real[25];
    chain.headers[1] = real[23];
    chain.finalized = 23;
    await says('The head is not advancing');
    // By now it may have published the block that is really final.
    for (const tag of ['latest', 'finalized']) expect([real[20].hash, real[23].hash]).toContain(await hashOf(tag));
    await expect(callNode(url, 'eth_getBalance', ACCOUNT, { blockHash: chain.headers[30].hash })).rejects.toThrow(
      'replaced',
    );
  });
});
