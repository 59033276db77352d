import { closeSync, mkdirSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { randomId } from '../chain/hex.js';

const open = new Set<ScratchFile>();

/** The bytes of this process's scratch files in a home. No listing of the folder shows them. */
export const scratchBytes = (home: string): number =>
  [...open].reduce((sum, file) => sum + (file.home === home ? file.size : 0), 0);

/** A file without a name on the disk of a home, which therefore goes with its process however that ends. */
export class ScratchFile {
  size = 0;
  readonly #descriptor: number;

  constructor(readonly home: string) {
    const path = join(home, 'work', randomId());
    mkdirSync(join(home, 'work'), { recursive: true });
    this.#descriptor = openSync(path, 'ax+', 0o600);
    unlinkSync(path);
    open.add(this);
  }

  /** Returns where the content begins. */
  append(content: NodeJS.ArrayBufferView): number {
    writeFileSync(this.#descriptor, content);
    this.size += content.byteLength;
    return this.size - content.byteLength;
  }

  read(into: NodeJS.ArrayBufferView, position: number): void {
    if (readSync(this.#descriptor, into, { position }) < into.byteLength)
      throw new Error('A scratch file ended early.');
  }

  close(): void {
    open.delete(this);
    closeSync(this.#descriptor);
  }
}
