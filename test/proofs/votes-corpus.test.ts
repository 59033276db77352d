import { RLP } from '@ethereumjs/rlp';
import { describe, expect, test, vi } from 'vitest';
import { decodeHeader, headerFields } from '../../src/chain/header.js';
import { toBytes, toHex } from '../../src/chain/hex.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { readExtraData } from '../../src/proofs/consensus/bsc/extra-data.js';
import { finalizes, nextEpoch, nextSwitch, votersOf } from '../../src/proofs/consensus/bsc/rules.js';
import { sealedFor } from '../../src/proofs/consensus/bsc/seal.js';
import { assertVotes } from '../../src/proofs/consensus/bsc/votes.js';
import { openLightClient } from '../../src/proofs/consensus/light-client.js';
import { corpusJson, hasCorpus } from '../support/corpus.js';
import { startRpcServer } from '../support/rpc-server.js';

describe.skipIf(!hasCorpus)("BSC's real headers", () => {
  const read = (name, otherwise) => (hasCorpus ? corpusJson(`bsc-finality/${name}.json`) : otherwise);
  const records = read('headers', []).flatMap(({ chainId, headers }) =>
    headers.map(({ rlp, attestation }) => ({ chainId, header: decodeHeader(rlp), expected: attestation })),
  );
  const sets = read('validator-sets', {});
  const setNamed = (name) => ({ number: 0, keys: sets[name].validators.map(({ blsKey }) => blsKey) });
  const recordAt = (number) => records.find(({ header }) => header.number === number);
  const extraAt = (number) => readExtraData(recordAt(number).chainId, recordAt(number).header);

  test('have the votes and the validators that the corpus lists, and a seal for their own chain', () => {
    expect(records).toHaveLength(68);
    for (const { chainId, header, expected } of records) {
      const { attestation: votes, set } = readExtraData(chainId, header);
      const found = votes && { source: votes.source.number, target: votes.target.number };
      expect(found).toEqual(expected ? { source: expected.source, target: expected.target } : undefined);
      expect(votes?.voters.toString(2).replaceAll('0', '').length).toBe(expected?.votes);
      const name = `epoch-${header.number}`;
      expect(set?.keys).toEqual(sets[name] && setNamed(name).keys);
      expect(sealedFor(header)).toBe(chainId);
    }
    expect([extraAt(39981000).set.turnLength, extraAt(45214600).set.turnLength]).toEqual([1, 4]);
    expect([31924106, 31924108].map((number) => finalizes(extraAt(number).attestation))).toEqual([true, false]);
  });

  test('verify wherever the set is known', async () => {
    const known = records.filter(({ expected }) => expected?.verifiesWith);
    expect(known).toHaveLength(53);
    for (const { header, expected } of known)
      await assertVotes(extraAt(header.number).attestation, setNamed(expected.verifiesWith));
  });

  test('do not verify with another message, voter, set or signature', async () => {
    const [votes, other] = [extraAt(31923640).attestation, extraAt(31923641).attestation];
    const set = setNamed('epoch-31923600');
    for (const [altered, keys] of [
      [{ ...votes, message: other.message }, set],
      [{ ...votes, signature: other.signature }, set],
      [{ ...votes, signature: `0xc0${'00'.repeat(95)}` }, set],
      [{ ...votes, voters: votes.voters & (votes.voters - 1n) }, set],
      // These include the validators whose key is all zeros.
      [{ ...votes, voters: 2n ** 21n - 1n }, set],
      [votes, setNamed('listed-45')],
    ])
      await expect(assertVotes(altered, keys)).rejects.toMatchObject({ code: 'bad_votes', exitCode: 3 });
  });

  test("change the set at the block that the rule gives, as the testnet's votes show", async () => {
    const { set } = extraAt(39981000);
    // The set before is not in the corpus. It is taken to have 8 validators too.
    expect(nextSwitch(97, { ...set, number: set.number - 200 })).toBe(39981005);
    const [before, after] = [extraAt(39981005).attestation, extraAt(39981006).attestation];
    expect([before.target.number, after.target.number]).toEqual([39981004, 39981005]);
    await assertVotes(after, set);
    await expect(assertVotes(before, set)).rejects.toMatchObject({ exitCode: 3 });
  });

  test('of an epoch after Fermi have a turn length, and votes that verify', async () => {
    const { number, extraData, voterKeys } = read('fermi-epoch-extra-data', {});
    const items = RLP.decode(toBytes(records[0].header.rlp)) as unknown[];
    Object.assign(items, { 8: number, 11: 1768900000, 12: extraData });
    const { set, attestation } = readExtraData(56, decodeHeader(toHex(RLP.encode(items as never))));
    expect([set.keys.length, set.turnLength, votersOf(attestation, set).length]).toEqual([21, 8, 19]);
    expect([nextEpoch(56, set), nextSwitch(56, set)]).toEqual([number + 1000, number + 1088]);
    await assertVotes({ ...attestation, voters: 2n ** 19n - 1n }, { number, keys: voterKeys });
  });

  async function clientOn({ onTestFinished }, head, options) {
    vi.useFakeTimers({ toFake: ['Date'], now: recordAt(head).header.timestamp * 1000, shouldAdvanceTime: true });
    const blockOf = (record) => (record && record.header.number <= head ? headerFields(record.header.rlp) : null);
    const node = await startRpcServer({
      eth_getBlockByNumber: (tag) => blockOf(recordAt({ latest: head, finalized: head - 1 }[tag] ?? Number(tag))),
      eth_getBlockByHash: (hash) => blockOf(records.find(({ header }) => header.hash === hash)),
    });
    onTestFinished(() => void vi.useRealTimers());
    onTestFinished(() => node.close());
    return openLightClient({ rpc: openRpc(node.url), chainId: 56, ...options });
  }

  test('lead from one set through an epoch to a block that the next set finalizes', async (t) => {
    const { timestamp, hash } = recordAt(31923600).header;
    const set = { ...setNamed('listed-45'), number: 31923400, timestamp, turnLength: 1 };
    const saved = [];
    const state = { set, floor: 31923500, time: timestamp, known: set.keys };
    const client = await clientOn(t, 31923650, { trustedHash: hash, state, save: async (next) => saved.push(next) });
    expect(await client.newestFinal()).toEqual(recordAt(31923648).header);
    expect(saved).toMatchObject([{ set: { number: 31923600, keys: setNamed('epoch-31923600').keys } }]);
  });

  test('expose a node that serves the testnet under the id of mainnet', async (t) => {
    const client = await clientOn(t, 45214605, { trustedHash: recordAt(45214600).header.hash });
    await expect(client.newestFinal()).rejects.toMatchObject({
      code: 'wrong_chain',
      message: expect.stringContaining('the trusted block is of chain bsc-testnet (97)'),
    });
  });
});
