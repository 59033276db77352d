// A Substreams provider on loopback. It runs the WebAssembly that the request carries, in a fresh instance for each block.
import { decode, frame, STATUS, serveBlocks, startGrpcServer } from './grpc-server.mjs';

const BATCH = 100;
const OUTPUT_TYPE = 'type.googleapis.com/evm_state.v1.BlockState';

/** The requested module as a function from a block to its output. */
function moduleOf(request, version) {
  const name = String(request[6]);
  const modules = decode(version === 2 ? request[7][0] : decode(request[7][0])[6][0]);
  const module = modules[1].map(decode).find((candidate) => String(candidate[1]) === name);
  const given = (request[8] ?? []).map(decode).find((entry) => String(entry[1]) === name);
  const params = given?.[2][0] ?? decode(decode(module[6][0])[4][0])[1][0];
  const code = new WebAssembly.Module(decode(modules[2][module[4]?.[0] ?? 0])[2][0]);
  return (block) => {
    let output;
    let panic;
    const read = (start, length) => Buffer.from(exports.memory.buffer.slice(start, start + length));
    const env = {
      output: (start, length) => (output = read(start, length)),
      register_panic: (start, length) => (panic = read(start, length)),
    };
    const { exports } = new WebAssembly.Instance(code, { env });
    const write = (bytes) => {
      const start = exports.alloc(bytes.length);
      new Uint8Array(exports.memory.buffer).set(bytes, start);
      return [start, bytes.length];
    };
    try {
      exports[String(module[5])](...write(params), ...write(block));
    } catch (trap) {
      throw new Error(`wasm execution failed deterministically: panic in the wasm: "${panic ?? trap}"`);
    }
    return output;
  };
}

/** The frame of `{ number, hash, output }` blocks: any number of them in version 4, and one before it. */
export function blocksFrame(blocks, { version = 4, finalHeight = 0, gzip = true } = {}) {
  const items = blocks.map(({ number, hash, output }) => ({
    1: { 1: 'map_block_state', 2: { 1: OUTPUT_TYPE, 2: output } },
    2: { 1: hash.slice(2), 2: number },
    3: `cursor after ${hash}`,
    4: Math.max(number, finalHeight),
  }));
  return frame({ 3: version === 4 ? { 1: items } : items[0] }, gzip);
}

/**
 * `blocks` is an array, or a function from a number, of `{ number, hash, bytes }`. A block with an `output` is served as
 * from a provider's cache. For speed, a `script` can `call.write` frames made beforehand with `blocksFrame`.
 * Other options: `versions`, `finalHeight`, `handoff`, and those of `startGrpcServer`.
 */
export function startSubstreamsServer({ blocks = [], versions = [2, 3, 4], script, finalHeight, handoff, ...options }) {
  let attempts = 0;
  const method = (version) => async (call) => {
    const request = decode(call.bytes);
    if (!request[4] || !request[5]) return call.end(STATUS.invalidArgument, 'only final blocks in production mode');
    const map = moduleOf(request, version);
    const start = request[1]?.[0] ?? 0;
    const stop = request[3]?.[0] ?? Number.POSITIVE_INFINITY;
    if (start >= stop) return call.end(STATUS.invalidArgument, 'the start block is not below the stop block');
    let greeted;
    call.greet = () => (greeted ??= call.send({ 1: { 1: 'trace', 2: start, 3: handoff ?? start, 4: 10 } }));
    async function emit(list) {
      await call.greet();
      try {
        const mapped = list.map((block) => (block.output ? block : { ...block, output: map(block.bytes) }));
        for (const group of version === 4 ? [mapped] : mapped.map((block) => [block])) {
          await call.write(blocksFrame(group, { version, finalHeight }));
        }
      } catch (error) {
        call.end(STATUS.invalidArgument, error.message);
      }
    }
    if (!script) await call.greet();
    await serveBlocks(call, {
      start,
      stop,
      blocks,
      script,
      attempt: attempts++,
      batch: version === 4 ? BATCH : 1,
      emit,
    });
  };
  const methods = versions.map((version) => [`/sf.substreams.rpc.v${version}.Stream/Blocks`, method(version)]);
  return startGrpcServer(Object.fromEntries(methods), {
    ...options,
    infoPath: '/sf.substreams.rpc.v2.EndpointInfo/Info',
  });
}
