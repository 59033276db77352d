// A Substreams provider with a warm cache, as a child process: it sends its parent a URL, and replays ready gzip frames.
// node bench/rows/ingest-provider.mjs BLOCKS VERSION: version 4 has 100 blocks in each message, and version 3 has one.
import { toBytes } from '../../dist/chain/hex.js';
import { encode } from '../../test/support/grpc-server.mjs';
import { blocksFrame, startSubstreamsServer } from '../../test/support/substreams-server.mjs';
import { tokenBlocks } from '../token-blocks.mjs';

const BLOCKS_PER_WRITE = 100;
const [count, version] = process.argv.slice(2).map(Number);
const writes = [];
const pending = [];
for (const { number, hash, parentHash, stateRoot, timestamp, storage, balances } of tokenBlocks(count)) {
  const hashes = { 3: toBytes(hash), 4: toBytes(parentHash), 5: toBytes(stateRoot) };
  pending.push({ number, hash, output: encode({ 1: 1, 2: number, ...hashes, 6: timestamp, 7: storage, 8: balances }) });
  if (pending.length < BLOCKS_PER_WRITE && number < count - 1) continue;
  const messages = version === 4 ? [pending.splice(0)] : pending.splice(0).map((block) => [block]);
  writes.push(Buffer.concat(messages.map((blocks) => blocksFrame(blocks, { version }))));
}

const server = await startSubstreamsServer({
  versions: [version],
  async script(call) {
    await call.greet();
    for (const frames of writes) await call.write(frames);
  },
});
process.once('disconnect', () => server.close());
process.send(server.url);
