import { RLP } from '@ethereumjs/rlp';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ALL_KINDS, packBlockState } from '../../src/chain/block-state.js';
import { EMPTY_ROOT, ZERO_HASH } from '../../src/chain/hex.js';
import { HISTORY, historySlots } from '../../src/chain/rules/fork-reads.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { importExport } from '../../src/export/import-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { RpcError } from '../../src/net/rpc/rpc.js';
import { stateChecksum } from '../../src/proofs/bundle.js';
import { captureProofs } from '../../src/proofs/capture.js';
import { ingest } from '../../src/runner/ingest.js';
import { withUpstream } from '../../src/state/upstream.js';
import { openExportView } from '../support/export-view.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { address, CHAIN, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const [LARGE, SMALL, ABSENT, OTHER, FRESH, LATE] = [1, 2, 3, 4, 5, 6].map((n) => address(0xa000 + n));
const TRACKED = [LARGE, SMALL, ABSENT];
/** Their hashes share eight nibbles, so their leaves are short enough to stand inside their branch. */
const TWINS = [40364, 105566];
const alloc = {
  [LARGE]: { code: '0x6001', storage: slots(5000) },
  [SMALL]: { code: '0x6002', balance: 9, storage: [...slots(3), ...TWINS.map((slot) => [slot, 1])] },
  [OTHER]: { code: '0x6003', nonce: 4, storage: slots(50, 0, (slot) => slot + 77) },
  [FRESH]: { code: '0x6004', storage: slots(5, 0, () => 8) },
  [LATE]: { code: '0x6005', storage: slots(5, 0, () => 9) },
};

