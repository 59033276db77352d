import { InputError } from '../../chain/errors.js';
import { type Address, addressAt, type Hash, hashAt, sha256, toBytes } from '../../chain/hex.js';

/** A cursor is hex: the snapshot id (16 bytes), the address (20), the last hashed slot (32) and a check (4). */
export function encodeCursor(snapshotId: string, address: Address, last: Hash): string {
  const body = snapshotId + address.slice(2) + last.slice(2);
  return body + sha256(body).slice(0, 8);
}

/** The hashed slot that a page continues after. */
export function decodeCursor(text: string, snapshotId: string, address: Address): Hash {
  const cursor = text.trim();
  const bytes = /^[0-9a-f]{144}$/.test(cursor) ? toBytes(`0x${cursor}`) : undefined;
  const id = cursor.slice(0, 32);
  if (!bytes || encodeCursor(id, addressAt(bytes, 16), hashAt(bytes, 36)) !== cursor) {
    throw new InputError('bad_cursor', "The cursor is damaged. Pass the previous page's next_cursor unchanged.");
  }
  if (id !== snapshotId || addressAt(bytes, 16) !== address) {
    throw new InputError(
      'foreign_cursor',
      `The cursor is for ${addressAt(bytes, 16)} in the checkpoint ${id}, not for ${address} in ${snapshotId}. Start again without it.`,
    );
  }
  return hashAt(bytes, 36);
}
