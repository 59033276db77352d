// Storage in the text format of PostgreSQL's COPY.
import { pMapIterable } from 'p-map';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import { trieKey } from '../../proofs/node-set.js';
import type { AccountState } from '../../state/account-state.js';
import type { StateView } from '../../state/state-view.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';

export const SLOT_COLUMNS = '(address, hashed_slot, slot, value)';

const LINES_PER_PIECE = 4096;
/** The tables of so many accounts are asked for ahead, so that they share reads. */
const TABLES_AHEAD = 32;
const WORD_DIGITS = 64;
/** The two hex digits of each byte, as they lie in memory. */
const DIGITS = Uint16Array.from({ length: 256 }, (_, byte) =>
  Buffer.from(byte.toString(16).padStart(2, '0')).readUInt16LE(),
);

/** It writes bytes, since making three strings for each slot would take longer than PostgreSQL takes to store them. */
function linesOf(address: Address, leaves: Uint8Array): Buffer {
  const most = address.length + 3 * (3 + WORD_DIGITS) + 1;
  const lines = Buffer.allocUnsafe((leaves.length / LEAF_BYTES) * most);
  const out = new DataView(lines.buffer, lines.byteOffset, lines.length);
  const opening = Buffer.from(address);
  let end = 0;
  const put = (character: string): void => out.setUint8(end++, character.charCodeAt(0));
  const putWord = (from: number): void => {
    put('\t');
    put('0');
    put('x');
    const start = end;
    for (let at = 0; at < 32; at++) out.setUint16(start + 2 * at, DIGITS[leaves[from + at] as number] as number, true);
    end += WORD_DIGITS;
  };
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
    lines.set(opening, end);
    end += opening.length;
    putWord(at + LEAF.key);
    if (leaves[at + LEAF.known]) putWord(at + LEAF.slot);
    else for (const character of '\t\\N') put(character);
    putWord(at + LEAF.value);
    put('\n');
  }
  return lines.subarray(0, end);
}

/** Every slot of these accounts: the non-zero ones of a complete account, and the proven ones of a partial account. */
export async function* slotLines(
  view: StateView,
  accounts: readonly AccountState[],
  onSlots: (count: number) => void,
): AsyncGenerator<Buffer | string> {
  const hasRows = ({ storage, storage_root }: AccountState) => storage === 'partial' || storage_root !== EMPTY_ROOT;
  const withTable = async (account: AccountState): Promise<AccountState> => {
    // A failure comes again in the account's turn.
    if (account.storage === 'complete') await Promise.allSettled([view.trieOf(account.address).table()]);
    return account;
  };
  const ready = pMapIterable(accounts.filter(hasRows), withTable, { concurrency: TABLES_AHEAD });
  for await (const { address, storage } of ready) {
    if (storage === 'partial') {
      const { slots = [] } = await view.account(address);
      for (const [slot, { value }] of slots) yield `${address}\t${trieKey(slot)}\t${slot}\t${value}\n`;
      continue;
    }
    for await (const chunk of view.leaves(address)) {
      for (let start = 0; start < chunk.length; start += LINES_PER_PIECE * LEAF_BYTES) {
        const leaves = chunk.subarray(start, start + LINES_PER_PIECE * LEAF_BYTES);
        yield linesOf(address, leaves);
        onSlots(leaves.length / LEAF_BYTES);
      }
    }
  }
}
