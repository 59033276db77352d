// What nodes, peers and the Portal send, besides proofs.
import { RLP } from '@ethereumjs/rlp';
import { beforeAll, describe, expect, test } from 'vitest';
import { EvmStateError } from '../../src/chain/errors.js';
import { keccak, toBytes, toHex } from '../../src/chain/hex.js';
import { Emitters, proveLogs } from '../../src/events/proven/block-logs.js';
import { RlpReader } from '../../src/net/p2p/rlp-reader.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { readReply } from '../../src/net/rpc/replies.js';
import { requestPage, toLeaves } from '../../src/onboard/range/page.js';
import { checkRange, DEPTH, originOf } from '../../src/onboard/snap/range.js';
import { readExtraData } from '../../src/proofs/consensus/bsc/extra-data.js';
import { assertVotes } from '../../src/proofs/consensus/bsc/votes.js';
import { requestTransactions } from '../../src/proofs/transactions.js';
import { parseLine } from '../../src/sources/portal/state-diffs.js';
import { PRESTATE_DIFF, parseBlockTrace } from '../../src/sources/rpc/prestate.js';
import { payloadOf, rlpItems } from '../../src/trie/hex-rlp.js';
import { LEAF_BYTES } from '../../src/trie/leaves.js';
import { callNode, mineBlock, startAnvil } from '../support/anvil.js';
import { epochPart } from '../support/bsc-genesis.mjs';
import { EMITTER, EMITTERS, logging } from '../support/emitter.mjs';
import { STORE_CODE, write } from '../support/geth-contracts.mjs';
import { address, CHAIN, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { unpackChanges } from '../support/unpack-changes.js';
import { attestation, validators } from '../support/votes.mjs';
import { VotingChain } from '../support/voting-chain.js';
import { attempt, damaged, damagedJson, damagedText, fuzz } from './fuzz.js';

const WORD = /^0x[0-9a-f]{64}$/;
const STORE = address(0x570e);
/** Null is left out, since a client waits for a second before it believes one. */
const damagedReply = (random, reply) => damagedJson(random, reply) ?? {};

test('both readers of RLP agree with a library on what they accept', async () => {
  const outcomes = await fuzz('RLP', 3000, async (random) => {
    const { below, bytes, list, pick } = random;
    const input = damaged(random, RLP.encode(list(below(5), () => bytes(pick([0, 1, 1, 32, 55, 56, 300])))));
    const orNothing = async (read) => read();
    const decoded = await orNothing(() => RLP.decode(input)).catch(() => {});
    const truth = Array.isArray(decoded) && !decoded.some(Array.isArray) ? decoded.map((one) => toHex(one)) : undefined;

    const hex = toHex(input);
    const items = await orNothing(() => rlpItems(hex)).catch(({ message }) => void expect(message).toMatch(/^The RLP/));
    expect(items?.some(({ isList }) => isList) ? undefined : items?.map((item) => payloadOf(hex, item))).toEqual(truth);
    // A peer's reader takes what is not canonical too, since all that it reads is then checked against a hash.
    const read = await attempt(() => new RlpReader(input).strings(1000).map((one) => toHex(one)));
    if (truth) expect(read).toEqual({ value: truth });
    return read;
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
});

test('a damaged JSON-RPC reply gives a call its own result, or a named error', async () => {
  const batch = [
    { jsonrpc: '2.0', id: 1, result: { number: '0x1' } },
    { jsonrpc: '2.0', id: 2, error: { code: -32005, message: 'rate limit', data: [1] } },
    { id: 3, error: 'missing trie node' },
  ];
  const outcomes = await fuzz('JSON-RPC replies', 1500, (random) => {
    const { below, pick } = random;
    const sent = pick([batch, ...batch]);
    const text = below(2) ? JSON.stringify(damagedJson(random, sent)) : damagedText(random, JSON.stringify(sent));
    const call = { id: 1 + below(3), method: pick(['eth_getProof', 'eth_getLogs', 'eth_chainId']), params: [] };
    const reply = { status: pick([200, 200, 200, 400, 403, 404, 429, 500, 503]), text, retryAfterMs: 0 };
    const { result, error, batchRefused } = readReply(reply, 'The node', below(2) === 0)(call);
    if (batchRefused) return { refusal: 'batch' };
    if (error) return expect(error).toBeInstanceOf(EvmStateError) && { refusal: error.code };
    const own = [JSON.parse(text)].flat().filter((item) => `${item.id}` === `${call.id}`);
    expect(own.map((item) => item.result)).toContainEqual(result);
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_reply', 'rpc_error', 'rpc_throttled']));
});

describe("a real node's damaged reply", () => {
  let [replies, header] = [];
  beforeAll(async () => {
    const { url, close } = await startAnvil(['--hardfork', 'prague']);
    await callNode(url, 'anvil_setCode', EMITTERS[0], EMITTER);
    await callNode(url, 'anvil_setCode', STORE, STORE_CODE);
    const accessList = [{ address: STORE, storageKeys: [word(1)] }];
    const calls = [logging(EMITTERS[0], [1, 2], '0xab'), { to: STORE, data: write(slots(2)), accessList }];
    const [{ blockHash }] = await mineBlock(url, calls);
    replies = {
      eth_getBlockByHash: await callNode(url, 'eth_getBlockByHash', blockHash, true),
      eth_getBlockReceipts: await callNode(url, 'eth_getBlockReceipts', blockHash),
      trace: await callNode(url, 'debug_traceBlockByHash', blockHash, PRESTATE_DIFF),
    };
    header = headerFromBlock(replies.eth_getBlockByHash);
    await close();
  });
  const nodeOf = (own) => ({ request: async (method) => own[method] ?? replies[method] ?? '0x' });
  const damagedBlock = (random) => {
    const transactions = damagedJson(random, replies.eth_getBlockByHash.transactions);
    return { eth_getBlockByHash: { transactions } };
  };

  test('gives the true logs or none', async () => {
    const logsOf = (own) => proveLogs(nodeOf(own), header, new Emitters(EMITTERS));
    const truth = await logsOf({});
    expect(truth).toHaveLength(2);
    const outcomes = await fuzz('receipts', 1000, async (random) => {
      const receipts = { eth_getBlockReceipts: damagedReply(random, replies.eth_getBlockReceipts) };
      const result = await attempt(() => logsOf(random.below(3) ? receipts : damagedBlock(random)));
      if (result.value) expect(result.value).toEqual(truth);
      return result;
    });
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_receipts', 'bad_reply']));
  });

  test('gives the true transactions or none', async () => {
    const hashes = replies.eth_getBlockByHash.transactions.map(({ hash }) => hash);
    const outcomes = await fuzz('transactions', 600, async (random) => {
      const transactions = await requestTransactions(nodeOf(damagedBlock(random)), header);
      if (!transactions) return { refusal: 'left out' };
      expect(transactions.map((one) => keccak(toBytes(one)))).toEqual(hashes);
    });
    expect(outcomes).toEqual(['accepted', 'left out']);
  });

  test('gives a trace of whole words, of the chosen account alone', async () => {
    const block = { number: 1, transactions: replies.trace.map(({ txHash }) => txHash) };
    const outcomes = await fuzz('traces', 1000, async (random) => {
      const result = await attempt(() => parseBlockTrace(damagedJson(random, replies.trace), block, new Set([STORE])));
      for (const [account, diffs] of result.value ?? []) {
        const words = diffs.flatMap(Object.values).flatMap(({ storage }) => storage.flat());
        expect([account, words.filter((one) => !WORD.test(one))]).toEqual([STORE, []]);
      }
      return result;
    });
    expect(outcomes).toEqual(['accepted', 'bad_reply', 'incomplete_trace']);
  });
});

test('a damaged page of a dump is refused, or names only slots that hash to their keys', async () => {
  const entries = slots(3).map(([slot, value]) => [hashedSlot(word(slot)), { key: word(slot), value: word(value) }]);
  const page = { storage: Object.fromEntries(entries), nextKey: word(9) };
  const outcomes = await fuzz('dump pages', 600, (random) =>
    attempt(async () => {
      const rpc = { request: async () => damagedReply(random, page) };
      const { entries } = await requestPage(rpc, word(1), STORE, '0x', 9);
      expect(toLeaves(STORE, entries)).toHaveLength(entries.length * LEAF_BYTES);
      for (const { slot, hashedSlot: key } of entries) if (slot) expect(hashedSlot(slot)).toBe(key);
    }),
  );
  expect(outcomes).toEqual(['accepted', 'bad_reply', 'wrong_preimage']);
});

test("a damaged line of the Portal is refused, or gives whole records of the chosen account's", async () => {
  const row = (key, kind, next) => ({ transactionIndex: 0, address: STORE, key, kind, next });
  const line = {
    header: { number: 5, hash: word(5), parentHash: word(4), stateRoot: word(9), timestamp: 7 },
    stateDiffs: [
      row(word(1), '*', word(2)),
      row('0x3', '-'),
      ...['balance', 'nonce', 'code'].map((key) => row(key, '+', '0x60')),
    ],
  };
  const outcomes = await fuzz('portal lines', 1500, async (random) => {
    const text = random.below(3)
      ? JSON.stringify(damagedJson(random, line))
      : damagedText(random, JSON.stringify(line));
    const result = await attempt(() => parseLine(text, CHAIN, new Set([STORE])));
    if (result.refusal) return result;
    const changes = unpackChanges(result.value);
    for (const entry of Object.values(changes).flat()) expect(entry.address ?? entry).toBe(STORE);
    const values = (JSON.parse(text).stateDiffs ?? []).map(({ next }) => BigInt(next?.replace('0x', '0x0') ?? 0));
    for (const { value } of changes.storage) expect([0n, ...values]).toContain(BigInt(value));
  });
  expect(outcomes).toEqual(['accepted', 'bad_reply']);
});

test('a range with damaged slots or edges is refused, or gives every true slot that it covers', async () => {
  const chain = new ModelChain();
  await chain.mine({ address: STORE, storage: slots(40) });
  const [[account], all] = [(await chain.bundle([STORE])).accounts, chain.entries(STORE)];
  const proofs = await chain.storageProofs(
    STORE,
    all.map(({ slot }) => slot),
  );
  const bucketOf = ({ hashed_slot }) => Number.parseInt(hashed_slot.slice(2, 2 + DEPTH), 16);
  const outcomes = await fuzz('partial ranges', 600, async (random) => {
    const { below, pick } = random;
    const [from, to] = [1 + below(20), 21 + below(19)];
    const first = bucketOf(all[from]);
    const sent = all.slice(from, to + 1).map(({ hashed_slot, value }) => [hashed_slot, RLP.encode(BigInt(value))]);
    const proof = [from - 1, from, to].flatMap((at) => proofs[at].proof).map(toBytes);
    const list = pick([sent, proof]);
    const at = below(list.length);
    const altered = list === proof ? damaged(random, proof[at]) : [sent[at][0], damaged(random, sent[at][1])];
    list.splice(at, pick([1, 1, 2, list.length]), ...pick([[], [altered], [pick(list)]]));
    const reply = { slots: new RlpReader(Buffer.from(RLP.encode(sent))).list(), proof };
    const result = await attempt(() => checkRange(account, first, reply));
    if (result.refusal) return result;
    const { leaves, end } = result.value;
    const got = slots(leaves.length / LEAF_BYTES).map(([n]) => toHex(leaves, n * LEAF_BYTES, n * LEAF_BYTES + 64));
    const due = all.filter(({ hashed_slot }) => hashed_slot.slice(2) >= originOf(first));
    expect(got).toEqual(due.slice(0, got.length).map(({ hashed_slot, value }) => hashed_slot + value.slice(2)));
    expect(due.slice(got.length).filter((entry) => bucketOf(entry) < end)).toEqual([]);
  });
  expect(outcomes).toEqual(['accepted', 'peer_failed']);
});

describe("BSC's votes", () => {
  const set = validators(1, 2, 3);
  const keys = set.map(({ voteKey }) => voteKey);
  let [chain, votes] = [];
  beforeAll(async () => {
    chain = new VotingChain(set);
    await chain.mineTo(3);
    votes = attestation(chain.headers[1], chain.headers[2], [0, 1, 2], set);
  });
  function read(extra) {
    const items = RLP.decode(chain.headers[3].rlp).with(12, Buffer.concat([Buffer.alloc(32), extra, Buffer.alloc(65)]));
    return attempt(() => readExtraData(56, { ...chain.headers[3], rlp: toHex(RLP.encode(items)) }));
  }

  test('damaged extra data is refused, or gives only what its bytes hold', async () => {
    const outcomes = await fuzz('extra data', 1500, async (random) => {
      const extra = damaged(random, Buffer.from(random.pick(['', epochPart(set, 4)]) + votes, 'hex'));
      const result = await read(extra);
      const { set: named, attestation: found } = result.value ?? {};
      for (const key of named?.keys ?? []) expect(extra.includes(toBytes(key))).toBe(true);
      if (!found) return result;
      const vote = RLP.encode([found.source.number, found.source.hash, found.target.number, found.target.hash]);
      expect([extra.includes(vote), found.message]).toEqual([true, keccak(vote)]);
    });
    expect(outcomes).toEqual(['accepted', 'unknown_consensus']);
  });

  test('damaged votes prove nothing but the link that was signed', async () => {
    const { attestation: signed } = (await read(Buffer.from(votes, 'hex'))).value;
    await assertVotes(signed, { number: 0, keys });
    // As in BSC's client, a bit past the last validator names nobody.
    const counted = (link) => ({ ...link, voters: BigInt.asUintN(keys.length, link.voters) });
    const outcomes = await fuzz('votes', 60, async (random) => {
      const { value, refusal } = await read(damaged(random, Buffer.from(votes, 'hex')));
      if (!value?.attestation) return { refusal: refusal ?? 'none' };
      const result = await attempt(() => assertVotes(value.attestation, { number: 0, keys }));
      if (!result.refusal) expect(counted(value.attestation)).toEqual(counted(signed));
      return result;
    });
    expect(outcomes).toContain('bad_votes');
  });
});
