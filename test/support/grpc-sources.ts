import { resolveChain } from '../../src/chain/chains.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { ingest } from '../../src/runner/ingest.js';
import { firehoseBlocks } from '../../src/sources/firehose/firehose.js';
import { substreamsBlocks } from '../../src/sources/substreams/substreams.js';
import { address, chainOf } from './firehose.js';
import { startFirehoseServer } from './firehose-server.mjs';
import { startSubstreamsServer } from './substreams-server.mjs';

export const TOKEN = address(0x70c);
/** Block n writes n + 1 to slot n. */
export const tokenChain = (length, extra = () => ({})) =>
  chainOf(Array.from({ length }, (_, n) => ({ storage: [[TOKEN, n, n + 1]], ...extra(n) })));
export const upTo = (stop, start = 0) => Array.from({ length: stop - start }, (_, index) => start + index);

const SOURCES = {
  substreams: { start: startSubstreamsServer, blocks: substreamsBlocks },
  firehose: { start: startFirehoseServer, blocks: firehoseBlocks },
};

/** A provider that is closed when the test ends, and clients of it. */
export async function testProvider({ onTestFinished }, name, serverOptions) {
  const server = await SOURCES[name].start(serverOptions);
  onTestFinished(() => server.close());
  const [notes, steps, heads] = [[], [], []];
  const run = {
    chain: resolveChain('bsc'),
    accounts: [TOKEN],
    startBlock: 0,
    progress: { step: (step) => steps.push(step), note: (text) => notes.push(text) },
  };
  const packageBytes = await readPackageFile();
  const blocks = (request, options = {}) => SOURCES[name].blocks(request, { url: server.url, ...options });
  const stream = (request = {}, options = {}) => {
    const defaults = { packageBytes, signal: new AbortController().signal, onHead: (head) => heads.push(head) };
    return blocks({ ...run, ...defaults, ...request }, options);
  };
  return {
    ...server,
    notes,
    steps,
    heads,
    stream,
    async numbers(request, options) {
      const numbers = [];
      for await (const block of stream(request, options)) numbers.push(block.number);
      return numbers;
    },
    ingest(store, request, options) {
      const source = { name, finality: 'finalized', blocks: (asked) => blocks(asked, options) };
      return ingest(store, { ...run, ...request, source });
    },
  };
}
