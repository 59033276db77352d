import { type BlockState, RECORD_BYTES } from '../chain/block-state.js';
import type { Store } from '../store/store.js';

/** What every row of one batch shares. */
export interface RowLabels {
  rangeStart: number;
  source: string;
  finality: string;
}

const PACKED = ['storage', 'balances', 'nonces', 'deleted', 'unobserved'] as const;
const LONGEST_VARINT = 5;

/** Blocks as RowBinary, in the column order of `state_blocks`. */
export function encodeRows(blocks: readonly BlockState[], labels: RowLabels): Buffer {
  const names = Buffer.concat(
    [labels.source, labels.finality].flatMap((name) => [Uint8Array.of(name.length), Buffer.from(name)]),
  );
  let size = blocks.length * (3 * 8 + 3 * 32 + names.length + 1 + (PACKED.length + 1) * LONGEST_VARINT);
  for (const block of blocks) {
    for (const list of PACKED) size += block[list].length;
    for (const { code } of block.codes) size += 20 + LONGEST_VARINT + code.length;
  }
  const rows = Buffer.allocUnsafe(size);
  let at = 0;
  const bytes = (value: Uint8Array): void => {
    rows.set(value, at);
    at += value.length;
  };
  const hex = (value: string): void => {
    at += rows.write(value.slice(2), at, 'hex');
  };
  const uint64 = (value: number): void => {
    at = rows.writeUInt32LE(Math.floor(value / 2 ** 32), rows.writeUInt32LE(value >>> 0, at));
  };
  const varint = (value: number): void => {
    let rest = value;
    for (; rest > 127; rest >>>= 7) rows[at++] = rest | 128;
    rows[at++] = rest;
  };
  for (const block of blocks) {
    uint64(labels.rangeStart);
    uint64(block.number);
    hex(block.hash);
    hex(block.parentHash);
    hex(block.stateRoot);
    uint64(block.timestamp);
    bytes(names);
    rows[at++] = block.complete;
    for (const list of PACKED) {
      varint(block[list].length / RECORD_BYTES[list]);
      bytes(block[list]);
    }
    varint(block.codes.length);
    for (const { address, code } of block.codes) {
      hex(address);
      varint(code.length);
      bytes(code);
    }
  }
  return rows.subarray(0, at);
}

/**
 * The query id of every write to a database's blocks. ClickHouse runs one query per id, so an insert that outlives
 * its killed process ends before the next write or rewind begins.
 */
export const blockWriteId = (store: Store): string => `evm-state-blocks-${store.database}`;

/** One batch lies in one partition and is parsed as one piece, so it becomes a single part: all of it or none. */
export async function insertRows(store: Store, rows: Uint8Array): Promise<void> {
  await store.insert('INSERT INTO state_blocks FORMAT RowBinary', rows, undefined, {
    id: blockWriteId(store),
    settings: { max_insert_block_size: '1048576', min_insert_block_size_bytes: String(2 ** 30) },
  });
}

export function insertBlocks(store: Store, blocks: readonly BlockState[], labels: RowLabels): Promise<void> {
  return insertRows(store, encodeRows(blocks, labels));
}
