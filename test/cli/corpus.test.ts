import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { EMPTY_ROOT, keccak, toBytes, toWord } from '../../src/chain/hex.js';
import { readPage } from '../../src/checkpoint/read/page.js';
import { startAnswersNode } from '../support/answers-node.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { testWorkspace } from '../support/workspace.js';

const CHAINS = { devnet: ['--chain', 1515, '--cancun-time', 'never'], 'ethereum-genesis': ['--chain', 'ethereum'] };

async function captureAndIngest(space, set, block, startBlock = 0, output = 'proofs.json') {
  const answers = corpusJson(`${set}/answers-${block}.json`);
  writeFileSync(space.path('accounts.txt'), Object.keys(answers.accounts).join('\n'));
  const node = await startAnswersNode(answers);
  await space
    .ok('capture-proofs', '--accounts', '@accounts.txt', '--rpc', node.url, '--output', output)
    .finally(node.close);
  const source = ['--source', 'files', '--endpoint', corpusPath(`${set}/blocks`), ...CHAINS[set]];
  const range = ['--start-block', startBlock, '--stop-block', block + 1];
  const ingested = await space.ok('ingest', '--accounts', '@accounts.txt', ...range, ...source);
  expect(ingested).toMatchObject({ last_block: block, last_hash: answers.eth_getBlockByNumber.hash });
  return answers;
}

const expectedStorage = (account) =>
  Object.entries(account.storage)
    .map(([slot, value]) => ({ slot: toWord(BigInt(slot)), value: toWord(BigInt(value)) }))
    .map((entry) => ({ hashed_slot: keccak(toBytes(entry.slot)), ...entry }))
    .sort((a, b) => a.hashed_slot.localeCompare(b.hashed_slot));

describe.skipIf(!hasCorpus)('real blocks through the built CLI', () => {
  test.for([
    ['devnet', 12],
    ['devnet', 26],
    ['ethereum-genesis', 4999],
    ['ethereum-genesis', 9999],
  ])('%s gives exactly the answers at block %i', async ([set, block], context) => {
    const space = testWorkspace(context);
    const answers = await captureAndIngest(space, set, block);
    const checkpoint = await space.ok('checkpoint', '--proofs', 'proofs.json');
    const { hash, stateRoot } = answers.eth_getBlockByNumber;
    expect(checkpoint.header).toMatchObject({ number: block, hash, state_root: stateRoot });
    expect(checkpoint.accounts).toEqual(Object.keys(answers.accounts).sort());

    const { pin_id } = await space.ok('pin', checkpoint.snapshot_id.slice(0, 8));
    for (const [address, account] of Object.entries(answers.accounts)) {
      const page = await readPage(space.store, pin_id, { address });
      expect(page.storage).toEqual(expectedStorage(account));
      expect(page.account).toMatchObject({
        exists: account.exists,
        nonce: BigInt(account.eth_getProof.nonce).toString(),
        balance: BigInt(account.eth_getProof.balance).toString(),
        code_hash: keccak(toBytes(account.eth_getCode)),
        storage_root: account.exists ? account.eth_getProof.storageHash : EMPTY_ROOT,
      });
    }

    const bySize = (a, b) => Object.keys(b[1].storage).length - Object.keys(a[1].storage).length;
    const [[address, largest]] = Object.entries(answers.accounts).sort(bySize);
    const limit = Math.ceil((Object.keys(largest.storage).length + 1) / 3);
    const paged = [];
    for (let cursor = []; cursor; ) {
      const page = await space.ok('page', pin_id, '--address', address, '--limit', limit, ...cursor);
      paged.push(...page.storage);
      cursor = page.next_cursor && ['--cursor', page.next_cursor];
    }
    expect(paged).toEqual(expectedStorage(largest));
    const shown = await space.ok('show', 'latest', '--address', address);
    expect(shown).toMatchObject({ code: largest.eth_getCode, slot_count: paged.length, unknown_slot_count: 0 });

    await space.ok('export', 'latest', '--output', 'export');
    const offline = await space.run(['verify-export', 'export', '--expected-hash', hash], {
      CH_HTTP_URL: 'not even a URL',
    });
    const { header, state_checksum } = checkpoint;
    expect(JSON.parse(offline.stdout)).toMatchObject({ header, state_checksum });
    expect(await space.ok('verify', 'latest')).toMatchObject({ header, state_checksum });
  });

  test('devnet at 12, continued to 26, has the checksum of a direct build; so has its export, restored elsewhere', async (context) => {
    const [space, elsewhere] = [testWorkspace(context), testWorkspace(context)];
    await captureAndIngest(space, 'devnet', 12, 0, 'early.json');
    await space.ok('checkpoint', '--proofs', 'early.json');
    await space.ok('export', 'latest', '--output', 'export');
    await captureAndIngest(space, 'devnet', 26);
    const continued = await space.ok('checkpoint', '--proofs', 'proofs.json', '--base', 'latest');
    const direct = await space.ok('checkpoint', '--proofs', 'proofs.json');

    const restored = await elsewhere.ok('import-export', space.path('export'));
    await captureAndIngest(elsewhere, 'devnet', 26, 13);
    const resumed = await elsewhere.ok('checkpoint', '--proofs', 'proofs.json', '--base', restored.snapshot_id);
    expect([continued.state_checksum, resumed.state_checksum]).toEqual([direct.state_checksum, direct.state_checksum]);
  });

  test('sync replays devnet from block files, with a node that gives only account proofs', async (context) => {
    const space = testWorkspace(context);
    const answers = corpusJson('devnet/answers-26.json');
    const node = await startAnswersNode(answers);
    context.onTestFinished(node.close);
    const source = [
      '--source',
      'files',
      '--endpoint',
      corpusPath('devnet/blocks'),
      '--bootstrap',
      'replay',
      '--start-block',
      0,
    ];
    const synced = await space.ok('sync', '--accounts', Object.keys(answers.accounts), '--rpc', node.url, ...source);
    const slot_count = Object.values(answers.accounts).flatMap(expectedStorage).length;
    expect(synced).toMatchObject({
      header: { hash: answers.eth_getBlockByNumber.hash },
      slot_count,
      sources: [{ streams: ['files'] }],
    });
  });

  test('a replay that starts too late exits 3 and publishes nothing', async (context) => {
    const space = testWorkspace(context);
    await captureAndIngest(space, 'devnet', 26, 20);
    const message = await space.fails(3, 'checkpoint', '--proofs', 'proofs.json');
    expect(message).toMatch(/0x\w{40}: the storage root is 0x\w{64}, but the proof has 0x\w{64}/);
    expect(message).toContain("began at block 20, after the contract's first write");
    expect(await space.ok('list')).toEqual({ checkpoints: [] });
    expect(await space.store.rows('SELECT 1 FROM layers')).toEqual([]);
  });
});

test.skipIf(!hasCorpus)('a bare block that was cut between two transactions is refused', async (context) => {
  const space = testWorkspace(context);
  writeFileSync(space.path('9.binpb'), readFileSync(corpusPath('devnet/blocks/oracle.9.binpb')).subarray(0, 37_976));
  const flags = ['--accounts', `0x${'1'.repeat(40)}`, '--start-block', 9, '--source', 'files', '--endpoint', '.'];
  expect(await space.fails(2, 'ingest', ...flags, ...CHAINS.devnet)).toContain('9.binpb: Block 9 ends too early');
});
