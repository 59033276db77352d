// The exports of the package's second binary: a block's net changes as rows of the tables in sql/mapper/sink.sql.
import { readBlock } from './block';
import { Change, Kind } from './change';
import { Header } from './header';
import { netChanges } from './net-state';
import { Params } from './params';
import { Rows } from './rows';

export { alloc, dealloc, keep_params, reset } from './index';

/** More than any one row without its code can take. */
const ROW_BYTES: usize = 512;

export function db_out(params: usize, paramsLength: usize, block: usize, blockLength: usize): void {
  const ledger = readBlock(new Params(params, params + paramsLength), block, block + blockLength);
  const net = netChanges(ledger.changes);
  let capacity = ROW_BYTES * (net.length + 1);
  for (let index = 0; index < net.length; index++) capacity += 2 * net[index].newLength;
  const rows = new Rows(capacity);
  const number = ledger.header.number.toString();
  writeHeader(rows, ledger.header, number);
  for (let index = 0; index < net.length; index++) writeChange(rows, net[index], number);
  rows.send();
}

function writeHeader(rows: Rows, header: Header, number: string): void {
  rows.begin('block_headers');
  rows.onlyKey(number);
  rows.hex('hash', header.hash, 32);
  rows.hex('parent_hash', header.parentHash, 32);
  rows.hex('state_root', header.stateRoot, 32);
  rows.text('block_time', header.timestamp.toString());
  rows.end();
}

function tableOf(kind: Kind): string {
  if (kind === Kind.Storage) return 'storage_changes';
  if (kind === Kind.Balance) return 'balance_changes';
  if (kind === Kind.Nonce) return 'nonce_changes';
  return kind === Kind.Code ? 'code_changes' : 'account_deletions';
}

function writeChange(rows: Rows, change: Change, number: string): void {
  const kind = change.kind;
  rows.begin(tableOf(kind));
  rows.beginKeys();
  rows.hex('address', change.account, 20);
  if (kind === Kind.Storage) rows.hex('slot', change.slot, 32);
  rows.text('block_number', number);
  rows.endKeys();
  // A column that a row leaves out is null.
  if (!change.unobserved) {
    if (kind === Kind.Storage) rows.hex('value', change.newValue, change.newLength);
    else if (kind === Kind.Balance) rows.text('balance', decimal(change.newValue, change.newLength));
    else if (kind === Kind.Nonce) rows.text('nonce', change.newNonce.toString());
    else if (kind === Kind.Code) rows.hex('code', change.newValue, change.newLength);
  }
  rows.end();
}

/** A big-endian number of up to 32 bytes. */
function decimal(start: usize, length: usize): string {
  // The least significant first.
  const digits: i32[] = [0];
  for (let at: usize = 0; at < length; at++) {
    let carry = <i32>load<u8>(start + at);
    for (let place = 0; place < digits.length; place++) {
      carry += digits[place] << 8;
      digits[place] = carry % 10;
      carry /= 10;
    }
    for (; carry > 0; carry /= 10) digits.push(carry % 10);
  }
  return digits.reverse().join('');
}
