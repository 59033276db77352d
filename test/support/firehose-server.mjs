// A Firehose provider on loopback.
import { decode, STATUS, serveBlocks, startGrpcServer } from './grpc-server.mjs';

export const STEP = { new: 1, undo: 2, final: 3 };

export const blockResponse = ({ bytes, hash }, step = STEP.final) => ({
  1: { 1: 'type.googleapis.com/sf.ethereum.type.v2.Block', 2: bytes },
  6: step,
  10: `cursor after ${hash}`,
});

/** `blocks` is an array, or a function from a number, of `{ number, bytes }`. The rest goes to `startGrpcServer`. */
export function startFirehoseServer({ blocks = [], script, ...options }) {
  let attempts = 0;
  async function stream(call) {
    const request = decode(call.bytes);
    if (!request[4] || request[10]) return call.end(STATUS.invalidArgument, 'only final, unfiltered blocks');
    const start = request[1]?.[0] ?? 0;
    const stop = (request[3]?.[0] ?? Number.POSITIVE_INFINITY) + 1;
    async function emit(list) {
      for (const block of list) await call.send(blockResponse(block));
    }
    await serveBlocks(call, { start, stop, blocks, script, attempt: attempts++, emit });
  }
  const infoPath = '/sf.firehose.v2.EndpointInfo/Info';
  return startGrpcServer({ '/sf.firehose.v2.Stream/Blocks': stream }, { ...options, infoPath });
}
