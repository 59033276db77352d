import { RLP } from '@ethereumjs/rlp';
import { secp256k1 } from '@noble/curves/secp256k1.js';
import { expect, test } from 'vitest';
import { idOf } from '../../src/net/p2p/enode.js';
import { Frames, MOST_FRAME_BYTES } from '../../src/net/p2p/frames.js';
import { beginHandshake, sealPacket } from '../../src/net/p2p/handshake.js';
import { RlpReader } from '../../src/net/p2p/rlp-reader.js';
import { checkRange } from '../../src/onboard/snap/range.js';
import { address } from '../support/hex.mjs';
import { hashedLeaves, oracleRoot, pack, storageEntries } from '../trie/tries.js';
import { attempt, damaged, fuzz, randomSource } from './fuzz.js';

/** The two ends of a session. */
function ends(random) {
  const [aes, mac, egress, ingress] = random.list(4, () => random.bytes(32));
  return Promise.all([
    Frames.open({ aes, mac, egress, ingress }),
    Frames.open({ aes, mac, egress: ingress, ingress: egress }),
  ]);
}

/** Feeds the bytes in pieces of any size. */
function receive(random, frames, bytes, received) {
  for (let at = 0; at < bytes.length; ) {
    const size = 1 + random.below(random.pick([3, 40, 5000]));
    for (const frame of frames.decode(bytes.subarray(at, at + size))) received.push(frame);
    at += size;
  }
}

const someMessages = (random) =>
  random.list(1 + random.below(4), () => ({
    code: random.below(random.pick([16, 300])),
    payload: random.bytes(random.below(random.pick([2, 40, 2000]))),
  }));

test('frames arrive whole however the stream is cut, and a damaged stream gives only frames that were sent', async () => {
  const outcomes = await fuzz('frames', 600, async (random) => {
    const [ours, theirs] = await ends(random);
    const sent = someMessages(random);
    const whole = Buffer.concat(sent.map(({ code, payload }) => theirs.encode(code, payload)));
    const isDamaged = random.below(4) > 0;
    const received = [];
    const outcome = await attempt(() => receive(random, ours, isDamaged ? damaged(random, whole) : whole, received));
    expect(received).toEqual(isDamaged ? sent.slice(0, received.length) : sent);
    return outcome;
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
});

test('a peer that has the keys cannot get more from a frame than a refusal', async () => {
  const outcomes = await fuzz('sealed frames', 600, async (random) => {
    const [ours, { egress }] = await ends(random);
    const body = random.bytes(16 * random.below(4));
    const plain = random.bytes(16);
    plain.writeUIntBE(random.pick([Math.max(body.length - random.below(16), 0), random.below(2 ** 24)]), 0, 3);
    const header = egress.cipher.update(plain);
    const start = Buffer.concat([header, egress.headerMac(header)]);
    const encrypted = egress.cipher.update(body);
    const outcome = await attempt(() => [...ours.decode(Buffer.concat([start, encrypted, egress.bodyMac(encrypted)]))]);
    if (plain.readUIntBE(0, 3) > MOST_FRAME_BYTES) expect(outcome).toEqual({ refusal: 'peer_failed' });
    for (const { payload } of outcome.value ?? []) expect(body.includes(payload)).toBe(true);
    return outcome;
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
});

test('damaged compression is refused or stays within its bound, and spoils no later message', async () => {
  const [frames] = await ends(randomSource('snappy'));
  const outcomes = await fuzz('snappy', 3000, async (random) => {
    const word = random.bytes(1 + random.below(80));
    const content = Buffer.concat(random.list(random.below(30), () => random.pick([word, random.bytes(9)])));
    const compressed = Buffer.from(frames.compress(content));
    const outcome = await attempt(() => frames.uncompress(damaged(random, compressed), 3000));
    expect(outcome.value?.length ?? 0).toBeLessThanOrEqual(3000);
    expect(frames.uncompress(compressed, 3000).equals(content)).toBe(true);
    return outcome;
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
  // A literal whose length, taken as signed, leads back to its own start.
  expect(() => frames.uncompress(Buffer.from('05fcfaffffff00000000', 'hex'), 3000)).toThrow('malformed');
});

test('a damaged range is refused, or gives the true slots', async () => {
  const leaves = hashedLeaves(20).map(({ key, value }) => ({ key, value }));
  const entries = storageEntries(leaves);
  const account = { address: address(1), storageRoot: await oracleRoot(entries) };
  const reply = RLP.encode(entries.map(({ key, value }) => [key, value]));
  const outcomes = await fuzz('ranges', 3000, async (random) => {
    const slots = () => new RlpReader(damaged(random, reply)).list();
    const outcome = await attempt(() => checkRange(account, 0, { slots: slots(), proof: [] }));
    if (outcome.value) expect(outcome.value.leaves).toEqual(pack(leaves));
    return outcome;
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
});

test('a damaged answer to the handshake is refused', async () => {
  const [ours, theirs] = [0, 1].map(() => secp256k1.utils.randomSecretKey());
  const { finish } = beginHandshake(ours, idOf(theirs));
  const answer = sealPacket(idOf(ours), [idOf(theirs), Buffer.alloc(32), 4]);
  const secrets = finish(answer);
  const outcomes = await fuzz('handshakes', 200, async (random) => {
    const outcome = await attempt(() => finish(damaged(random, answer)));
    if (outcome.value) expect(outcome.value).toEqual(secrets);
    return outcome;
  });
  expect(outcomes).toContain('peer_failed');
});
