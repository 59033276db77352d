import { fromBinary } from '@bufbuild/protobuf';
import { quote } from '../../chain/hex.js';
import { BlockSchema } from '../../mapper/gen/sf/bstream/v1/bstream_pb.js';
import { blockTooLarge, MAX_BLOCK_BYTES } from '../../mapper/host.js';
import { BLOCK_TYPE } from '../../mapper/package.js';
import { ChunkReader } from './chunk-reader.js';

/** A bare Firehose block, with the number that its file gives it. */
export interface StoredBlock {
  number: number;
  bytes: Uint8Array;
}

/** The blocks of a dbin stream, one in memory at a time. */
export async function* dbinBlocks(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<StoredBlock> {
  const reader = new ChunkReader(chunks[Symbol.asyncIterator]());
  await readHeader(reader);
  while (await reader.has(1)) {
    const length = (await reader.take(4)).readUInt32BE();
    if (length > MAX_BLOCK_BYTES) throw blockTooLarge(length);
    const { number, payload, payloadBuffer } = fromBinary(BlockSchema, await reader.take(length), {
      readUnknownFields: false,
    });
    const bytes = payload?.value ?? payloadBuffer;
    if (bytes.length === 0) throw new Error('a record holds no block');
    yield { number: Number(number), bytes };
  }
}

async function readHeader(reader: ChunkReader): Promise<void> {
  if ((await reader.take(4)).toString('latin1') !== 'dbin') throw new Error('it does not start with "dbin"');
  const version = (await reader.take(1)).readUInt8();
  if (version > 1) throw new Error(`it has the unknown dbin version ${version}`);
  const length = version === 0 ? 5 : (await reader.take(2)).readUInt16BE();
  const type = (await reader.take(length)).toString('latin1');
  const isEthereum = version === 0 ? type.startsWith('ETH') : type.split('/').at(-1) === BLOCK_TYPE;
  if (!isEthereum) throw new Error(`it holds ${quote(type)}, not Ethereum blocks`);
}
