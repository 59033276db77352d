// fzstd decodes blocks, but trusts every size and skips the checksum. So the frames are walked here (RFC 8878, 3.1).
import { createContext, Script } from 'node:vm';
import { Decompress } from 'fzstd';
import { createXXHash64, type IHasher } from 'hash-wasm';
import { ChunkReader } from './chunk-reader.js';

/** The most that one file may decompress to. */
const MAX_DECOMPRESSED_BYTES = 16 * 2 ** 30;
const MAX_WINDOW_BYTES = 128 * 2 ** 20;
const MAX_ZSTD_BLOCK_BYTES = 128 * 2 ** 10;
/** A sound block takes milliseconds. Some damaged tables send the decoder into a loop that never ends. */
const BLOCK_TIMEOUT_MS = 3000;
/** The decoder moves its whole window for each block. Past the first 1 GiB, it may move this much for a byte of output. */
const MOST_MOVED_PER_BYTE = 2 ** 16;
const FREELY_MOVED_BYTES = 2 ** 30;
const FRAME_MAGIC = 0xfd2fb528;
/** With any last nibble. */
const SKIPPABLE_MAGIC = 0x184d2a5;
const RUN_BLOCK = 1;

const timed = { script: new Script('step()'), context: createContext() };

/** Decompresses a zstd stream in bounded memory. */
export async function* decompressed(
  chunks: AsyncIterable<Uint8Array>,
  limit = MAX_DECOMPRESSED_BYTES,
): AsyncGenerator<Uint8Array> {
  const reader = new ChunkReader(chunks[Symbol.asyncIterator]());
  const hasher = await createXXHash64();
  let total = 0;
  let moved = 0;
  while (await reader.has(1)) {
    const magic = await reader.take(4);
    if (magic.readUInt32LE() >>> 4 === SKIPPABLE_MAGIC) {
      await skip(reader, (await reader.take(4)).readUInt32LE());
      continue;
    }
    if (magic.readUInt32LE() !== FRAME_MAGIC) throw new Error('it has an invalid zstd frame');
    const { header, windowBytes, hasChecksum } = await readFrameHeader(reader, magic);
    for await (const chunk of frameContent(reader, header, hasChecksum ? hasher.init() : undefined)) {
      total += chunk.length;
      if (chunk.length > 0) moved += windowBytes;
      if (moved > FREELY_MOVED_BYTES + MOST_MOVED_PER_BYTE * total) {
        throw new Error('its zstd blocks are too small for their window, so only `zstd -d` can unpack it in time');
      }
      if (total > limit) throw new Error(`it decompresses to more than the limit of ${limit} bytes`);
      yield chunk;
    }
  }
}

async function skip(reader: ChunkReader, length: number): Promise<void> {
  for (let rest = length; rest > 0; rest -= MAX_ZSTD_BLOCK_BYTES)
    await reader.take(Math.min(rest, MAX_ZSTD_BLOCK_BYTES));
}

async function* frameContent(
  reader: ChunkReader,
  header: Buffer,
  hash: IHasher | undefined,
): AsyncGenerator<Uint8Array> {
  const ready: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => {
    hash?.update(chunk);
    ready.push(chunk);
  });
  for (let opening = [header], isLast = false; !isLast; opening = []) {
    const blockHeader = await reader.take(3);
    const bits = blockHeader.readUIntLE(0, 3);
    const size = bits >> 3;
    isLast = (bits & 1) === 1;
    if (size > MAX_ZSTD_BLOCK_BYTES) throw new Error('it has an invalid zstd block');
    const content = await reader.take(((bits >> 1) & 3) === RUN_BLOCK ? 1 : size);
    const checksum = await reader.take(isLast && hash ? 4 : 0);
    timed.context.step = () => decoder.push(Buffer.concat([...opening, blockHeader, content, checksum]), isLast);
    try {
      timed.script.runInContext(timed.context, { timeout: BLOCK_TIMEOUT_MS, displayErrors: false });
    } catch (cause) {
      throw new Error('it has a zstd block that does not decode', { cause });
    } finally {
      timed.context.step = undefined;
    }
    if (isLast && hash && checksum.readUInt32LE() !== Number.parseInt(hash.digest().slice(-8), 16)) {
      throw new Error('it does not match its zstd checksum');
    }
    yield* ready.splice(0);
  }
}

async function readFrameHeader(reader: ChunkReader, magic: Buffer) {
  const descriptor = (await reader.take(1)).readUInt8();
  const isSingleSegment = (descriptor & 0x20) !== 0;
  const window = await reader.take(isSingleSegment ? 0 : 1);
  const dictionary = await reader.take((1 << (descriptor & 3)) >> 1);
  const contentSize = await reader.take(descriptor >> 6 ? 1 << (descriptor >> 6) : Number(isSingleSegment));
  const windowBytes = isSingleSegment
    ? contentSize.reduceRight((size, byte) => size * 256 + byte, 0)
    : 2 ** (10 + (window.readUInt8() >> 3)) * (1 + (window.readUInt8() & 7) / 8);
  if (windowBytes > MAX_WINDOW_BYTES) {
    throw new Error(`its zstd window is over the limit of ${MAX_WINDOW_BYTES / 2 ** 20} MiB`);
  }
  const header = Buffer.concat([magic, Uint8Array.of(descriptor), window, dictionary, contentSize]);
  return { header, windowBytes, hasChecksum: (descriptor & 4) !== 0 };
}
