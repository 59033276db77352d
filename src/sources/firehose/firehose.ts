import { createClient } from '@connectrpc/connect';
import { pMapIterable } from 'p-map';
import { EndpointInfo, ForkStep, type Response, Stream } from '../../mapper/gen/sf/firehose/v2/firehose_pb.js';
import { BLOCK_TYPE } from '../../mapper/package.js';
import { createMapperPool, POOL_DEPTH } from '../../mapper/pool.js';
import type { Attempt } from '../grpc/attempt.js';
import { badMessage, notFinal } from '../grpc/failure.js';
import type { GrpcOptions } from '../grpc/options.js';
import { resumingBlocks } from '../grpc/resume.js';
import type { BlockRequest, BlockStream } from '../source.js';

/** Final blocks from a Firehose provider, mapped here. */
export async function* firehoseBlocks(request: BlockRequest, options: GrpcOptions): BlockStream {
  const pool = createMapperPool(request.packageBytes, request.chain, request.accounts);
  const map = async (response: Response) =>
    request.unfinalized && response.step === ForkStep.STEP_UNDO
      ? []
      : [await pool.blockState(blockBytesOf(response, request, options.url))];
  try {
    yield* resumingBlocks(request, options, {
      info: EndpointInfo,
      greets: false,
      read: (attempt) => pMapIterable(responses(request, attempt), map, { concurrency: POOL_DEPTH }),
    });
  } finally {
    await pool.close();
  }
}

function responses({ stopBlock, unfinalized }: BlockRequest, { transport, call, startBlock, watch }: Attempt) {
  // The stop is inclusive and 0 means never, so a request for block 0 alone is ended by the client.
  const range = { startBlockNum: BigInt(startBlock), stopBlockNum: BigInt((stopBlock ?? 1) - 1) };
  return watch(createClient(Stream, transport).blocks({ ...range, finalBlocksOnly: !unfinalized }, call));
}

function blockBytesOf({ step, block }: Response, { unfinalized }: BlockRequest, origin: string): Uint8Array {
  if (step === ForkStep.STEP_UNDO) throw notFinal(origin, 'took a block back');
  if (step !== ForkStep.STEP_FINAL && !unfinalized) throw notFinal(origin, 'sent a block that is not marked final');
  if (!block?.typeUrl.endsWith(BLOCK_TYPE)) throw badMessage(origin, 'something other than an EVM block');
  return block.value;
}
