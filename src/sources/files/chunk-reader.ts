import { asBuffer } from '../../chain/hex.js';

/** Cuts a stream of chunks into pieces of given lengths. */
export class ChunkReader {
  #chunks: Uint8Array[] = [];
  #length = 0;

  constructor(private readonly source: AsyncIterator<Uint8Array>) {}

  async has(length: number): Promise<boolean> {
    while (this.#length < length) {
      const next = await this.source.next();
      if (next.done) return false;
      this.#chunks.push(next.value);
      this.#length += next.value.length;
    }
    return true;
  }

  async take(length: number): Promise<Buffer> {
    if (!(await this.has(length))) throw new Error('it is cut short (unexpected EOF)');
    const [only] = this.#chunks;
    const all = only && this.#chunks.length === 1 ? asBuffer(only) : Buffer.concat(this.#chunks);
    this.#chunks = all.length > length ? [all.subarray(length)] : [];
    this.#length -= length;
    return all.subarray(0, length);
  }
}
