import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RLP } from '@ethereumjs/rlp';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { parseEnode } from '../../src/net/p2p/enode.js';
import { startFinalProxy } from '../support/geth-proxy.mjs';
import { quantity, word } from '../support/hex.mjs';
import { startHostedNode } from '../support/hosted-node.mjs';
import { freePorts } from '../support/loopback.mjs';
import { CODES, enodeAt, startRelay } from '../support/peer-relay.js';
import { has } from '../support/prerequisites.mjs';
import { LARGE, OTHER, startGethNode, startSnapChain, writing } from '../support/snap-chain.mjs';
import { testWorkspace } from '../support/workspace.js';

const SLOTS = 15_000;
const DISCONNECT = 1;

describe.skipIf(!has('geth'))('with geth as the peer', () => {
  let [chain, plain, tracing] = [];
  beforeAll(async () => {
    // With a required block, geth asks each peer for its header.
    chain = await startSnapChain('geth', SLOTS, { args: [`--eth.requiredblocks=1000000=${word(1)}`] });
    plain = await startHostedNode(chain.url, { isFinalAtOnce: true });
    tracing = await startFinalProxy(chain.url);
  });
  afterAll(() => Promise.all([plain, tracing, chain].map((one) => one?.close())));

  const peerFlags = (peers) => peers.flatMap(({ enode }) => ['--peer', enode]);
  const syncOn = (node, ...peers) => [
    'sync',
    '--accounts',
    LARGE,
    '--no-extras',
    '--rpc',
    node.url,
    ...peerFlags(peers),
  ];
  const snapOnly = (...peers) => [...syncOn(plain, ...peers), '--bootstrap', 'snap'];

  async function relay(context, alter?) {
    const started = await startRelay(chain.enode, alter);
    context.onTestFinished(started.close);
    return started;
  }

  /** Alters the ranges of slots, from the `from`th on. */
  function onRanges(alter, from = 1) {
    let count = 0;
    return (code, fields) => (code === CODES.storage && ++count >= from ? alter(fields) : undefined);
  }

  /** The chain moves on once, while the first range is on its way. */
  const tradingOnce = () => {
    let traded: Promise<unknown> | undefined;
    return onRanges(() => {
      traded ??= chain.send(chain.trade(20));
      return traded;
    });
  };

  async function expectProven(space, { header }, address = LARGE) {
    const { storageHash } = await chain.call('eth_getProof', address, [], quantity(header.number));
    const account = await space.ok('show', 'latest', '--address', address);
    expect(account.storage_root).toBe(storageHash);
    return account;
  }

  test('track shares the ranges among its peers, says goodbye, and comes back with the same key', async (context) => {
    const space = testWorkspace(context);
    const peers = [await relay(context), await relay(context)];
    const tracked = await space.ok(
      'track',
      LARGE,
      '--rpc',
      plain.url,
      '--peer',
      peers.map(({ enode }) => enode).join(),
    );
    expect(tracked).toMatchObject({ slot_count: SLOTS, onboarded: [{ method: 'snap' }] });
    expect(await expectProven(space, tracked)).toMatchObject({ unknown_slot_count: SLOTS });
    for (const { seen } of peers) {
      expect(seen.sent).toContain(CODES.storage);
      expect(seen.received).toContain(CODES.headers);
      await vi.waitFor(() => expect(seen.received.at(-1)).toBe(DISCONNECT));
    }

    await chain.send([...chain.trade(50), writing(0, 3, 1, OTHER)]);
    const healed = await space.ok('track', OTHER, '--rpc', plain.url, '--peer', peers[0].enode);
    expect(healed.sources).toMatchObject([{ kind: 'snap', accounts: [LARGE] }, { kind: 'proofs' }]);
    await expectProven(space, healed);
    expect(peers[0].seen.ids).toEqual([peers[1].seen.ids[0], peers[1].seen.ids[0]]);
    await space.ok('verify', 'latest');
  });

  test("the node's traces patch a download, which learns the raw slots that they write", async (context) => {
    const space = testWorkspace(context);
    const synced = await space.ok(...syncOn(tracing, await relay(context, tradingOnce())));
    expect(synced.sources).toMatchObject([{ kind: 'snap', patched_blocks: 1, healed_nodes: 0 }]);
    expect(await expectProven(space, synced)).toMatchObject({ slot_count: SLOTS, unknown_slot_count: SLOTS - 40 });
  });

  test('a follower heals at each checkpoint, redials a lost peer, and refetches without one', async (context) => {
    const space = testWorkspace(context);
    let isLying = false;
    const peer = await relay(context, (code, fields) => {
      if (isLying && code === CODES.nodes) fields[1][0][40] ^= 1;
    });
    const follower = space.start([...syncOn(plain, peer), '--follow', '--every', 1]);
    context.onTestFailed(() => console.log(follower.output.stderr));
    async function advance(transactions) {
      await chain.send(transactions);
      const number = await chain.head();
      const isPublished = async () => expect((await space.ok('show', 'latest')).header.number).toBe(number);
      await vi.waitFor(isPublished, { timeout: 60_000, interval: 300 });
      const shown = await space.ok('show', 'latest');
      await expectProven(space, shown);
      return shown.sources[0].kind;
    }
    await advance([]);
    expect(await advance(chain.trade(30))).toBe('snap');
    peer.cut();
    expect(await advance(chain.trade(30))).toBe('snap');
    isLying = true;
    expect(await advance([writing(SLOTS / 2, 1, 5)])).toBe('proofs');
    expect(follower.output.stderr).toContain('sent a trie node that does not match its hash');
    expect(peer.seen.ids).toHaveLength(2);
  });

  test('an account that loses all its storage, and gains some again, advances', async (context) => {
    const space = testWorkspace(context);
    const sync = async (...transactions) => {
      await chain.send(transactions);
      const synced = await space.ok(
        'sync',
        '--accounts',
        OTHER,
        '--no-extras',
        '--rpc',
        plain.url,
        ...peerFlags([chain]),
      );
      return (await expectProven(space, synced, OTHER)).slot_count;
    };
    expect(await sync(writing(0, 700, 1, OTHER), writing(700, 700, 1, OTHER))).toBe(1400);
    expect(await sync(writing(0, 700, 0, OTHER), writing(700, 700, 0, OTHER))).toBe(0);
    expect(await sync(writing(0, 2, 1, OTHER))).toBe(2);
  });

  const UNPROVEN = 'sent slots that do not match their proof';
  const LIES = {
    'an altered value': [(fields) => fields[1][0][5].splice(1, 1, RLP.encode(1)), UNPROVEN],
    'an omitted slot': [(fields) => fields[1][0].splice(5, 1), UNPROVEN],
    'an omitted proof': [(fields) => fields[2].splice(0), UNPROVEN],
    'a value that is too long': [(fields) => fields[1][0][5].splice(1, 1, RLP.encode(2n ** 256n)), 'malformed'],
    'the reply to another request': [(fields) => fields.splice(0, 1, 1000), 'malformed'],
    'an oversized reply': [(fields) => fields[2].push(Buffer.alloc(4 << 20)), 'oversized'],
  };

  test.for(Object.entries(LIES))('%s publishes nothing', async ([, [lie, words]], context) => {
    const space = testWorkspace(context);
    const liar = await relay(context, onRanges(lie, 2));
    expect(await space.fails(5, ...snapOnly(liar))).toContain(words);
    expect((await space.ok('list')).checkpoints).toEqual([]);
    expect(liar.seen.ids).toHaveLength(1);
  });

  test('a peer that lies is dropped, and another does the work', async (context) => {
    const space = testWorkspace(context);
    const liar = await relay(context, onRanges(LIES['an omitted slot'][0]));
    const { code, stdout, stderr } = await space.run(syncOn(plain, liar, chain));
    expect(code, stderr).toBe(0);
    expect(stderr).toContain(`Going on with the other peers: the peer at ${parseEnode(liar.enode).name} ${UNPROVEN}.`);
    await expectProven(space, JSON.parse(stdout));
  });

  test('healing that never gains on the chain ends, and says so', async (context) => {
    const space = testWorkspace(context);
    const onRange = tradingOnce();
    // Each block leaves the window as soon as its trie's root has been sent.
    const peer = await relay(context, async (code, fields) => {
      await onRange(code, fields);
      if (code !== CODES.nodes || fields[1].length === 1) return;
      fields[1].splice(0);
      await chain.send(chain.trade(1));
    });
    expect(await space.fails(5, ...snapOnly(peer))).toContain(`${LARGE} changes faster than the peers can heal it`);
  });

  test('damaged files of an interrupted download are fetched again or healed', async (context) => {
    const space = testWorkspace(context);
    await space.fails(5, ...snapOnly(await relay(context, onRanges(LIES['an omitted slot'][0], 4))));
    const folder = join(space.home, 'work', space.database, 'snap', `1337-${LARGE}`);
    const [zeroed, cut, changed] = readdirSync(folder).map((name) => join(folder, name));
    writeFileSync(zeroed, Buffer.alloc(970));
    truncateSync(cut, 97 * 100);
    writeFileSync(changed, readFileSync(changed).fill(1, 32, 40));
    writeFileSync(join(folder, 'notes.txt'), 'not a range');
    const synced = await space.ok(...snapOnly(chain));
    expect(await expectProven(space, synced)).toMatchObject({ slot_count: SLOTS });
  });

  test('each peer that cannot serve is named with its reason', async (context) => {
    const nodes = await Promise.all([
      startGethNode(chain.genesis, { args: ['--maxpeers=0'] }),
      startGethNode({ ...chain.genesis, extraData: '0x01' }),
      startGethNode(chain.genesis),
    ]);
    for (const { close } of nodes) context.onTestFinished(close);
    const [full, foreign, behind] = nodes;
    const { id, port } = parseEnode(chain.enode);
    const troubles = [
      [full, /is full .*admin_addTrustedPeer with enode:\/\/\w{128}/],
      [foreign, 'is on another chain than --rpc'],
      [behind, /does not have block \d+/],
      [
        await relay(context, (code, fields) => {
          if (code === CODES.hello) fields[2] = fields[2].filter(([name]) => Buffer.from(name).toString() !== 'snap');
        }),
        'does not offer snap/1',
      ],
      [
        await relay(
          context,
          onRanges(() => false),
        ),
        'did not answer in 20 s',
      ],
      [
        await relay(
          context,
          onRanges((fields) => fields[1].splice(0)),
        ),
        'has sent next to nothing for 20 s',
      ],
      [
        await relay(
          context,
          onRanges((fields) => fields.splice(1, 2, [], [])),
        ),
        'does not serve its state',
      ],
      [{ enode: enodeAt(parseEnode(full.enode).id, port) }, 'check the key and the port'],
      [{ enode: enodeAt(id, (await freePorts(1))[0]) }, 'cannot be reached (ECONNREFUSED)'],
    ];
    const fails = async ([peer, reason]) => {
      const own = testWorkspace(context);
      const message = await own.fails(5, ...snapOnly(peer));
      expect(message).toContain(`the peer at ${parseEnode(peer.enode).name} `);
      expect(message).toMatch(reason);
    };
    await Promise.all(troubles.map(fails));
  });

  test('bad flags are refused before anything is dialled', async (context) => {
    const { fails } = testWorkspace(context);
    const withPeer = (enode) => fails(2, ...syncOn(plain, { enode }));
    expect(await withPeer('127.0.0.1:30303')).toContain('enode://KEY@HOST:PORT');
    expect(await withPeer(chain.enode.replace(/\w@/, '@'))).toContain('128 hex digits');
    expect(await withPeer(chain.enode.replace(/\w{8}@/, '00000000@'))).toContain('mistyped key');
    expect(await fails(2, ...snapOnly())).toContain('--peer');
    expect(await fails(2, ...snapOnly(chain), '--require-slots')).toContain('no raw slots');
    expect(await fails(2, ...syncOn(plain, ...Array(17).fill(chain)))).toContain('at most 16');
  });
});
