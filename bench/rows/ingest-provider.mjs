// A Substreams provider with a warm cache, as a child process: it sends its parent a URL, and replays ready gzip frames.
import { toBytes } from '../../dist/chain/hex.js';
import { encode } from '../../test/support/grpc-server.mjs';
import { blocksFrame, startSubstreamsServer } from '../../test/support/substreams-server.mjs';
import { tokenBlocks } from '../token-blocks.mjs';

const BLOCKS_PER_FRAME = 100;
const count = Number(process.argv[2]);
const frames = [];
const pending = [];
for (const { number, hash, parentHash, stateRoot, timestamp, storage, balances } of tokenBlocks(count)) {
  const hashes = { 3: toBytes(hash), 4: toBytes(parentHash), 5: toBytes(stateRoot) };
  pending.push({ number, hash, output: encode({ 1: 1, 2: number, ...hashes, 6: timestamp, 7: storage, 8: balances }) });
  if (pending.length === BLOCKS_PER_FRAME || number === count - 1) frames.push(blocksFrame(pending.splice(0)));
}

const server = await startSubstreamsServer({
  async script(call) {
    await call.greet();
    for (const frame of frames) await call.write(frame);
  },
});
process.once('disconnect', () => server.close());
process.send(server.url);
