import { VerificationError } from '../../chain/errors.js';
import type { Store } from '../../store/store.js';
import { hashSubtrees } from '../../trie/storage-root.js';
import { readEach, type Wanted } from './read-accounts.js';

/** Reads leaves back from the database, checks each known slot against its key, and gives each account's subtree records. */
export async function* hashStored<W extends Wanted>(
  store: Store,
  accounts: readonly W[],
  onLeaves?: (count: number) => void,
): AsyncGenerator<[W, Uint8Array]> {
  for await (const [account, leaves] of readEach(store, accounts)) {
    const { address, depth } = account;
    const records = await hashSubtrees(leaves, { depth, checkSlots: true, onLeaves }).catch((cause) => {
      if (!(cause instanceof VerificationError)) throw cause;
      throw new VerificationError(cause.code, `The stored storage of ${address} is damaged. ${cause.message}`, {
        cause,
      });
    });
    yield [account, records];
  }
}
