import { hasCode } from '../../chain/errors.js';
import { type Header, headerFields } from '../../chain/header.js';
import { EMPTY_ROOT, type Hash, type Hex, keccak, NO_UNCLES, toBytes } from '../../chain/hex.js';
import { BLOCKHASH_REACH, KEPT_ANCESTORS } from '../../chain/rules/fork-reads.js';
import type { StateView } from '../../state/state-view.js';
import { fullTransactions } from './full-transactions.js';
import type { BlockChoice } from './params.js';
import type { RequestScope } from './scope.js';

/** A header, with the view that proves it: the block's own, or a later one's. */
export interface FoundBlock {
  header: Header;
  view: StateView;
}

export async function findBlock(scope: RequestScope, choice: BlockChoice): Promise<FoundBlock> {
  try {
    const view = await scope.view(choice);
    return { header: view.header, view };
  } catch (error) {
    const isUnknown = typeof choice === 'object' && hasCode(error, ['unknown_block', 'lease_ended']);
    const found = isUnknown && (await findAncestor(scope, choice.block));
    // Never null, of which Foundry would make up a hash.
    if (!found) throw error;
    return found;
  }
}

async function findAncestor(scope: RequestScope, block: number | Hash): Promise<FoundBlock | undefined> {
  const among = async (view: StateView, count: number) => {
    const header = (await view.ancestors(count)).find(({ number, hash }) => number === block || hash === block);
    return header && { header, view };
  };
  if (typeof block !== 'number') return among(await scope.view(), KEPT_ANCESTORS);
  const later = scope.provider.after(block);
  if (later === undefined || later - block > BLOCKHASH_REACH) return undefined;
  return among(await scope.view({ block: later }), later - block);
}

const hashLists = new WeakMap<readonly Hex[], Hash[]>();

async function transactionsOf({ header, view }: FoundBlock, full: boolean): Promise<unknown[] | undefined> {
  const encoded = header === view.header ? await view.transactions() : undefined;
  if (!encoded) return undefined;
  const hashes = hashLists.get(encoded) ?? encoded.map((hex) => keccak(toBytes(hex)));
  hashLists.set(encoded, hashes);
  return full ? fullTransactions(header, encoded, hashes) : hashes;
}

/** A list of the body appears only where it is kept, or where the header proves it empty. */
export async function blockReply(found: FoundBlock, full = false): Promise<object> {
  const fields = headerFields(found.header.rlp);
  const transactions = fields.transactionsRoot === EMPTY_ROOT ? [] : await transactionsOf(found, full);
  return {
    ...fields,
    // Unknown, but Hardhat refuses a block without it. No real block has this size.
    size: '0x0',
    ...(transactions && { transactions }),
    ...(fields.sha3Uncles === NO_UNCLES && { uncles: [] }),
    ...(fields.withdrawalsRoot === EMPTY_ROOT && { withdrawals: [] }),
  };
}
