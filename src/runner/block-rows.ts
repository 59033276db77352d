import { type BlockState, RECORD_BYTES } from '../chain/block-state.js';
import type { Finality } from '../chain/finality.js';
import { randomId } from '../chain/hex.js';
import type { Store } from '../store/store.js';

/** What every row of one batch shares. */
export interface RowLabels {
  rangeStart: number;
  source: string;
  finality: Finality;
}

const PACKED = ['storage', 'balances', 'nonces', 'deleted', 'unobserved'] as const;
const LONGEST_VARINT = 5;

/** Rows of `state_blocks` as RowBinary. A block is encoded as it is added, so its own memory is freed while young. */
export class BlockRows {
  readonly #names: Buffer;
  #memory: Buffer;
  #size = 0;

  /** `memory` is that of rows which have been sent. Touching new pages costs more than encoding into them. */
  constructor(
    private readonly labels: RowLabels,
    memory: Buffer = Buffer.alloc(0),
  ) {
    this.#names = Buffer.concat(
      [labels.source, labels.finality].flatMap((name) => [Uint8Array.of(name.length), Buffer.from(name)]),
    );
    this.#memory = memory;
  }

  get bytes(): Buffer {
    return this.#memory.subarray(0, this.#size);
  }

  get memory(): Buffer {
    return this.#memory;
  }

  /** Writes the columns in the table's order. */
  add(block: BlockState): void {
    this.#makeRoom(block);
    this.#uint64(this.labels.rangeStart);
    this.#uint64(block.number);
    this.#hex(block.hash);
    this.#hex(block.parentHash);
    this.#hex(block.stateRoot);
    this.#uint64(block.timestamp);
    this.#bytes(this.#names);
    this.#memory[this.#size++] = block.complete;
    for (const list of PACKED) {
      this.#varint(block[list].length / RECORD_BYTES[list]);
      this.#bytes(block[list]);
    }
    this.#varint(block.codes.length);
    for (const { address, code } of block.codes) {
      this.#hex(address);
      this.#varint(code.length);
      this.#bytes(code);
    }
  }

  #makeRoom(block: BlockState): void {
    let end = this.#size + 3 * 8 + 3 * 32 + this.#names.length + 1 + (PACKED.length + 1) * LONGEST_VARINT;
    for (const list of PACKED) end += block[list].length;
    for (const { code } of block.codes) end += 20 + LONGEST_VARINT + code.length;
    if (end <= this.#memory.length) return;
    const written = this.bytes;
    this.#memory = Buffer.allocUnsafe(2 * end);
    this.#memory.set(written);
  }

  #bytes(value: Uint8Array): void {
    if (value.length > 0) this.#memory.set(value, this.#size);
    this.#size += value.length;
  }

  #hex(value: string): void {
    this.#size += this.#memory.write(value.slice(2), this.#size, 'hex');
  }

  #uint64(value: number): void {
    this.#memory.writeUInt32LE(value >>> 0, this.#size);
    this.#size = this.#memory.writeUInt32LE(Math.floor(value / 2 ** 32), this.#size + 4);
  }

  #varint(value: number): void {
    let rest = value;
    for (; rest > 127; rest >>>= 7) this.#memory[this.#size++] = rest | 128;
    this.#memory[this.#size++] = rest;
  }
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
    settings: {
      max_insert_block_size: '1048576',
      min_insert_block_size_bytes: String(2 ** 30),
      // A table of version 1 follows the server's default, which may drop a batch that comes again after a rewind.
      insert_deduplication_token: randomId(),
    },
  });
}
