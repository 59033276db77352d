import { describe, expect, test } from 'vitest';
import { captureProofs, openRpc } from '../../src/index.js';
import { openLightClient } from '../../src/proofs/consensus/light-client.js';
import { epochPart } from '../support/bsc-genesis.mjs';
import { word } from '../support/hex.mjs';
import { ACCOUNT, canceller, DAY, serveVotes, VotingChain, validators } from '../support/voting-chain.js';
import { testWorkspace } from '../support/workspace.js';

const OLD = validators(1, 2, 3, 4, 5, 6);
/** Four of the six stay, which is a quorum of both. */
const NEW = validators(3, 4, 5, 6, 7, 8);
const STRANGERS = validators(11, 12, 13, 14, 15, 16);
/** Block 200 names the new set. The old one signs (6 / 2 + 1) * 4 more blocks. */
const SWITCH = 216;
const TRUSTED = 5;

/** A chain just before its first change of the set. */
async function chainBefore(next = NEW, finalizesEpochs = true) {
  const chain = new VotingChain(OLD);
  await chain.mineTo(199);
  return Object.assign(chain, { set: next, finalizesEpochs });
}

async function clientOn(context, chain, trusted = TRUSTED, options = {}) {
  const node = await serveVotes(context, chain);
  const trustedHash = chain.headers[trusted].hash;
  return { node, client: await openLightClient({ rpc: openRpc(node.url), chainId: 56, trustedHash, ...options }) };
}
const newestOf = async (context, chain, trusted = TRUSTED) =>
  (await clientOn(context, chain, trusted)).client.newestFinal();

describe.concurrent('capture-proofs refuses with exit code 3', () => {
  const early = async (votes) => {
    const chain = new VotingChain(OLD);
    await chain.finalize(20, votes);
    return chain;
  };
  const around = async (block, set) => {
    const chain = await chainBefore();
    await chain.finalize(block, { set });
    return chain;
  };
  const cancelling = async (block) => {
    const rogue = canceller(9, OLD);
    const chain = await chainBefore([...OLD, rogue], false);
    await chain.finalize(block, { signers: [rogue] });
    if (block < SWITCH) await chain.finalize(SWITCH + 5, { signers: [rogue] });
    return chain;
  };
  const unlinkedEpoch = async () => {
    const [chain, forged] = [await chainBefore(NEW, false), await chainBefore(STRANGERS)];
    await chain.finalize(200, { set: OLD });
    await chain.mineTo(SWITCH + 5);
    await forged.mineTo(200);
    await chain.vote({ set: STRANGERS });
    const real = chain.headers[200];
    chain.headers[200] = forged.headers[200];
    // It can still be had by its hash.
    chain.headers[100] = real;
    return chain;
  };
  const strangersEpoch = async () => {
    const chain = await chainBefore(STRANGERS, false);
    await chain.finalize(200);
    await chain.finalize(SWITCH + 5);
    return chain;
  };
  const liesAboutFinalized = async () => {
    const chain = await early({});
    await chain.mineTo(30);
    return Object.assign(chain, { finalized: 28 });
  };
  test.for([
    [
      'headers that link to the trusted block but are signed by other keys',
      () => early({ set: STRANGERS }),
      'bad_votes',
    ],
    ['too few votes', () => early({ voters: [0, 2, 5] }), 'too_few_votes'],
    ['too few votes, with bits beyond the set', () => early({ voters: [0, 2, 5, 6, 7] }), 'too_few_votes'],
    ['a voter who did not sign', () => early({ signers: OLD.slice(1) }), 'bad_votes'],
    ['votes that justify but do not finalize', () => early({ span: 2 }), 'unproven_finality'],
    ['a finalized block that no votes follow', liesAboutFinalized, 'unproven_finality'],
    ['the new set, one block before the switch', () => around(SWITCH - 2, NEW), 'bad_votes'],
    ['the old set, at the switch', () => around(SWITCH - 1, OLD), 'bad_votes'],
    ['a set that finalizes its own epoch', strangersEpoch, 'bad_votes'],
    ['an epoch header other than the one that was finalized', unlinkedEpoch, 'wrong_block'],
    ['a made-up key that cancels the others, before the switch', () => cancelling(200), 'bad_votes'],
    ['a made-up key that cancels the others, after the switch', () => cancelling(SWITCH), 'unproven_validators'],
  ] as const)('%s', async ([, make, code], context) => {
    const chain = await make();
    const { url } = await serveVotes(context, chain);
    const flags = ['--rpc', url, '--output', 'proofs.json', '--trusted-hash', chain.headers[TRUSTED].hash, '--json'];
    const ran = await testWorkspace(context).run(['capture-proofs', '--accounts', ACCOUNT, ...flags]);
    context.expect([ran.code, JSON.parse(ran.stdout).error?.code], ran.stderr).toEqual([3, code]);
  });
});