describe.skipIf(!hasGeth)('on a real geth', () => {
  let geth;
  let space;
  let bundle;
  let view;

  beforeAll(async () => {
    space = workspace();
    geth = await startGeth({ alloc });
    await geth.mineEmpty(12);
    bundle = await captureProofs(openRpc(geth.url), { accounts: TRACKED, confirmations: 0 });
    // No trace shows genesis storage, so one block brings all of it.
    const storage = [LARGE, SMALL].flatMap((address) =>
      alloc[address].storage.map(([slot, value]) => ({ address, slot: word(slot), value: word(value) })),
    );
    const block = packBlockState(bundle.header, ALL_KINDS, {
      storage,
      balances: [],
      nonces: [],
      codes: [],
      deleted: [],
    });
    const source = {
      name: 'files',
      finality: 'finalized',
      async *blocks() {
        yield block;
      },
    };
    await ingest(space.store, { chain: CHAIN, accounts: TRACKED, startBlock: bundle.header.number, source });
    view = await openCheckpointView(space.store, await createCheckpoint(space.store, { bundle }));
  });
  afterAll(() => Promise.all([geth.close(), space.close()]));

  async function expectGethProofs(view, account, keys) {
    const expected = await geth.call('eth_getProof', account, keys, view.header.hash);
    expect(await view.account(account)).toMatchObject({
      proof: expected.accountProof,
      nonce: BigInt(expected.nonce),
      balance: BigInt(expected.balance),
      code: await geth.call('eth_getCode', account, view.header.hash),
    });
    for (const { key, value, proof } of expected.storageProof) {
      expect(await view.storageProof(account, key)).toEqual({ value: word(value), proof });
      expect(await view.storageAt(account, key)).toBe(word(value));
    }
  }

  /** geth, with `change` between it and the caller. */
  function through(change = (reply, _params) => reply) {
    const calls = [];
    const request = async (method, params) => {
      calls.push(method);
      return change(await geth.call(method, ...params), params);
    };
    return { calls, request };
  }

  test("proofs of present and absent slots are geth's, byte for byte", async () => {
    const keys = slots(60, 4970).map(([slot]) => word(slot));
    for (const account of TRACKED) await expectGethProofs(view, account, [0, 1, ...TWINS].map(word).concat(keys));
    const { proof } = await view.storageProof(SMALL, word(TWINS[0]));
    expect(RLP.decode(proof.at(-1)).filter(Array.isArray)).toHaveLength(2);
  });

  test('extras travel through a checkpoint, an export and an import, outside the state checksum', async () => {
    await writeExport(space.store, view.snapshotId, space.path('export'));
    const imported = await importExport(space.store, space.path('export'));
    expect(imported.state_checksum).toBe(stateChecksum(bundle.accounts));
    const { number } = bundle.header;
    for (const each of [
      view,
      await openExportView(space.path('export')),
      await openCheckpointView(space.store, imported),
    ]) {
      expect(each.accounts.map(({ address }) => address)).toEqual(TRACKED);
      await expectGethProofs(each, HISTORY.address, historySlots(number, number + 255));
      await expectGethProofs(each, address(1), [word(3)]);
      await expectGethProofs(each, '0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266', [word(3)]);
      await expect(each.storageAt(HISTORY.address, word(number + 256))).rejects.toThrow(
        `The storage of ${HISTORY.address}`,
      );
    }
  });

  test('a later capture asks only for the history slots that moved, and equals a fresh one', async () => {
    const asked = [];
    const rpc = through((reply, [account, keys]) => {
      if (account === HISTORY.address && Array.isArray(keys)) asked.push(...keys);
      return reply;
    });
    const options = { accounts: TRACKED, confirmations: 0 };
    await captureProofs(rpc, { ...options, block: bundle.header.number - 3 });
    expect(asked.splice(0)).toHaveLength(256);
    expect(await captureProofs(rpc, options)).toEqual(bundle);
    const { number } = bundle.header;
    expect(asked.splice(0, 6)).toEqual([
      ...historySlots(number - 3, number - 1),
      ...historySlots(number + 253, number + 255),
    ]);
    // The rest are absent slots whose paths end at a leaf that one of the three new ones moved down.
    expect(asked.length).toBeLessThan(64);
    const earlier = { ...options, block: 7 };
    expect(await captureProofs(rpc, earlier)).toEqual(await captureProofs(through(), earlier));
  });

  test('an upstream proves untracked accounts and slots, and is not asked for tracked ones', async () => {
    const rpc = through();
    const wide = withUpstream(view, rpc);
    await expectGethProofs(wide, SMALL, [word(1), word(99)]);
    expect(rpc.calls).toEqual([]);
    await expectGethProofs(wide, OTHER, [word(1), word(99)]);
    await expectGethProofs(wide, HISTORY.address, [word(1)]);
    expect(await wide.account(address(0xdead))).toMatchObject({ exists: false, storageRoot: EMPTY_ROOT });
    expect(await wide.storageAt(address(0xdead), word(1))).toBe(ZERO_HASH);
  });

  test('concurrent reads share requests, and what was read outlasts the proof window', async () => {
    let expired = false;
    const rpc = through((reply) =>
      expired ? Promise.reject(new RpcError('eth_getProof', -32000, 'missing trie node')) : reply,
    );
    const reads = Array.from({ length: 10 }, withUpstream(view, rpc).storageAt.bind(null, FRESH, word(1)));
    expect(await Promise.all(reads)).toEqual(Array(10).fill(word(8)));
    expect(rpc.calls).toEqual(['eth_getProof', 'eth_getCode', 'eth_getProof']);
    expired = true;
    const wide = withUpstream(view, rpc);
    await expectGethProofs(wide, FRESH, [word(1)]);
    await expect(wide.storageAt(FRESH, word(2))).rejects.toMatchObject({
      code: 'upstream_window',
      message: expect.stringContaining('missing trie node'),
    });
    await expect(wide.account(address(0xbeef))).rejects.toMatchObject({ code: 'upstream_window', exitCode: 5 });
  });

  test('a lying upstream is refused, and nothing of it is kept', async () => {
    const refused = { code: 'upstream_mismatch', exitCode: 3 };
    const read = (change) => withUpstream(view, through(change)).storageAt(LATE, word(1));
    const withProof = (change) => (reply) => (reply.accountProof ? { ...reply, ...change(reply) } : reply);
    await expect(read(withProof((reply) => ({ accountProof: reply.accountProof.slice(0, -1) })))).rejects.toMatchObject(
      refused,
    );
    await expect(read(withProof(() => ({ balance: '0x1' })))).rejects.toMatchObject(refused);
    await expect(read((reply) => (reply.accountProof ? reply : '0x6006'))).rejects.toMatchObject(refused);
    for (const cut of [(proof) => proof.slice(0, -1), () => []]) {
      const lie = withProof((reply) => ({
        storageProof: reply.storageProof.map(({ proof }) => ({ value: '0x0', proof: cut(proof) })),
      }));
      await expect(read(lie)).rejects.toMatchObject(refused);
    }
    await expect(read(withProof(() => ({ storageProof: [] })))).rejects.toMatchObject(refused);
    expect(await read(undefined)).toBe(word(9));
  });
});
