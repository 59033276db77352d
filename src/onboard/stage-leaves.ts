import type { Build, StagedAccount } from '../checkpoint/build/build.js';
import { writeLayer } from '../checkpoint/layers/layer-writer.js';
import type { LeafStream } from '../trie/leaves.js';

const NOT_KEPT = ['The database did not keep the rows as they were sent. Check its disk, then run sync again.'];

interface Fetched extends Pick<StagedAccount, 'address' | 'inherits' | 'hashed'> {
  /** Absent where the account has nothing to write. */
  leaves?: LeafStream;
}

/** Writes leaves that have been checked against their proven roots into one layer, if there are any. */
export async function stageLeaves(
  { store, moved, newLayer }: Build,
  accounts: readonly Fetched[],
): Promise<StagedAccount[]> {
  const shares = accounts.some(({ leaves }) => leaves)
    ? await writeLayer(store, newLayer(), async (add) => {
        for (const { address, leaves = [] } of accounts) for await (const chunk of leaves) await add(address, chunk);
      })
    : undefined;
  const reported = accounts.filter(({ address, inherits, leaves }) => leaves || !inherits || moved.has(address));
  return reported.map(({ leaves: _written, ...account }) => ({
    ...account,
    layer: shares?.get(account.address),
    suspects: NOT_KEPT,
  }));
}
