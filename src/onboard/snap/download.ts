import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { VerificationError } from '../../chain/errors.js';
import { asBuffer } from '../../chain/hex.js';
import { assertRoom } from '../../store/budget.js';
import type { Store } from '../../store/store.js';
import { bucketOf, LEAF_BYTES, SUBTREE, SUBTREE_BYTES, subtreeDepth } from '../../trie/leaves.js';
import { hashSubtrees } from '../../trie/storage-root.js';
import { BUCKETS, DEPTH } from './range.js';
import { type Part, readParts } from './read-parts.js';
import type { OlderStorage } from './working-copy.js';

/** The buckets from `first` up to but not including `end`. */
export interface Span {
  first: number;
  end: number;
}

/** All leaves of some buckets, as they were at one block. */
interface Piece extends Span {
  block: number;
  bytes: number;
  table: Uint8Array;
}

const nameOf = ({ first, end, block }: Span & { block: number }): string => `${first}-${end}-${block}`;

/**
 * An account's ranges on disk, each a file of leaf records. Nothing there is trusted: a later process hashes the files
 * again, and healing mends whatever they lack. So they need not be durable either.
 */
export class Download {
  readonly #pieces: Piece[] = [];
  slots = 0;
  buckets = 0;

  private constructor(
    private readonly store: Store,
    private readonly folder: string,
  ) {}

  /** Takes up what an earlier process has left in the folder. */
  static async open(store: Store, folder: string, onPiece: (download: Download) => void): Promise<Download> {
    const download = new Download(store, folder);
    await mkdir(folder, { recursive: true });
    for (const name of await readdir(folder)) {
      if (await download.#takeUp(name)) onPiece(download);
      else await rm(join(folder, name), { recursive: true });
    }
    return download;
  }

  /** The earliest block that any piece is of. */
  get oldestBlock(): number {
    return this.#pieces.reduce((oldest, { block }) => Math.min(oldest, block), Number.POSITIVE_INFINITY);
  }

  gaps(): Span[] {
    const pieces = this.#inOrder();
    const starts = [0, ...pieces.map(({ end }) => end)];
    return starts
      .map((first, at) => ({ first, end: pieces[at]?.first ?? BUCKETS }))
      .filter(({ first, end }) => first < end);
  }

  async add(span: Span, block: number, leaves: Buffer, table: Buffer): Promise<void> {
    const path = join(this.folder, nameOf({ ...span, block }));
    await assertRoom(this.store, leaves.length);
    await writeFile(`${path}.partial`, leaves);
    await rename(`${path}.partial`, path);
    this.#keep({ ...span, block, bytes: leaves.length, table });
  }

  /** Once there is no gap: the storage, with buckets of the size that suits it. The download is of no further use. */
  async finish(): Promise<OlderStorage> {
    const pieces = this.#inOrder().map((piece) => ({ path: join(this.folder, nameOf(piece)), bytes: piece.bytes }));
    const depth = subtreeDepth(this.slots);
    async function* all(): AsyncGenerator<Buffer> {
      for (const { path } of pieces) yield readFile(path);
    }
    const table =
      depth === DEPTH
        ? Buffer.concat(this.#pieces.map((piece) => piece.table))
        : asBuffer(await hashSubtrees(all(), { depth, checkSlots: false }));
    return { table, depth, read: readerOf(pieces, table, depth) };
  }

  #inOrder(): Piece[] {
    return this.#pieces.sort((a, b) => a.first - b.first);
  }

  #keep(piece: Piece): void {
    this.#pieces.push(piece);
    this.slots += piece.bytes / LEAF_BYTES;
    this.buckets += piece.end - piece.first;
  }

  async #takeUp(name: string): Promise<boolean> {
    const [first = 0, end = 0, block = 0] = name.split('-').map(Number);
    const fits = first < end && this.gaps().some((gap) => gap.first <= first && end <= gap.end);
    if (!fits || !/^\d+-\d+-\d+$/.test(name)) return false;
    const leaves = await readFile(join(this.folder, name));
    const table = await hashSubtrees([leaves], { depth: DEPTH, checkSlots: true }).catch((error) =>
      error instanceof VerificationError ? undefined : Promise.reject(error),
    );
    const isWithin = (at: number): boolean => bucketOf(leaves, at, DEPTH) >= first && bucketOf(leaves, at, DEPTH) < end;
    if (!table || (leaves.length > 0 && ![0, leaves.length - LEAF_BYTES].every(isWithin))) return false;
    this.#keep({ first, end, block, bytes: leaves.length, table });
    return true;
  }
}

/** The table's counts say where each bucket lies in the files, taken as one. Neighbouring buckets are read together. */
function readerOf(files: { path: string; bytes: number }[], table: Buffer, depth: number): OlderStorage['read'] {
  const offsets = new Float64Array(16 ** depth + 1);
  for (let at = 0; at < table.length; at += SUBTREE_BYTES)
    offsets[bucketOf(table, at, depth) + 1] = table.readUInt32LE(at + SUBTREE.leaves) * LEAF_BYTES;
  for (let at = 1; at < offsets.length; at++) offsets[at] = (offsets[at] as number) + (offsets[at - 1] as number);

  return async (buckets) => {
    const runs: Part[] = [];
    for (const bucket of buckets) {
      const [from, to, last] = [offsets[bucket] as number, offsets[bucket + 1] as number, runs.at(-1)];
      if (last?.to === from) last.to = to;
      else if (from < to) runs.push({ from, to });
    }
    const read: Buffer[] = [];
    let start = 0;
    for (const { path, bytes } of files) {
      const within = runs
        .filter(({ from, to }) => to > start && from < start + bytes)
        .map(({ from, to }) => ({ from: Math.max(from - start, 0), to: Math.min(to - start, bytes) }));
      if (within.length > 0) read.push(await readParts(path, within));
      start += bytes;
    }
    return read.length === 1 ? (read[0] as Buffer) : Buffer.concat(read);
  };
}
