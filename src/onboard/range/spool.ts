import { createReadStream } from 'node:fs';
import { appendFile, mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Address } from '../../chain/hex.js';
import { assertRoom } from '../../store/budget.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES } from '../../trie/leaves.js';

const CHUNK_BYTES = 8192 * LEAF_BYTES;

/** Leaf records on disk, between a dump and its build: a folder for each account, and a file for each writer. */
export class Spool {
  constructor(
    private readonly store: Store,
    private readonly directory: string,
  ) {}

  async append(address: Address, writer: number, leaves: Uint8Array): Promise<void> {
    if (leaves.length === 0) return;
    await assertRoom(this.store, leaves.length);
    await appendFile(join(this.directory, address, String(writer)), leaves);
  }

  async *read(address: Address): AsyncIterable<Uint8Array> {
    for (const name of await readdir(join(this.directory, address))) {
      yield* createReadStream(join(this.directory, address, name), { highWaterMark: CHUNK_BYTES });
    }
  }

  /** Leaves the account without records. */
  async reset(address: Address): Promise<void> {
    await rm(join(this.directory, address), { recursive: true, force: true });
    await mkdir(join(this.directory, address), { recursive: true });
  }

  remove(): Promise<void> {
    return rm(this.directory, { recursive: true, force: true });
  }
}
