import { UnreachableError } from '../chain/errors.js';

const LONGEST_LINE_BYTES = 256 * 2 ** 20;
const LINE_FEED = 0x0a;

/** For each chunk, the lines that it completes. What follows the last line feed comes last, and may be cut short. */
export async function* readLines(chunks: AsyncIterable<Uint8Array>, sender: string): AsyncIterable<string[]> {
  let open: Uint8Array[] = [];
  let openBytes = 0;
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(LINE_FEED) + 1;
    if (end > 0) {
      const text = Buffer.concat([...open, chunk.subarray(0, end)]).toString();
      open = [];
      openBytes = 0;
      yield text.split('\n').filter((line) => line.trim() !== '');
    } else {
      yield [];
    }
    open.push(chunk.subarray(end));
    openBytes += chunk.length - end;
    if (openBytes > LONGEST_LINE_BYTES) {
      throw new UnreachableError(
        'reply_too_large',
        `A line from ${sender} is above the limit of ${LONGEST_LINE_BYTES} bytes. Use another --source for that block.`,
      );
    }
  }
  const rest = Buffer.concat(open).toString().trim();
  if (rest !== '') yield [rest];
}
