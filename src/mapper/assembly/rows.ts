import { Writer } from './writer';

const CREATE = 1;
const HEX_DIGITS = '0123456789abcdef';
/** A column of a row and an entry of its key have the same shape, under these numbers. */
const COLUMN: u32 = 5;
const KEY_ENTRY: u32 = 1;

/** Writes new rows as sf.substreams.sink.database.v1.DatabaseChanges, in which every value is text. */
export class Rows {
  private writer: Writer;
  private count: u64 = 0;
  private row: usize = 0;
  /** Not zero between `beginKeys` and `endKeys`. */
  private keys: usize = 0;

  constructor(capacity: usize) {
    this.writer = new Writer(capacity);
  }

  begin(table: string): void {
    this.row = this.writer.open(1);
    this.ascii(1, table);
    this.writer.number(3, this.count++);
    this.writer.number(4, CREATE);
  }

  end(): void {
    this.writer.close(this.row);
  }

  /** For a table whose key is one column. */
  onlyKey(value: string): void {
    this.ascii(2, value);
  }

  /** The columns from here to `endKeys` are the key. */
  beginKeys(): void {
    this.keys = this.writer.open(6);
  }

  endKeys(): void {
    this.writer.close(this.keys);
    this.keys = 0;
  }

  text(name: string, value: string): void {
    const column = this.column(name);
    this.ascii(2, value);
    this.writer.close(column);
  }

  hex(name: string, start: usize, length: usize): void {
    const column = this.column(name);
    const value = this.writer.open(2);
    this.characters('0x');
    for (let at = start; at < start + length; at++) {
      this.writer.put<u8>(<u8>HEX_DIGITS.charCodeAt(load<u8>(at) >> 4));
      this.writer.put<u8>(<u8>HEX_DIGITS.charCodeAt(load<u8>(at) & 15));
    }
    this.writer.close(value);
    this.writer.close(column);
  }

  send(): void {
    this.writer.send();
  }

  private column(name: string): usize {
    const column = this.writer.open(this.keys === 0 ? COLUMN : KEY_ENTRY);
    this.ascii(1, name);
    return column;
  }

  private ascii(field: u32, text: string): void {
    const content = this.writer.open(field);
    this.characters(text);
    this.writer.close(content);
  }

  private characters(text: string): void {
    for (let at = 0; at < text.length; at++) this.writer.put<u8>(<u8>text.charCodeAt(at));
  }
}
