import { refuseBlock } from './refusal';

// A tag is a field's number, shifted left by 3, and its wire type.
export const VARINT: u32 = 0;
export const BYTES: u32 = 2;
const FIXED_64: u32 = 1;
const FIXED_32: u32 = 5;

/** Readable bytes that must follow an input, because a tag and a varint are read before their end is checked. */
export const SLACK: usize = 32;

/** The protobuf field that was read last. */
@unmanaged
class Field {
  /** A varint's value. */
  value: u64;
  tag: u32;
  /** Where the content of a length-delimited field starts. It ends where `read` returns. */
  start: usize;

  /** Reads the field at `at` of a message that ends at `end`, and returns where the next one starts. */
  @inline
  read(at: usize, end: usize): usize {
    let next = this.varint(at);
    const tag = this.value;
    if (tag < 8 || tag > <u64>u32.MAX_VALUE) refuseTag();
    this.tag = <u32>tag;
    const type = <u32>tag & 7;
    let length: u64 = 0;
    if (type === BYTES) {
      next = this.varint(next);
      length = this.value;
      this.start = next;
    } else if (type === VARINT) next = this.varint(next);
    else if (type === FIXED_64) length = 8;
    else if (type === FIXED_32) length = 4;
    else refuseTag();
    if (next > end || length > <u64>(end - next)) refuseEnd();
    return next + <usize>length;
  }

  @inline
  private varint(at: usize): usize {
    const first = <u64>load<u8>(at);
    if (first < 0x80) {
      this.value = first;
      return at + 1;
    }
    const second = <u64>load<u8>(at, 1);
    if (second < 0x80) {
      this.value = (first & 0x7f) | (second << 7);
      return at + 2;
    }
    return this.longVarint(at);
  }

  private longVarint(at: usize): usize {
    let value: u64 = 0;
    for (let index: usize = 0; index < 10; index++) {
      const byte = <u64>load<u8>(at + index);
      value |= (byte & 0x7f) << (<u64>(7 * index));
      if (byte < 0x80) {
        this.value = value;
        return at + index + 1;
      }
    }
    refuseBlock('malformed_block', 'has a protobuf number of more than 10 bytes');
    return 0;
  }

  /** The content of the field that ends at `end`, or 0 unless it has exactly `length` bytes. */
  @inline
  sized(end: usize, length: usize): usize {
    return end - this.start === length ? this.start : 0;
  }
}

export const field = changetype<Field>(memory.data(16, 8));

function refuseTag(): void {
  refuseBlock('malformed_block', 'is not valid protobuf');
}

function refuseEnd(): void {
  refuseBlock('truncated_block', 'ends in the middle of a field');
}

/** Compares two byte strings, of which a missing one (0) equals nothing. */
export function sameBytes(a: usize, b: usize, length: usize): bool {
  return a !== 0 && b !== 0 && memory.compare(a, b, length) === 0;
}
