import { Decompress } from 'fzstd';
import { asBuffer } from '../../chain/hex.js';

/** The most that one file may decompress to. */
export const MAX_DECOMPRESSED_BYTES = 16 * 2 ** 30;
const MAX_WINDOW_BYTES = 128 * 2 ** 20;
/** Four bytes can stand for 128 KiB, so one step yields at most 64 MiB. */
const STEP_BYTES = 2048;
const FRAME_MAGIC = 0xfd2fb528;

/** Decompresses a zstd stream in bounded memory. */
export async function* decompressed(
  chunks: AsyncIterable<Uint8Array>,
  limit = MAX_DECOMPRESSED_BYTES,
): AsyncGenerator<Uint8Array> {
  const ready: Uint8Array[] = [];
  let total = 0;
  const decoder = new Decompress((chunk) => {
    total += chunk.length;
    if (total > limit) throw new Error(`it decompresses to more than the limit of ${limit} bytes`);
    ready.push(chunk);
  });
  let first = true;
  for await (const chunk of chunks) {
    if (first && windowBytes(asBuffer(chunk)) > MAX_WINDOW_BYTES) {
      throw new Error(`its zstd window is over the limit of ${MAX_WINDOW_BYTES / 2 ** 20} MiB`);
    }
    first = false;
    for (let at = 0; at < chunk.length; at += STEP_BYTES) {
      decoder.push(chunk.subarray(at, at + STEP_BYTES));
      if (ready.length > 0) yield* ready.splice(0);
    }
  }
  decoder.push(new Uint8Array(), true);
  yield* ready;
}

/** The memory that a frame's header asks of the decoder (RFC 8878, 3.1.1.1); 0 where the decoder will judge it. */
function windowBytes(frame: Buffer): number {
  if (frame.length < 13 || frame.readUInt32LE() !== FRAME_MAGIC) return 0;
  const descriptor = frame.readUInt8(4);
  if ((descriptor & 0x20) === 0) {
    const window = frame.readUInt8(5);
    return 2 ** (10 + (window >> 3)) * (1 + (window & 7) / 8);
  }
  // A single segment's window is its content size, which follows the dictionary id.
  const start = 5 + ((1 << (descriptor & 3)) >> 1);
  return frame.subarray(start, start + (1 << (descriptor >> 6))).reduceRight((size, byte) => size * 256 + byte, 0);
}