describe('the light client', () => {
  test('would be fooled by the cancelling key, had the trusted validators named it', async (t) => {
    const rogue = canceller(9, OLD);
    const chain = await chainBefore([...OLD, rogue]);
    const final = await chain.finalize(SWITCH, { signers: [rogue] });
    expect(await newestOf(t, chain)).toEqual(final);
  });

  test('takes a bare quorum', async (t) => {
    const chain = new VotingChain(OLD);
    const final = await chain.finalize(20, { voters: [0, 2, 3, 5] });
    expect(await newestOf(t, chain)).toEqual(final);
  });

  test.for([TRUSTED, 200, 207, SWITCH - 2])('changes the set at the exact block, from block %i', async (trusted, t) => {
    const chain = await chainBefore();
    const last = await chain.finalize(SWITCH - 2, { set: OLD });
    const { client } = await clientOn(t, chain, trusted);
    expect(await client.newestFinal()).toEqual(last);
    const first = await chain.vote({ set: NEW });
    expect(await client.newestFinal()).toEqual(first);
    expect(await newestOf(t, chain, SWITCH - 1)).toEqual(first);
  });

  test("does not let the trusted block's own set sign before its switch", async (t) => {
    const chain = await chainBefore();
    await chain.finalize(210, { set: NEW });
    await expect(newestOf(t, chain, 203)).rejects.toMatchObject({ code: 'bad_votes' });
  });

  test('links an epoch to a later block where its own votes are missing', async (t) => {
    const chain = await chainBefore(NEW, false);
    await chain.finalize(203, { set: OLD, span: 2 });
    await chain.finalize(209, { set: OLD });
    const final = await chain.finalize(SWITCH + 5);
    expect(await newestOf(t, chain)).toEqual(final);
  });

  test('after a stall across the switch, needs a quorum of the old set and no voter that it does not know', async (t) => {
    const stalled = async (set, voters) => {
      const chain = await chainBefore(set, false);
      await chain.finalize(SWITCH + 5, { voters });
      return newestOf(t, chain).then(
        ({ number }) => number,
        ({ code }) => code,
      );
    };
    const outcomes = [stalled(NEW, [0, 1, 2, 3]), stalled(NEW, [0, 1, 2, 3, 4]), stalled(OLD.slice(0, 3), [0, 1, 2])];
    expect(await Promise.all(outcomes)).toEqual([SWITCH + 5, 'unproven_validators', 'unproven_validators']);
  });

  test('follows a lone validator, whose successor signs from the very next block', async (t) => {
    const chain = Object.assign(new VotingChain(validators(1)), { turnLength: 1 });
    const final = await chain.finalize(410);
    expect(await newestOf(t, chain)).toEqual(final);
  });

  test("reads no header before the trusted block's epoch once that is over", async (t) => {
    const chain = new VotingChain(OLD);
    const final = await chain.finalize(450);
    const { client, node } = await clientOn(t, chain, 203);
    expect(await client.newestFinal()).toEqual(final);
    const numbers = node.calls.map(({ params }) => Number(params[0])).filter((number) => number <= chain.head);
    expect(numbers).toEqual([202, 201, 200, 400, 402]);
  });

  test('asks for two headers an epoch, keeps what it has proven, and needs three requests for the next block', async (t) => {
    const chain = await chainBefore();
    const epochs = [200, 400, 500, 1000, 2000];
    for (const [at, epoch] of epochs.entries()) {
      chain.set = validators(...[1, 2, 3].map((number) => 10 * at + number));
      await chain.mineTo(epoch + 2);
    }
    const final = await chain.finalize(2100);
    const saved = [];
    const save = async (next) => saved.push(JSON.stringify(next));
    const { client, node } = await clientOn(t, chain, 0, { save });
    expect(await client.newestFinal()).toEqual(final);
    const numbers = node.calls.map(({ params }) => Number(params[0])).filter((number) => number <= chain.head);
    expect(numbers).toEqual(epochs.flatMap((epoch) => [epoch, epoch + 2]));

    const next = await chain.finalize(2200);
    const resumed = await clientOn(t, chain, 0, { state: JSON.parse(saved.at(-1)) });
    expect(await resumed.client.newestFinal()).toEqual(next);
    await resumed.client.assertFinal(next);
    expect(resumed.node.calls.map(({ params }) => params[0])).toEqual(['latest', 'finalized', next.hash]);
  });

  test('goes by the votes where the node calls a later or an earlier block finalized, and never goes back', async (t) => {
    const chain = new VotingChain(OLD);
    await chain.finalize(19);
    const final = await chain.vote();
    for (const finalized of [final.number + 1, 0])
      expect(await newestOf(t, Object.assign(chain, { finalized }))).toEqual(final);
    const { client } = await clientOn(t, chain);
    await client.newestFinal();
    chain.reorganize(chain.head - 1);
    expect(await client.newestFinal()).toEqual(final);
  });

  test.for([
    ['an epoch without validators', 200, ''],
    ['an epoch without a turn length', 200, epochPart(NEW, 4).slice(0, -2)],
    ['validators out of order', 200, `02${epochPart([NEW[1]], 1).slice(2, -2)}${epochPart([NEW[0]], 1).slice(2)}`],
    ['a field after the turn length', 200, `${epochPart(NEW, 4)}07`],
    ['turns longer than an epoch', 200, epochPart(NEW, 60)],
    ['votes of another shape', 202, 'c3010203'],
  ] as const)('fails closed on %s', async ([, number, extra], t) => {
    const chain = await chainBefore(NEW, number === 200);
    await chain.mineTo(number - 1);
    chain.nextExtra = extra;
    await chain.finalize(SWITCH + 5);
    await expect(newestOf(t, chain)).rejects.toMatchObject({
      code: 'unknown_consensus',
      exitCode: 3,
      message: expect.stringContaining('a header layout or rule that this release does not know'),
    });
  });

  test('asks for a new hash once the trusted block is more than three days old', async (t) => {
    const chain = new VotingChain(OLD, Math.floor(Date.now() / 1000) - 3 * DAY - 60);
    await chain.mineTo(10);
    chain.time += 600;
    const final = await chain.finalize(20);
    await expect(newestOf(t, chain)).rejects.toMatchObject({ code: 'trust_expired', exitCode: 4 });
    expect(await newestOf(t, chain, 15)).toEqual(final);
  });
});

