import { refuse } from './refusal';
import { emptyTable, mix, tableMask } from './table';

/** `0x`, 40 digits and a comma. */
const ADDRESS_TEXT: usize = 43;

/** The module's params: `cancun=<seconds|never>&parlia=<true|false>&accounts=<address>,<address>,...`. */
export class Params {
  cancunTime: u64 = u64.MAX_VALUE;
  parlia: bool = false;
  /** An open-addressed table of pointers to addresses, at most a quarter full so that a miss is quick. */
  private table: usize = 0;
  private mask: u32 = 0;

  constructor(
    private at: usize,
    private end: usize,
  ) {
    if (at === end) refuseEmpty();
    this.expect('cancun=');
    if (!this.accept('never')) this.cancunTime = this.decimal();
    this.expect('&parlia=');
    this.parlia = this.accept('true');
    if (!this.parlia) this.expect('false');
    this.expect('&accounts=');
    this.readAccounts();
  }

  /** The one pointer that stands for a chosen account, or 0 for any other address. */
  @inline
  select(address: usize): usize {
    return load<usize>(this.cell(address));
  }

  private cell(address: usize): usize {
    const head = load<u64>(address);
    const middle = load<u64>(address, 8);
    const tail = load<u32>(address, 16);
    let index = mix(head ^ rotl<u64>(middle, 23) ^ <u64>tail);
    while (true) {
      const cell = this.table + <usize>(index++ & this.mask) * sizeof<usize>();
      const account = load<usize>(cell);
      if (account === 0) return cell;
      if (load<u64>(account) === head && load<u64>(account, 8) === middle && load<u32>(account, 16) === tail)
        return cell;
    }
  }

  private readAccounts(): void {
    if (this.at === this.end) refuseEmpty();
    const count = (this.end - this.at + 1) / ADDRESS_TEXT;
    if (count * ADDRESS_TEXT !== this.end - this.at + 1) refuseParams();
    this.mask = tableMask(<u32>count * 4 + 255);
    this.table = emptyTable(this.mask);
    const accounts = heap.alloc(count * 20);
    for (let index: usize = 0; index < count; index++) {
      if (index > 0) this.expect(',');
      this.expect('0x');
      const account = accounts + index * 20;
      for (let byte: usize = 0; byte < 20; byte++, this.at += 2) {
        store<u8>(account + byte, (hexDigit(load<u8>(this.at)) << 4) | hexDigit(load<u8>(this.at, 1)));
      }
      store<usize>(this.cell(account), account);
    }
  }

  private decimal(): u64 {
    const start = this.at;
    let value: u64 = 0;
    for (; this.at < this.end && <u32>load<u8>(this.at) - 0x30 < 10; this.at++) {
      value = value * 10 + <u64>load<u8>(this.at) - 0x30;
    }
    if (this.at === start || this.at - start > 19) refuseParams();
    return value;
  }

  private accept(text: string): bool {
    if (this.end - this.at < <usize>text.length) return false;
    for (let index = 0; index < text.length; index++) {
      if (<i32>load<u8>(this.at + index) !== text.charCodeAt(index)) return false;
    }
    this.at += text.length;
    return true;
  }

  private expect(text: string): void {
    if (!this.accept(text)) refuseParams();
  }
}

function hexDigit(character: u32): u32 {
  if (character - 0x30 < 10) return character - 0x30;
  const letter = (character | 0x20) - 0x61;
  if (letter >= 6) refuseParams();
  return letter + 10;
}

function refuseEmpty(): void {
  refuse('empty_account_filter', 'The mapper was given no account');
}

function refuseParams(): void {
  refuse('bad_params', 'The params must read cancun=SECONDS|never&parlia=true|false&accounts=ADDRESS,ADDRESS');
}
