import { nameBlock, refuseBlock } from './refusal';
import { BYTES, field, sameBytes, VARINT } from './wire';

const OLDEST_VERSION: u64 = 2;
const NEWEST_VERSION: u64 = 5;
/** Numbers and times stay exact in JavaScript. */
const LARGEST: u64 = ((<u64>1) << 53) - 1;

/** A block's checked identity. */
export class Header {
  version: u64 = 0;
  number: u64 = 0;
  hash: usize = 0;
  parentHash: usize = 0;
  stateRoot: usize = 0;
  timestamp: u64 = 0;
  gasUsed: u64 = 0;
}

export function readHeader(start: usize, end: usize): Header {
  const header = new Header();
  let detailLevel: u64 = 0;
  let headerStart: usize = 0;
  let headerEnd: usize = 0;
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((1 << 3) | VARINT)) header.version = field.value;
    else if (tag === ((2 << 3) | BYTES)) header.hash = field.sized(at, 32);
    else if (tag === ((3 << 3) | VARINT)) {
      header.number = field.value;
      nameBlock(header.number);
    } else if (tag === ((5 << 3) | BYTES)) {
      headerStart = field.start;
      headerEnd = at;
    } else if (tag === ((12 << 3) | VARINT)) detailLevel = field.value;
  }
  if (start === end) refuseBlock('truncated_block', 'has no bytes');
  nameBlock(header.number);
  if (detailLevel !== 0) refuseBlock('not_extended_block', 'is not an Extended block, so it has no state changes');
  if (header.version < OLDEST_VERSION || header.version > NEWEST_VERSION) {
    const known = `${OLDEST_VERSION} to ${NEWEST_VERSION}`;
    refuseBlock('unknown_block_version', `has producer version ${header.version}, and the mapper knows ${known}`);
  }
  if (header.hash === 0) refuseIdentity('has no 32-byte hash');
  if (headerStart === 0) refuseIdentity('has no header');
  readHeaderFields(header, headerStart, headerEnd);
  return header;
}

function readHeaderFields(header: Header, start: usize, end: usize): void {
  let number: u64 = 0;
  let hash: usize = 0;
  let timed = false;
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    const tag = field.tag;
    if (tag === ((1 << 3) | BYTES)) header.parentHash = field.sized(at, 32);
    else if (tag === ((4 << 3) | BYTES)) header.stateRoot = field.sized(at, 32);
    else if (tag === ((9 << 3) | VARINT)) number = field.value;
    else if (tag === ((11 << 3) | VARINT)) header.gasUsed = field.value;
    else if (tag === ((16 << 3) | BYTES)) hash = field.sized(at, 32);
    else if (tag === ((12 << 3) | BYTES)) {
      header.timestamp = readSeconds(field.start, at);
      timed = true;
    }
  }
  if (number !== header.number) refuseIdentity(`has the header of block ${number}`);
  if (!sameBytes(hash, header.hash, 32)) refuseIdentity('has another hash than its header');
  if (header.parentHash === 0) refuseIdentity('has no 32-byte parent hash');
  if (header.stateRoot === 0) refuseIdentity('has no 32-byte state root');
  // The time decides what SELFDESTRUCT does, so only genesis may leave it out.
  if (!timed && number > 0) refuseIdentity('has no timestamp');
  if (number > LARGEST || header.timestamp > LARGEST) refuseIdentity('has a number or time out of range');
}

function readSeconds(start: usize, end: usize): u64 {
  let seconds: u64 = 0;
  for (let at = start; at < end; ) {
    at = field.read(at, end);
    if (field.tag === ((1 << 3) | VARINT)) seconds = field.value;
  }
  return seconds;
}

function refuseIdentity(predicate: string): void {
  refuseBlock('bad_block_identity', predicate);
}
