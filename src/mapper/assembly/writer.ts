import { output } from './env';
import { BYTES, VARINT } from './wire';

/** Room for the longest length prefix. */
const PREFIX: usize = 5;

/** Writes one protobuf message, whose size the caller bounds. */
export class Writer {
  private start: usize;
  private at: usize;

  constructor(capacity: usize) {
    this.start = heap.alloc(capacity);
    this.at = this.start;
  }

  number(field: u32, value: u64): void {
    this.varint((field << 3) | VARINT);
    this.varint(value);
  }

  bytes(field: u32, start: usize, length: usize): void {
    this.varint((field << 3) | BYTES);
    this.varint(length);
    this.raw(start, length);
  }

  /** Starts a length-delimited field, which `close` ends when given the result. */
  open(field: u32): usize {
    this.varint((field << 3) | BYTES);
    this.at += PREFIX;
    return this.at;
  }

  close(content: usize): void {
    const length = this.at - content;
    this.at = content - PREFIX;
    this.varint(length);
    this.raw(content, length);
  }

  raw(start: usize, length: usize): void {
    memory.copy(this.at, start, length);
    this.at += length;
  }

  /** A big-endian number, padded to 32 bytes. */
  word(start: usize, length: usize): void {
    memory.fill(this.at, 0, 32 - length);
    this.at += 32 - length;
    this.raw(start, length);
  }

  /** An integer as it lies in memory: little-endian. */
  put<T>(value: T): void {
    store<T>(this.at, value);
    this.at += sizeof<T>();
  }

  send(): void {
    output(this.start, this.at - this.start);
  }

  private varint(value: u64): void {
    let rest = value;
    for (; rest >= 0x80; rest >>= 7) this.put<u8>(<u8>rest | 0x80);
    this.put<u8>(<u8>rest);
  }
}
