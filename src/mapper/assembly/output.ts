// The messages of proto/evm_state/v1/state.proto.
import { Change, Kind, Origin } from './change';
import { Header } from './header';
import { Writer } from './writer';

const FORMAT_VERSION = 1;
/** More than the identity, or any one change without its code, can take. */
const ENTRY_BYTES: usize = 256;

export function sendBlockState(header: Header, net: Change[]): void {
  const writer = startMessage(header, net);
  writeList(writer, 7, Kind.Storage, net);
  writeList(writer, 8, Kind.Balance, net);
  writeList(writer, 9, Kind.Nonce, net);
  for (let index = 0; index < net.length; index++) {
    const change = net[index];
    if (change.kind !== Kind.Code) continue;
    const code = writer.open(10);
    writer.bytes(1, change.account, 20);
    writer.bytes(2, change.newValue, change.newLength);
    writer.close(code);
  }
  writeList(writer, 11, Kind.Deletion, net);
  writeUnobserved(writer, net);
  writer.send();
}

export function sendStateChanges(header: Header, changes: Change[]): void {
  const writer = startMessage(header, changes);
  for (let index = 0; index < changes.length; index++) {
    const change = changes[index];
    const entry = writer.open(7);
    writer.number(1, change.kind);
    writer.bytes(2, change.account, 20);
    writer.number(3, change.ordinal);
    writer.number(4, change.origin);
    if (change.origin === Origin.Transaction) writer.number(5, change.transactionIndex);
    if (change.transactionHash !== 0) writer.bytes(6, change.transactionHash, 32);
    if (change.slot !== 0) writer.bytes(7, change.slot, 32);
    if (change.kind !== Kind.Deletion && !change.unobserved) {
      writeValue(writer, 8, change.kind, change.oldValue, change.oldLength, change.oldNonce);
      writeValue(writer, 9, change.kind, change.newValue, change.newLength, change.newNonce);
    }
    if (change.reason !== 0) writer.number(10, <u32>change.reason);
    if (change.unobserved) writer.number(11, 1);
    writer.close(entry);
  }
  writer.send();
}

function startMessage(header: Header, changes: Change[]): Writer {
  let capacity = ENTRY_BYTES * (changes.length + 1);
  for (let index = 0; index < changes.length; index++) {
    const change = changes[index];
    if (change.kind === Kind.Code) capacity += change.oldLength + change.newLength;
  }
  const writer = new Writer(capacity);
  writer.number(1, FORMAT_VERSION);
  writer.number(2, header.number);
  writer.bytes(3, header.hash, 32);
  writer.bytes(4, header.parentHash, 32);
  writer.bytes(5, header.stateRoot, 32);
  writer.number(6, header.timestamp);
  return writer;
}

function writeList(writer: Writer, field: u32, kind: Kind, net: Change[]): void {
  const list = writer.open(field);
  for (let index = 0; index < net.length; index++) {
    const change = net[index];
    if (change.kind !== kind || change.unobserved) continue;
    writer.raw(change.account, 20);
    if (kind === Kind.Storage) writer.raw(change.slot, 32);
    if (kind === Kind.Nonce) writer.put<u64>(change.newNonce);
    else if (kind !== Kind.Deletion) writer.word(change.newValue, change.newLength);
  }
  writer.close(list);
}

function writeUnobserved(writer: Writer, net: Change[]): void {
  const kinds = new Map<usize, i32>();
  for (let index = 0; index < net.length; index++) {
    const change = net[index];
    if (!change.unobserved) continue;
    kinds.set(change.account, change.kind | (kinds.has(change.account) ? kinds.get(change.account) : 0));
  }
  const list = writer.open(12);
  const accounts = kinds.keys();
  for (let index = 0; index < accounts.length; index++) {
    writer.raw(accounts[index], 20);
    writer.put<u8>(<u8>kinds.get(accounts[index]));
  }
  writer.close(list);
}

function writeValue(writer: Writer, field: u32, kind: Kind, start: usize, length: usize, nonce: u64): void {
  const value = writer.open(field);
  if (kind === Kind.Code) writer.raw(start, length);
  else if (kind !== Kind.Nonce) writer.word(start, length);
  else {
    for (let index = 0; index < 3; index++) writer.put<u64>(0);
    writer.put<u64>(bswap<u64>(nonce));
  }
  writer.close(value);
}
