import { readFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { startAnswersNode } from '../../support/answers-node.js';
import { corpusJson, corpusPath, hasCorpus } from '../../support/corpus.js';
import { hasFireeth, startFireeth } from '../../support/fireeth.mjs';
import { encodeBlock } from '../../support/firehose.js';
import { TOKEN, tokenChain, upTo } from '../../support/grpc-sources.js';
import { testWorkspace } from '../../support/workspace.js';

async function testServer({ onTestFinished }, options) {
  const server = await startFireeth(options);
  onTestFinished(server.close);
  return server;
}

const ingest = (server, source, accounts, stop, ...flags) => [
  ...['ingest', '--source', source, '--endpoint', server.endpoints[source], '--accounts', accounts],
  ...['--start-block', 0, '--stop-block', stop, ...flags],
];
const bytesOf = (blocks) => blocks.map(({ bytes }) => bytes);

/** Each set's chain, its last block, and how to give the server the blocks up to the one after that. */
const SETS = {
  devnet: {
    chain: ['--chain', 1515, '--cancun-time', 'never'],
    last: 26,
    segment: 10,
    load(server, parentHash) {
      const recorded = upTo(27).map((number) => readFileSync(corpusPath(`devnet/blocks/oracle.${number}.binpb`)));
      return server.addBlocks([...recorded, encodeBlock({ number: 27, ver: 3, parentHash })]);
    },
  },
  'ethereum-genesis': {
    chain: ['--chain', 'ethereum'],
    last: 4999,
    async load(server) {
      const names = upTo(51).map((hundred) => `${String(hundred * 100).padStart(10, '0')}.dbin.zst`);
      for (const name of names) await server.addBundle(corpusPath(`ethereum-genesis/blocks/${name}`));
    },
  },
};

describe.skipIf(!hasFireeth)("StreamingFast's server", () => {
  test.skipIf(!hasCorpus).for([
    ['devnet', 'substreams'],
    ['devnet', 'firehose'],
    ['ethereum-genesis', 'substreams'],
  ])('%s through %s gives a checkpoint and an export of the real state', async ([set, source], context) => {
    const { chain, last, segment, load } = SETS[set];
    const answers = corpusJson(`${set}/answers-${last}.json`);
    const { hash, stateRoot } = answers.eth_getBlockByNumber;
    const accounts = Object.keys(answers.accounts).sort();
    const space = testWorkspace(context);
    const node = await startAnswersNode(answers);
    context.onTestFinished(node.close);
    const server = await testServer(context, { segment });
    await load(server, hash);

    await space.ok('capture-proofs', '--accounts', accounts.join(), '--rpc', node.url, '--output', 'proofs.json');
    const ingested = await space.ok(...ingest(server, source, accounts.join(), last + 1, ...chain));
    expect(ingested).toMatchObject({ last_hash: hash, blocks_written: last + 1 });

    const checkpoint = await space.ok('checkpoint', '--proofs', 'proofs.json');
    const slots = Object.values(answers.accounts).flatMap(({ storage }) => Object.keys(storage));
    expect(checkpoint).toMatchObject({ accounts, slot_count: slots.length, header: { hash, state_root: stateRoot } });

    await space.ok('export', 'latest', '--output', 'export');
    const { header, state_checksum } = checkpoint;
    expect(await space.ok('verify-export', 'export', '--expected-hash', hash)).toMatchObject({
      header,
      state_checksum,
    });
  });

  test("a run that waits for its first block shows the server's progress", async (context) => {
    const blocks = bytesOf(tokenChain(251, () => ({ ver: 3 })));
    const server = await testServer(context);
    const { output, done } = testWorkspace(context).start(ingest(server, 'substreams', TOKEN, 250));
    const shown = (line) => vi.waitFor(() => expect(output.stderr).toMatch(line), 80_000);

    // The worker stalls wherever a bundle is missing, and reports its count at the first block after a pause.
    await server.addBlocks(blocks.slice(0, 100));
    await shown(/Waiting for the provider: \d+ blocks.*, 1 worker, \d+\/250 of the segment with block 0/);
    await server.addBlocks(blocks.slice(100, 200));
    await shown(/Waiting for the provider: ([1-9]\d*) blocks.*, 1 worker, \1\/250 of the segment with block 0/);

    await server.addBlocks(blocks.slice(200));
    const { code, stdout, stderr } = await done;
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ last_block: 249 });
  });

  test("the mapper's refusal is an input error, though this server gives it the status Unknown", async (context) => {
    const server = await testServer(context);
    await server.addBlocks(bytesOf(tokenChain(5, (number) => ({ ver: number === 2 ? 9 : 3 }))));
    const message = await testWorkspace(context).fails(2, ...ingest(server, 'substreams', TOKEN, 4));
    expect(message).toMatch(/^error: Block 2 has producer version 9.* Upgrade evm-state/);
  });
});
