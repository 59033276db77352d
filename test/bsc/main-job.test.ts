import { encodeFunctionData, parseAbi } from 'viem';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { callNode, compileToken } from '../../scripts/demo/chain.mjs';
import { BLOCK_HISTORY, hasBsc, SENDER, SYSTEM_REWARD, startBsc, VALIDATOR, VALIDATOR_SET } from '../support/bsc.mjs';
import { expectGethState } from '../support/geth.js';
import { address, quantity, word } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

const abi = parseAbi([
  'function transfer(address, uint256)',
  'function balanceOf(address)',
  'function deposits()',
  'function incoming(address)',
  'function getMiningValidators()',
]);
const callOf = (to, functionName, ...args) => ({ to, data: encodeFunctionData({ abi, functionName, args }) });
const holder = (number) => address(0xa0000 + number);
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 100 });

describe.skipIf(!hasBsc)("on BSC's own client, with chain id 56", () => {
  let bsc;
  let token;
  let holders = 0;

  /** Pays the first holder again and `count` new ones. Returns the last block that this changed. */
  async function payHolders(count) {
    const payees = [holder(0), ...Array.from({ length: count }, () => holder(++holders))];
    const receipts = await bsc.send(payees.map((payee) => callOf(token, 'transfer', payee, 7n)));
    expect(receipts.map(({ status }) => status)).toEqual(payees.map(() => '0x1'));
    return Number(receipts.at(-1).blockNumber);
  }

  /** Keeps the token and the system contracts changing until the test ends. */
  function keepBusy({ onTestFinished }) {
    let isOver = false;
    const traffic = (async () => {
      while (!isOver) await payHolders(2);
    })();
    onTestFinished(() => {
      isOver = true;
      return traffic;
    });
  }

  beforeAll(async () => {
    bsc = await startBsc({ chainId: 56 });
    [{ contractAddress: token }] = await bsc.send([{ data: await compileToken(), gas: 2_000_000n }]);
    await bsc.reach('finalized', await payHolders(60));
  }, 400_000);
  afterAll(() => bsc?.close());

  test('a replay gives a checkpoint, an export and pages that are the state of the node', async (context) => {
    keepBusy(context);
    const space = testWorkspace(context);
    const accounts = [token, VALIDATOR_SET, SYSTEM_REWARD, BLOCK_HISTORY, VALIDATOR, SENDER];
    const source = ['--accounts', accounts.join(), '--rpc', bsc.url];
    const { header } = await space.ok('capture-proofs', ...source, '--output', 'proofs.json');
    const block = await bsc.call('eth_getBlockByNumber', quantity(header.number), false);

    const range = ['--start-block', 1, '--stop-block', header.number + 1];
    const ingested = await space.ok('ingest', ...source, '--source', 'rpc', ...bsc.chainArgs, ...range);
    expect(ingested).toMatchObject({ last_hash: block.hash });
    const checkpoint = await space.ok('checkpoint', '--proofs', 'proofs.json');
    expect(checkpoint).toMatchObject({ chain_id: 56, header: { hash: block.hash, state_root: block.stateRoot } });
    await expectGethState(space, bsc, accounts);

    const same = { snapshot_id: checkpoint.snapshot_id, state_checksum: checkpoint.state_checksum };
    await space.ok('export', 'latest', '--output', 'export');
    expect(await space.ok('verify-export', 'export', '--expected-hash', block.hash)).toMatchObject(same);
    expect(await space.ok('verify', 'latest')).toMatchObject(same);

    // The node's dump is of the state before a block.
    await bsc.reach('latest', header.number + 1);
    const next = await bsc.call('eth_getBlockByNumber', quantity(header.number + 1), false);
    const { pin_id } = await space.ok('pin', 'latest');
    for (const account of [token, VALIDATOR_SET]) {
      const paged = [];
      for (let cursor = []; cursor; ) {
        const page = await space.ok('page', pin_id, '--address', account, '--limit', 50, ...cursor);
        paged.push(...page.storage);
        cursor = page.next_cursor && ['--cursor', page.next_cursor];
      }
      const { storage } = await bsc.call('debug_storageRangeAt', next.hash, 0, account, '0x', 100_000);
      const dumped = Object.entries(storage).map(([hashed_slot, { key, value }]) => ({
        hashed_slot,
        slot: key,
        value,
      }));
      expect(paged).toEqual(dumped);
      expect(paged.length).toBeGreaterThan(account === token ? 60 : 1);
    }
  });

  test.for([
    ['an archive node with traces', 'run', async () => bsc],
    ["a node with the client's defaults", 'proofs', () => bsc.follower({ kind: 'pruned', debug: false })],
  ])(
    '`sync --serve` follows a busy token and system contracts on %s',
    { timeout: 400_000 },
    async ([, advancedBy, start], context) => {
      const node = await start();
      await node.reach('finalized', await bsc.head());
      keepBusy(context);
      const space = testWorkspace(context);
      const accounts = [token, VALIDATOR_SET, SYSTEM_REWARD];
      const flags = ['--serve', '--port', 0, '--every', 1];
      const { child, output, done } = space.start(['sync', '--accounts', accounts.join(), '--rpc', node.url, ...flags]);
      context.onTestFailed(() => console.log(output.stderr));
      const url = await eventually(() => /Serving on (\S+)/.exec(output.stderr)[1]);

      const seen = new Set();
      for (let round = 0; round < 3; round++) {
        const changed = await payHolders(1);
        const tag = await eventually(async () => {
          const served = await callNode(url, 'eth_blockNumber');
          expect(Number(served)).toBeGreaterThanOrEqual(changed);
          return served;
        });
        const agreed = async (method, ...params) => {
          const answer = await callNode(url, method, ...params, tag);
          expect(answer).toEqual(await bsc.call(method, ...params, tag));
          return answer;
        };
        for (const account of accounts) await agreed('eth_getProof', account, [word(0)]);
        await agreed('eth_call', callOf(VALIDATOR_SET, 'getMiningValidators'));
        await agreed('eth_call', { ...callOf(token, 'transfer', holder(0), 1n), from: SENDER });
        seen.add(await agreed('eth_call', callOf(token, 'balanceOf', holder(0))));
        seen.add(await agreed('eth_call', callOf(VALIDATOR_SET, 'incoming', VALIDATOR)));
      }
      expect(seen.size).toBe(6);

      child.kill('SIGTERM');
      expect(await done).toMatchObject({ code: 0 });
      await expectGethState(space, bsc, accounts);
      // Sync falls back to proofs when traces give a wrong root, which would hide a fault in reading them.
      expect((await space.ok('show', 'latest')).sources.map(({ kind }) => kind)).toEqual([advancedBy]);
      await space.ok('verify', 'latest');
    },
  );
});
