import { RECORD_BYTES } from '../../chain/block-state.js';
import { getOrAdd } from '../../chain/collections.js';
import { UnreachableError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { SILENT } from '../../chain/progress.js';
import { taskScope } from '../../chain/scope.js';
import { readPackageFile } from '../../mapper/package.js';
import { changesIn } from '../../state/block-writes.js';
import { eachLeaf } from '../../trie/splice.js';
import type { OnboardContext } from '../context.js';
import { blockSource } from '../traces.js';
import type { WorkingCopy } from './working-copy.js';

/** Writes that are gathered before the copies get them. */
const GATHERED_WRITES = 50_000;

/**
 * Applies the writes of the blocks from `first` to `last`, as far as a source gives them, and says how many blocks those
 * were. A slot's last write is its value, whichever of these blocks its range was downloaded at. The root tells whether
 * that was all: what a source misses, or a deletion clears, is left to healing.
 */
export async function patch(
  context: OnboardContext,
  copies: ReadonlyMap<Address, WorkingCopy>,
  first: number,
  last: number,
): Promise<number> {
  const { chain, progress } = context;
  const accounts = [...copies.keys()].sort();
  const source = await blockSource(context, accounts, first);
  if (!source) return 0;
  const gathered = new Map<Address, Buffer[]>();
  let [done, writes] = [0, 0];
  const flush = async (): Promise<void> => {
    for (const [address, blocks] of gathered) await copies.get(address)?.write(blocks.reverse().flatMap(eachLeaf));
    gathered.clear();
    writes = 0;
  };
  const { signal, end } = taskScope(context.signal);
  const request = { chain, accounts, startBlock: first, stopBlock: last + 1, signal, progress: SILENT, onHead() {} };
  try {
    for await (const block of source.blocks({ ...request, packageBytes: await readPackageFile() })) {
      for (const [address, change] of await changesIn(block)) getOrAdd(gathered, address, () => []).push(change.writes);
      writes += block.storage.length / RECORD_BYTES.storage;
      if (writes > GATHERED_WRITES) await flush();
      progress.step({ task: 'Applying writes', unit: 'blocks', done: ++done, total: last + 1 - first });
    }
  } catch (error) {
    if (!(error instanceof UnreachableError) || context.signal.aborted) throw error;
    progress.note(`The peers heal the download, since the ${source.name} source fails. ${error.message}`);
  } finally {
    end();
  }
  await flush();
  return done;
}
