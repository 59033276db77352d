import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { describe, expect, test, vi } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { toWord } from '../../src/chain/hex.js';
import { readPage } from '../../src/checkpoint/read/page.js';
import { createMapper } from '../../src/mapper/host.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { startAnswersNode } from '../support/answers-node.js';
import { loopbackCertificate } from '../support/certificate.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { TOKEN, testProvider, tokenChain, upTo } from '../support/grpc-sources.js';
import { has } from '../support/prerequisites.mjs';
import { testWorkspace } from '../support/workspace.js';

const NO_KEY = { SUBSTREAMS_API_KEY: '', SUBSTREAMS_API_TOKEN: '' };
const KEY = 'the-secret-key';
const ingestFrom = (endpoint, ...flags) => [
  'ingest',
  '--accounts',
  TOKEN,
  '--start-block',
  0,
  '--endpoint',
  endpoint,
  ...flags,
];

test
  .skipIf(!hasCorpus)
  .concurrent.for([
    [{ substreams: 27 }],
    [{ firehose: 27 }],
    [{ firehose: 5, files: 13, substreams: 27 }],
    [{ substreams: 9, firehose: 18, files: 27 }],
  ])('sources with the stop blocks %j give the devnet answers', async ([stops], context) => {
  const space = testWorkspace(context);
  const answers = corpusJson('devnet/answers-26.json');
  const accounts = Object.keys(answers.accounts).sort();
  const mapper = createMapper(await readPackageFile(), resolveChain(1515, 'never'), accounts);
  const blocks = upTo(27).map((number) => {
    const bytes = readFileSync(corpusPath(`devnet/blocks/oracle.${number}.binpb`));
    return { number, hash: mapper.blockState(bytes).hash, bytes };
  });

  let stored = 0;
  for (const [name, stop] of Object.entries(stops)) {
    const provider = name === 'files' ? undefined : await testProvider(context, name, { blocks });
    const source = ['--source', name, '--endpoint', provider?.url ?? corpusPath('devnet/blocks')];
    const run = ['--chain', 1515, '--cancun-time', 'never', '--start-block', 0, '--stop-block', stop];
    const result = await space.ok('ingest', '--accounts', accounts.join(), ...run, ...source);
    expect(result).toMatchObject({ last_block: stop - 1, blocks_written: stop - stored });
    stored = stop;
  }

  const node = await startAnswersNode(answers);
  context.onTestFinished(node.close);
  await space.ok('capture-proofs', '--accounts', accounts.join(), '--rpc', node.url, '--output', 'proofs.json');
  const checkpoint = await space.ok('checkpoint', '--proofs', 'proofs.json');
  expect(checkpoint).toMatchObject({ accounts, header: { hash: answers.eth_getBlockByNumber.hash } });
  const { pin_id } = await space.ok('pin', 'latest');
  for (const [address, account] of Object.entries(answers.accounts)) {
    const { storage } = await readPage(space.store, pin_id, { address });
    const expected = Object.entries(account.storage).map((entry) => entry.map((word) => toWord(BigInt(word))));
    expect(storage.map(({ slot, value }) => [slot, value]).sort()).toEqual(expected.sort());
  }
});

describe.concurrent.for(['substreams', 'firehose'])('%s through the CLI', (name) => {
  test('without a key it stops before connecting, and shows both ways forward', async (context) => {
    const provider = await testProvider(context, name, {});
    const command = ingestFrom(`127.0.0.1:${provider.port}`, '--source', name);
    const { code, stderr } = await testWorkspace(context).run(command, NO_KEY);
    expect(code).toBe(2);
    expect(stderr).toMatch(/SUBSTREAMS_API_KEY.*--source portal.*SOURCE=portal/s);
    expect(provider.connections()).toBe(0);
  });

  test('a follower of a closed port exits 5', async (context) => {
    const provider = await testProvider(context, name, {});
    await provider.close();
    const message = await testWorkspace(context).fails(5, ...ingestFrom(provider.url, '--source', name));
    expect(message).toMatch(/Cannot reach .*ECONNREFUSED/);
  });

  test('a server of HTTP/1.1, such as a JSON-RPC node, exits 5', async (context) => {
    const server = createServer((_, response) => response.end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    context.onTestFinished(() => void server.close());
    const command = ingestFrom(`http://127.0.0.1:${server.address().port}`, '--source', name);
    expect(await testWorkspace(context).fails(5, ...command)).toContain('Cannot reach');
  });

  test('a follower rides out a restart of the provider, and exits cleanly on SIGTERM', async (context) => {
    const space = testWorkspace(context);
    const blocks = tokenChain(8, () => ({ timestamp: Math.floor(Date.now() / 1000) }));
    const stored = (count) =>
      vi.waitFor(async () => expect(await space.store.rows('SELECT 1 FROM state_blocks')).toHaveLength(count), 60_000);
    const before = await testProvider(context, name, { blocks: blocks.slice(0, 4) });
    const { child, done } = space.start(ingestFrom(before.url, '--source', name), NO_KEY);
    await stored(4);
    await before.close();
    await testProvider(context, name, { blocks, port: before.port });
    await stored(8);
    child.kill('SIGTERM');
    const { code, stdout } = await done;
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 0, last_block: 7 });
  });
});

test.skipIf(!has('openssl'))('HOST:PORT uses TLS, and checks the certificate', async (context) => {
  const space = testWorkspace(context);
  const { tls, trusting } = loopbackCertificate(space);
  const provider = await testProvider(context, 'substreams', { blocks: tokenChain(3), tls, key: KEY });
  const command = [...ingestFrom(`127.0.0.1:${provider.port}`, '--stop-block', 3), '--verbose'];

  const untrusted = await space.run(command, { SUBSTREAMS_API_KEY: KEY });
  expect(untrusted).toMatchObject({ code: 5, stderr: expect.stringContaining('certificate') });
  expect(provider.calls).toEqual([]);
  const trusted = await space.run(command, { SUBSTREAMS_API_KEY: KEY, ...trusting });
  expect(JSON.parse(trusted.stdout)).toMatchObject({ last_block: 2 });
  expect(JSON.stringify([untrusted, trusted])).not.toContain(KEY);
});