describe('captureProofs with a trusted hash', () => {
  const capture = (node, options) =>
    captureProofs(openRpc(node.url), { accounts: [ACCOUNT], extras: false, ...options });

  test('proves a named block, after the trusted one or before it, and refuses a rival in its place', async (t) => {
    const chain = await chainBefore();
    await chain.finalize(SWITCH + 30);
    const node = await serveVotes(t, chain);
    const trustedHash = chain.headers[150].hash;
    for (const block of [120, 170, SWITCH + 10]) {
      const bundle = await capture(node, { trustedHash, block });
      expect(bundle).toMatchObject({ headerTrust: 'consensus', header: chain.headers[block] });
    }
    const rival = new VotingChain(STRANGERS);
    await rival.mineTo(170);
    chain.headers[170] = rival.headers[170];
    await expect(capture(node, { trustedHash, block: 170 })).rejects.toMatchObject({ code: 'wrong_block' });
  });

  test('checks an expected hash as well', async (t) => {
    const chain = new VotingChain(OLD);
    const { hash } = await chain.finalize(20);
    const [node, trustedHash] = [await serveVotes(t, chain), chain.headers[TRUSTED].hash];
    expect((await capture(node, { trustedHash, expectedHash: hash })).headerTrust).toBe('consensus');
    await expect(capture(node, { trustedHash, expectedHash: word(1) })).rejects.toMatchObject({
      code: 'unexpected_hash',
    });
  });

  test('refuses another chain, a hash that the node lacks, and text that is no hash', async (t) => {
    const chain = new VotingChain(OLD);
    const { hash } = await chain.finalize(20);
    const node = await serveVotes(t, chain);
    await expect(capture(node, { trustedHash: word(1) })).rejects.toThrow('does not have the trusted block');
    await expect(capture(node, { trustedHash: '' })).rejects.toMatchObject({ code: 'bad_hash' });
    node.state.chainId = 1;
    await expect(capture(node, { trustedHash: hash })).rejects.toMatchObject({ code: 'no_light_client', exitCode: 2 });
  });
});
