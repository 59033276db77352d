import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { InputError } from '../../chain/errors.js';
import type { StoredBlock } from './dbin.js';

const BLOCK = { number: 3, header: 5, transactions: 10 } as const;
const GAS_USED = { header: 11, transaction: 10 } as const;

/** Protobuf leaves a zero out. */
function numberField(message: Uint8Array, wanted: number): number {
  const reader = new BinaryReader(message);
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (field === wanted && type === WireType.Varint) return Number(reader.uint64());
    reader.skip(type, field);
  }
  return 0;
}

function missingGas(block: Uint8Array): number {
  const reader = new BinaryReader(block);
  let missing = 0;
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    const isMessage = type === WireType.LengthDelimited;
    if (isMessage && field === BLOCK.header) missing += numberField(reader.bytes(), GAS_USED.header);
    else if (isMessage && field === BLOCK.transactions) missing -= numberField(reader.bytes(), GAS_USED.transaction);
    else reader.skip(type, field);
  }
  return missing;
}

/** A bare block has no length, so a cut between two transactions shows only in the gas that they no longer add up to. */
export function bareBlock(bytes: Uint8Array): StoredBlock {
  const number = numberField(bytes, BLOCK.number);
  try {
    const missing = missingGas(bytes);
    if (missing > 0) throw new RangeError(`its transactions used ${missing} less gas than its header says`);
    return { number, bytes };
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new InputError('truncated_block', `Block ${number} ends too early: ${cause.message}. Fetch the file again.`, {
      cause,
    });
  }
}
