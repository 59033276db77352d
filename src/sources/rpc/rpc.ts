import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { pMapIterable } from 'p-map';
import { describeChain } from '../../chain/chains.js';
import { RefusedError } from '../../chain/errors.js';
import { readChainId, readFinalized } from '../../proofs/rpc.js';
import type { BlockRequest, BlockStream } from '../source.js';
import { openRpc } from './client.js';
import { fetchTracedBlock, type TraceContext } from './traced-block.js';

const READ_AHEAD = { concurrency: 8, backpressure: 32 };
const POLL_MS = { shortest: 100, longest: 2000 };
/** Backends of one provider have been seen about 25 blocks apart, which is 11 s on BSC. */
const LAG_PATIENCE_MS = 15_000;

/** Finalized blocks from a node's prestateTracer diffs. */
export async function* rpcBlocks(request: BlockRequest, options: { url: string }): BlockStream {
  const { chain } = request;
  const ended = new AbortController();
  const signal = AbortSignal.any([request.signal, ended.signal]);
  setMaxListeners(0, signal);
  const rpc = openRpc(options.url, { signal });
  try {
    const chainId = await readChainId(rpc);
    if (chainId !== chain.id) {
      throw new RefusedError(
        'wrong_chain',
        `The node serves chain ${describeChain(chainId)}, but this run is for chain ${describeChain(chain.id)}. ` +
          'Correct --chain or the endpoint.',
      );
    }
    const context = { rpc, chain, accounts: new Set(request.accounts), patienceMs: LAG_PATIENCE_MS, signal };
    const numbers = finalizedNumbers(context, request);
    for await (const block of pMapIterable(numbers, (number) => fetchTracedBlock(context, number), READ_AHEAD)) {
      signal.throwIfAborted();
      yield block;
    }
  } finally {
    ended.abort();
  }
}

/** The requested block numbers, each as soon as it is final. */
async function* finalizedNumbers(context: TraceContext, request: BlockRequest): AsyncIterable<number> {
  const { rpc, signal } = context;
  const { startBlock, stopBlock = Number.POSITIVE_INFINITY } = request;
  if (startBlock >= stopBlock) return;

  let head = (await readFinalized(rpc, { signal })).number;
  request.onHead(head);
  const awaited = (request.stopBlock ?? startBlock) - 1;
  if (awaited > head) request.progress.note(`The node has finalized block ${head}; the run will wait for later ones.`);

  for (let number = startBlock; number < stopBlock; number++) {
    for (let pause = POLL_MS.shortest; number > head; pause = Math.min(pause * 1.5, POLL_MS.longest)) {
      await sleep(pause, undefined, { signal });
      // A lagging backend may report an older block, which takes nothing back.
      head = Math.max(head, (await readFinalized(rpc, context)).number);
      request.onHead(head);
    }
    yield number;
  }
}
