import type { BlockState } from '../../chain/block-state.js';
import { VerificationError } from '../../chain/errors.js';
import type { Hash } from '../../chain/hex.js';
import { createMapper, type Mapper } from '../../mapper/host.js';
import type { BlockRequest, BlockStream } from '../source.js';
import { fileError, listBlockFiles, readBlockFile } from './block-file.js';
import type { StoredBlock } from './dbin.js';

/** How far back a block is recognized as a repeat. An older one goes to the runner, which refuses the order. */
const REMEMBERED_BLOCKS = 10_000;

/** The blocks of a folder of .dbin, .dbin.zst and bare .binpb files, in numeric order. It ends where they end. */
export async function* filesBlocks(request: BlockRequest, { directory }: { directory: string }): BlockStream {
  const { startBlock, stopBlock = Number.POSITIVE_INFINITY, signal } = request;
  const mapper = createMapper(request.packageBytes, request.chain, request.accounts);
  const files = await listBlockFiles(directory, signal);
  // A file of one block says nothing of where the bundle before it ends.
  const from = files.findLast(({ first, single }) => !single && first <= startBlock)?.first ?? 0;
  const delivered = new Map<number, { hash: Hash; path: string }>();
  let head = files.at(-1)?.first ?? 0;
  request.onHead(head);

  for (const { path, first, single } of files) {
    if (first < (single ? startBlock : from)) continue;
    if (first >= stopBlock) return;
    for await (const stored of readBlockFile(path)) {
      signal.throwIfAborted();
      // A bundle may open with the last block of the one before.
      if (stored.number < Math.max(first, startBlock)) continue;
      if (stored.number >= stopBlock) return;
      const block = mapStored(mapper, stored, path);
      const earlier = delivered.get(block.number);
      if (earlier?.hash === block.hash) continue;
      if (earlier) {
        const both = `${earlier.hash} in ${earlier.path} and ${block.hash} in ${path}`;
        throw new VerificationError(
          'forked_block_files',
          `Block ${block.number} is ${both}. Keep only final blocks there.`,
        );
      }
      delivered.set(block.number, { hash: block.hash, path });
      delivered.delete(block.number - REMEMBERED_BLOCKS);
      if (block.number > head) {
        head = block.number;
        request.onHead(head);
      }
      yield block;
      if (block.number + 1 === stopBlock) return;
    }
  }
}

function mapStored(mapper: Mapper, stored: StoredBlock, path: string): BlockState {
  try {
    const block = mapper.blockState(stored.bytes);
    if (block.number !== stored.number)
      throw new Error(`the record of block ${stored.number} holds block ${block.number}`);
    return block;
  } catch (error) {
    throw fileError(path, error);
  }
}
