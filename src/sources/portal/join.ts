import type { BlockState } from '../../chain/block-state.js';
import { VerificationError } from '../../chain/errors.js';

/** Joins streams of the same blocks, each with the changes to its own accounts. */
export async function* joinStreams(streams: AsyncIterable<BlockState[]>[]): AsyncIterable<BlockState[]> {
  const sides = streams.map((stream) => ({ iterator: stream[Symbol.asyncIterator](), blocks: [] as BlockState[] }));
  for (;;) {
    await Promise.all(
      sides.map(async (side) => {
        if (side.blocks.length === 0) side.blocks = (await side.iterator.next()).value ?? [];
      }),
    );
    const length = Math.min(...sides.map(({ blocks }) => blocks.length));
    if (length === 0) return;
    const taken = sides.map(({ blocks }) => blocks.splice(0, length));
    yield Array.from({ length }, (_, at) => joinBlock(taken.map((blocks) => blocks[at] as BlockState)));
  }
}

function joinBlock(parts: BlockState[]): BlockState {
  const first = parts[0] as BlockState;
  if (parts.length === 1) return first;
  const other = parts.find(({ hash }) => hash !== first.hash);
  if (other) throw portalFork(first, other);
  const joined = (list: 'storage' | 'balances' | 'nonces' | 'deleted') =>
    Buffer.concat(parts.map((part) => part[list]));
  return {
    ...first,
    storage: joined('storage'),
    balances: joined('balances'),
    nonces: joined('nonces'),
    deleted: joined('deleted'),
    codes: parts.flatMap(({ codes }) => codes),
  };
}

export function portalFork(one: BlockState, other: BlockState): VerificationError {
  return new VerificationError(
    'portal_fork',
    `The Portal gave the finalized block ${one.number} both as ${one.hash} and as ${other.hash}. ` +
      'Run the command again, or use another --source.',
  );
}
