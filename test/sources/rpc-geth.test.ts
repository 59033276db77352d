import { keccak256, toBytes, toHex, toRlp } from 'viem';
import { describe, expect, it } from 'vitest';
import { HISTORY_CONTRACT } from '../../src/chain/rules/system-accounts.js';
import { gethAccount, hasGeth, runScenario, startFinalProxy, startGeth } from '../support/geth.js';
import { testWorkspace } from '../support/workspace.js';

const integer = (decimal) => (decimal === '0' ? '0x' : toHex(toBytes(BigInt(decimal))));

describe.skipIf(!hasGeth).concurrent('the rpc source on a real geth', () => {
  it.for(['shanghai', 'prague'])("gives geth's proven state on %s, through the CLI", async (fork, context) => {
    const space = testWorkspace(context);
    const geth = await startGeth({ fork });
    context.onTestFinished(geth.close);
    const proxy = await startFinalProxy(geth.url);
    context.onTestFinished(proxy.close);
    const { accounts: driven, lastBlock } = await runScenario(geth);
    const accounts = [HISTORY_CONTRACT, ...driven];
    const common = ['--accounts', accounts.join(), '--rpc', proxy.url];

    await space.ok('capture-proofs', ...common, '--output', 'proofs.json');
    const range = ['--start-block', 0, '--stop-block', lastBlock + 1];
    await space.ok('ingest', ...common, '--source', 'rpc', ...geth.chainArgs, ...range);
    const checkpoint = await space.ok('checkpoint', '--proofs', 'proofs.json');

    const { hash } = await geth.call('eth_getBlockByNumber', 'latest', false);
    expect(checkpoint.header).toMatchObject({ number: lastBlock, hash });
    const proven = await Promise.all(accounts.map((address) => gethAccount(geth, address, lastBlock)));
    const leaves = proven.map(({ address, exists, nonce, balance, code_hash, storage_root }) => [
      address,
      exists ? '0x01' : '0x',
      integer(nonce),
      integer(balance),
      code_hash,
      storage_root,
    ]);
    expect(checkpoint.state_checksum).toBe(keccak256(toRlp(leaves)));
    expect(await space.ok('show', 'latest', '--address', HISTORY_CONTRACT)).toMatchObject({
      ...proven[0],
      slot_count: fork === 'prague' ? lastBlock : 0,
    });
  });
});
