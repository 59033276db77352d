import { malformed } from './peer-failed.js';

const [STRING, LIST, LONGEST_SHORT] = [0x80, 0xc0, 55];

/**
 * Reads RLP (Yellow Paper, appendix B) from a peer, item by item and in place. It builds nothing that the caller does
 * not ask for, so neither deep nesting nor millions of items cost memory.
 */
export class RlpReader {
  constructor(
    readonly data: Buffer,
    public at = 0,
    readonly end = data.length,
  ) {}

  get isDone(): boolean {
    return this.at >= this.end;
  }

  /** Steps over the next item's header, and gives the end of its payload. */
  enter(isList: boolean): number {
    if (this.isDone) throw malformed();
    const first = this.data[this.at] as number;
    if (first >= LIST !== isList) throw malformed();
    if (first < STRING) return this.at + 1;
    let length = first - (isList ? LIST : STRING);
    this.at++;
    if (length > LONGEST_SHORT) {
      const digits = length - LONGEST_SHORT;
      if (digits > 3 || this.at + digits > this.end) throw malformed();
      length = this.data.readUIntBE(this.at, digits);
      this.at += digits;
    }
    if (this.at + length > this.end) throw malformed();
    return this.at + length;
  }

  list(): RlpReader {
    const end = this.enter(true);
    const items = new RlpReader(this.data, this.at, end);
    this.at = end;
    return items;
  }

  /** A string, which must have `length` bytes if that is given. */
  bytes(length?: number): Buffer {
    const end = this.enter(false);
    const bytes = this.data.subarray(this.at, end);
    this.at = end;
    if (bytes.length !== (length ?? bytes.length)) throw malformed();
    return bytes;
  }

  /** An integer. It is exact up to 2^53. */
  number(): number {
    return this.bytes().reduce((value, byte) => value * 256 + byte, 0);
  }

  /** A list of at most `most` strings. */
  strings(most: number): Buffer[] {
    const strings: Buffer[] = [];
    for (const items = this.list(); !items.isDone; ) if (strings.push(items.bytes()) > most) throw malformed();
    return strings;
  }
}
