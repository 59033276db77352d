import { fromBinary } from '@bufbuild/protobuf';
import { createClient } from '@connectrpc/connect';
import type { BlockState } from '../../chain/block-state.js';
import { InputError } from '../../chain/errors.js';
import * as v2 from '../../mapper/gen/sf/substreams/rpc/v2/service_pb.js';
import * as v3 from '../../mapper/gen/sf/substreams/rpc/v3/service_pb.js';
import * as v4 from '../../mapper/gen/sf/substreams/rpc/v4/service_pb.js';
import { PackageSchema } from '../../mapper/gen/sf/substreams/v1/package_pb.js';
import { decodeBlockState } from '../../mapper/output.js';
import { mapperParams, OUTPUT_TYPES, requestModules } from '../../mapper/package.js';
import { findRefusal } from '../../mapper/refusal.js';
import type { Attempt } from '../grpc/attempt.js';
import { badMessage, isUnserved, notFinal, providerText } from '../grpc/failure.js';
import type { GrpcOptions } from '../grpc/options.js';
import { resumingBlocks } from '../grpc/resume.js';
import type { BlockRequest, BlockStream } from '../source.js';
import { waitingStep } from './waiting.js';

interface SubstreamsOptions extends GrpcOptions {
  /** Lowers the number of workers that the provider's plan allows. */
  parallelWorkers?: number;
}

type Response = v2.Response | v4.Response;

const MODULE = 'map_block_state';

/** Final blocks from a Substreams provider, which runs the package's mapper. */
export function substreamsBlocks(request: BlockRequest, options: SubstreamsOptions): BlockStream {
  return resumingBlocks(request, options, {
    info: v2.EndpointInfo,
    greets: true,
    async *read(attempt) {
      let next = attempt.startBlock;
      for await (const response of responses(request, options, attempt)) {
        const waiting = waitingStep(response, attempt.startBlock, next);
        if (waiting) request.progress.step(waiting);
        const blocks = blocksOf(response, request, options.url);
        for (const { number } of blocks) next = Math.max(next, number + 1);
        yield blocks;
      }
    },
  });
}

/** The stream of the newest protocol version that the provider serves. */
async function* responses(
  { chain, accounts, packageBytes, stopBlock, unfinalized }: BlockRequest,
  { parallelWorkers }: SubstreamsOptions,
  { transport, call, startBlock, watch }: Attempt,
): AsyncGenerator<Response> {
  const headers = { ...call.headers };
  if (parallelWorkers !== undefined) headers['x-substreams-parallel-workers'] = String(parallelWorkers);
  const options = { ...call, headers };
  const range = {
    startBlockNum: BigInt(startBlock),
    stopBlockNum: BigInt(stopBlock ?? 0),
    finalBlocksOnly: !unfinalized,
    productionMode: true,
    outputModule: MODULE,
  };
  const params = { [MODULE]: mapperParams(chain, accounts) };
  const packaged = { ...range, package: fromBinary(PackageSchema, packageBytes), params };

  for (const service of [v4.Stream, v3.Stream]) {
    let served = false;
    try {
      for await (const response of watch<Response>(createClient(service, transport).blocks(packaged, options))) {
        served = true;
        yield response;
      }
      return;
    } catch (error) {
      if (served || !isUnserved(error)) throw error;
    }
  }
  const modules = requestModules(packageBytes, chain, accounts);
  yield* watch(createClient(v2.Stream, transport).blocks({ ...range, modules }, options));
}

function blocksOf({ message }: Response, request: BlockRequest, origin: string): BlockState[] {
  switch (message.case) {
    case 'blockScopedDatas':
      return message.value.items.map((data) => blockOf(data, request, origin));
    case 'blockScopedData':
      return [blockOf(message.value, request, origin)];
    case 'session': {
      // Without a stop block, the hand-off lies just below the newest final block.
      const head = Number(message.value.linearHandoffBlock) - 1;
      if (request.stopBlock === undefined && head > request.startBlock) request.onHead(head);
      return [];
    }
    case 'blockUndoSignal':
      if (request.unfinalized) return [];
      throw notFinal(origin, 'took a block back');
    case 'fatalError': {
      const { reason, logs } = message.value;
      const text = `The mapper failed at ${origin}: ${providerText(reason)}. Report this, or use another source.`;
      throw findRefusal([reason, ...logs].join('\n')) ?? new InputError('mapper_failed', text);
    }
    default:
      return [];
  }
}

function blockOf(data: v2.BlockScopedData, request: BlockRequest, origin: string): BlockState {
  const { clock, output } = data;
  if (!clock || !output?.mapOutput?.typeUrl.endsWith(OUTPUT_TYPES[MODULE])) {
    throw badMessage(origin, `a block without the output of ${MODULE}`);
  }
  const block = decodeBlockState(output.mapOutput.value);
  if (Number(clock.number) !== block.number || clock.id.replace(/^(0x)?/, '0x').toLowerCase() !== block.hash) {
    throw badMessage(origin, `the output of block ${block.number} (${block.hash}) as that of another block`);
  }
  // A block from the provider's cache carries its own number here, which says nothing of the head.
  const finalHeight = Number(data.finalBlockHeight);
  if (finalHeight > block.number) request.onHead(finalHeight);
  return block;
}
