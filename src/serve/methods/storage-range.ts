import { codeOf, type ErrorCode, InputError } from '../../chain/errors.js';
import { type Address, type Hash, toQuantity } from '../../chain/hex.js';
import type { StateView } from '../../state/state-view.js';
import { firstEntries } from '../../state/storage-entries.js';
import type { BlockChoice } from './params.js';
import type { RequestScope } from './scope.js';

const howToAsk = (held: number): string =>
  `For the storage at the end of block ${held}, ask for block "${toQuantity(held + 1)}" and transaction index 0.`;

/**
 * The state before a block's transaction. Only that before the first is held: it is the parent's, since geth's dump
 * leaves out the system calls that open a block. A block that is given by number need not be held itself.
 */
export async function stateBefore(scope: RequestScope, block: BlockChoice, index: number): Promise<StateView> {
  const unheld = async (code: ErrorCode, problem: string, held?: number): Promise<never> => {
    const advice = howToAsk(held ?? (await scope.view()).header.number);
    throw new InputError(code, `debug_storageRangeAt gives the state before a transaction, ${problem}. ${advice}`);
  };
  const ifHeld = (choice: BlockChoice): Promise<StateView | undefined> =>
    scope.view(choice).catch((error) => (codeOf(error) === 'unknown_block' ? undefined : Promise.reject(error)));
  if (index > 0) {
    const named = await ifHeld(block);
    return unheld('inside_block', 'and a checkpoint has no state from within a block', named?.header.number);
  }
  if (typeof block === 'object' && typeof block.block === 'number') {
    const parent = await ifHeld({ block: block.block - 1 });
    if (parent) return parent;
  }
  const header = (await ifHeld(block))?.header;
  const parent = header && (await ifHeld({ block: header.parentHash }));
  return parent ?? unheld('unknown_block', "and no checkpoint is known to be of that block's parent", header?.number);
}

export async function storageRange(view: StateView, address: Address, start: string, limit: number): Promise<object> {
  const entries = await firstEntries(view.leaves(address, start.toLowerCase().padEnd(66, '0') as Hash), limit + 1);
  const pairs = entries.slice(0, limit).map(({ hashed_slot, slot, value }) => [hashed_slot, { key: slot, value }]);
  return { storage: Object.fromEntries(pairs), nextKey: entries[limit]?.hashed_slot ?? null };
}
