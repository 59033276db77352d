import { expect, test, vi } from 'vitest';
import { callNode, deployToken, startAnvil } from '../../scripts/demo/chain.mjs';
import { highestBlock } from '../../src/runner/history.js';
import { testWorkspace } from '../support/workspace.js';

async function following(context) {
  const space = testWorkspace(context);
  const node = await startAnvil();
  context.onTestFinished(node.close);
  const { address } = await deployToken(node.url);
  const command = [
    'ingest',
    '--accounts',
    address,
    '--start-block',
    1,
    '--source',
    'rpc',
    '--rpc',
    node.url,
    '--chain',
    31337,
    '--cancun-time',
    0,
  ];
  const reaches = (number) =>
    vi.waitFor(async () => expect((await highestBlock(space.store)).number).toBe(number), 60_000);
  const writer = space.start(command);
  await reaches(1);
  return { space, command, writer, reaches, mine: () => callNode(node.url, 'evm_mine') };
}

test('a second writer is refused, and the lock of a killed one frees itself', async (context) => {
  const { space, command, writer, mine } = await following(context);
  expect(await space.fails(4, ...command)).toContain(`pid ${writer.child.pid}`);
  writer.child.kill('SIGKILL');
  await writer.done;
  await mine();
  expect(await space.ok(...command, '--stop-block', 3)).toMatchObject({ last_block: 2, blocks_written: 1 });
});

test.for(['SIGINT', 'SIGTERM'])('%s ends a following run cleanly, with its position', async (signal, context) => {
  const { writer, mine, reaches } = await following(context);
  await mine();
  await reaches(2);
  writer.child.kill(signal);
  const { code, stdout } = await writer.done;
  expect([code, JSON.parse(stdout).last_block]).toEqual([0, 2]);
});
