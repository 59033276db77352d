import { expect, test } from 'vitest';
import * as evm from '../../src/index.js';
import { documentedUser, startClickHouseServer } from '../support/clickhouse-server.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';
import { clientOf, quantity } from './client.js';

const A = address(0xa0a);
const PATIENT = { timeout: 60_000, interval: 20 };
const BLOCKS = 8;

test('servers of other homes answer right and keep what they read, while the writer publishes and prunes', async (context) => {
  const space = testWorkspace(context);
  const [writing, reading] = [documentedUser('evm_writer'), documentedUser('evm_reader')];
  const database = await startClickHouseServer([writing, reading]);
  const server = { url: database.url, username: writing.name, password: writing.password };
  const writer = evm.openStore({ home: space.home, database: 'evm_state', server });
  context.onTestFinished(() => writer.connection.close().finally(database.close));

  // Block n writes n + 1 to slot 0 and to 300 more, enough for builds to merge layers and for prunes to drop the old ones.
  const chain = new ModelChain();
  const ids: string[] = [];
  const publish = async () => {
    const value = chain.head + 2;
    await chain.mine({ address: A, storage: slots(301, 0, () => value) });
    ids.push((await chain.checkpoint(writer, [A], { base: ids.at(-1) })).snapshot_id);
  };
  await publish();

  const readers = await Promise.all(
    ['first', 'second', 'third'].map(async (home) => {
      const { child, output, done } = space.start(['serve', '--port', 0], {
        ...{ CH_HTTP_URL: database.url, CH_USER: reading.name, CH_PASSWORD: reading.password },
        ...{ CH_DATABASE: 'evm_state', EVM_STATE_HOME: space.path(home) },
      });
      await expect.poll(() => output.stdout || (child.exitCode ?? '') + output.stderr, PATIENT).toContain('"url"');
      return { child, done, ...clientOf(JSON.parse(output.stdout).url) };
    }),
  );
  const allServe = async (number) => {
    // This route takes no lease for a read.
    for (const { get } of readers)
      await expect.poll(async () => (await get('/healthz')).json.block, PATIENT).toBe(number);
  };
  const expectBlock = async (reader, number, slot) =>
    expect(await reader.call('eth_getStorageAt', A, word(slot), quantity(number))).toBe(word(number + 1));

  // Each server reads one block, the nth its block 2n, and goes on reading it during every later build and prune.
  for (let number = 0; number < BLOCKS; number++) {
    await allServe(number);
    const holding = readers.filter((_, at) => 2 * at <= number);
    const readAll = () => Promise.all(holding.map((reader, at) => expectBlock(reader, 2 * at, number)));
    await readAll();
    let busy = true;
    const written = publish()
      .then(() => evm.pruneCheckpoints(writer, 1))
      .finally(() => (busy = false));
    await Promise.all([
      written,
      (async () => {
        while (busy) await readAll();
      })(),
    ]);
  }

  /** Prunes until just these blocks are left. A server gives up an unread checkpoint a moment after it has moved on. */
  const expectKept = (...numbers) =>
    expect
      .poll(async () => (await evm.pruneCheckpoints(writer, 1)).kept.map((id) => ids.indexOf(id)), PATIENT)
      .toEqual(numbers);
  await allServe(BLOCKS);
  await expectKept(BLOCKS, 4, 2, 0);
  // No server has read another's block, so these answers come from the database and not from a cache.
  const [first, second, third] = readers;
  await Promise.all([expectBlock(third, 0, 300), expectBlock(first, 4, 300), expectBlock(second, BLOCKS, 300)]);
  const pruned = () => first.refusal('eth_getStorageAt', A, word(0), '0x3');
  await expect.poll(pruned, PATIENT).toMatchObject({ data: { reason: 'unknown_block' } });

  // A server that stops ends its own leases only, and a killed one's stand until they run out.
  second.child.kill('SIGTERM');
  third.child.kill('SIGKILL');
  first.child.kill('SIGTERM');
  expect(await Promise.all(readers.map(({ done }) => done))).toMatchObject([{ code: 0 }, { code: 0 }, { code: null }]);
  await expectKept(BLOCKS, 4, 0);
});
