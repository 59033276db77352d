import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { createMapper } from '../../src/mapper/host.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { POOLED_BYTES } from '../../src/mapper/pool.js';
import { call, transaction } from '../support/firehose.js';
import { blockResponse, STEP } from '../support/firehose-server.mjs';
import { TOKEN, testProvider, tokenChain } from '../support/grpc-sources.js';

const padding = (bytes) => ({ steps: [transaction({ input: Buffer.alloc(bytes) }, call({}))] });

test('large blocks from worker threads and small ones keep their order, up to a refused block', async (context) => {
  const blocks = tokenChain(40, (n) => ({ ...padding((n % 3) * 4 * POOLED_BYTES), ver: n === 31 ? 9 : 4 }));
  const provider = await testProvider(context, 'firehose', { blocks });
  const states = [];
  const reading = async () => {
    for await (const state of provider.stream()) states.push(state);
  };
  await expect(reading()).rejects.toMatchObject({ code: 'unknown_block_version', exitCode: 2 });
  const mapper = createMapper(await readPackageFile(), resolveChain('bsc'), [TOKEN]);
  expect(states).toEqual(blocks.slice(0, 31).map(({ bytes }) => mapper.blockState(bytes)));
});

test.for([
  ['a block that is not final', 'not_final', blockResponse(tokenChain(1)[0], STEP.new)],
  ['a block of another kind of chain', 'bad_stream_message', { 1: { 1: 'sf.solana.type.v1.Block' }, 6: STEP.final }],
])('%s stops the stream with %s', async ([, code, message], context) => {
  const provider = await testProvider(context, 'firehose', { script: (call) => call.send(message) });
  await expect(provider.numbers({})).rejects.toMatchObject({ code });
});

test('a provider that is waiting for the first block to become final is not taken for dead', async (context) => {
  const script = (call, attempt) => (attempt === 0 ? call.closed : sleep(10).then(() => call.play()));
  const provider = await testProvider(context, 'firehose', { blocks: tokenChain(2), script });
  expect(await provider.numbers({ stopBlock: 2 }, { patience: { silenceMs: 300 } })).toEqual([0, 1]);
});
