import { type BlockState, type Changes, RECORD_BYTES } from '../../src/chain/block-state.js';
import { type Address, addressAt, asBuffer, hashAt, toHex } from '../../src/chain/hex.js';

export function unpackChanges(block: BlockState): Changes {
  const unpack = <T>(list: keyof typeof RECORD_BYTES, read: (record: Buffer, address: Address) => T): T[] => {
    const size = RECORD_BYTES[list];
    return Array.from({ length: block[list].length / size }, (_, index) => {
      const record = asBuffer(block[list]).subarray(index * size, (index + 1) * size);
      return read(record, addressAt(record));
    });
  };
  return {
    storage: unpack('storage', (record, address) => ({ address, slot: hashAt(record, 20), value: hashAt(record, 52) })),
    balances: unpack('balances', (record, address) => ({ address, balance: BigInt(hashAt(record, 20)) })),
    nonces: unpack('nonces', (record, address) => ({ address, nonce: record.readBigUInt64LE(20) })),
    codes: block.codes.map(({ address, code }) => ({ address, code: toHex(code) })),
    deleted: unpack('deleted', (_, address) => address),
    unobserved: unpack('unobserved', (record, address) => ({ address, kinds: record.readUInt8(20) })),
  };
}
