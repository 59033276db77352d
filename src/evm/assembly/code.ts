import { clearBytes, copyBytes, fromPlain, toPlain } from './bytes';
import { Mark, Op } from './gen/tables';
import { hashBytes } from './hash';
import { PLAIN } from './regions';
import { Arena, codes } from './table';

/** What contracts have in common that differ only in their PUSH32 operands, as a factory's children do. */
@unmanaged
export class Template {
  /** One of those contracts. */
  sample: Code;
  /** Jumps that the interpreter may still make before the host is told that the code is hot. */
  patience: i32;
  /** For each place, the compiled region that begins there, as an i16. It is negative where no jump may land. */
  entries: usize;
  /** The compiled code's place in the function table, or 0. */
  slot: u32;
  /** The oldest fork that it is good for. */
  fork: u32;
}

@unmanaged
export class Code {
  /** A byte string, followed by enough zeros to end any PUSH and then stop. */
  bytes: usize;
  length: u32;
  /** A `Mark` for each place. */
  marks: usize;
  /** 0 for code that a session has made. */
  template: usize;

  get hash(): usize {
    return changetype<usize>(this) + offsetof<Code>();
  }

  byteAt(place: u32): u32 {
    return load<u8>(this.bytes - 1 - place);
  }

  /** EIP-7702. */
  get isDelegation(): bool {
    return this.length === 23 && load<u32>(this.bytes - 4) >> 8 === 0xef0100;
  }
}

const PADDING: u32 = 40;

export const NO_CODE = changetype<Code>(memory.data(offsetof<Code>() + 32, 8));

/** The room that `placeCode` needs, and `findDestinations` after it. */
export function roomFor(length: u32): u32 {
  return (offsetof<Code>() + 32 + 2 * (length + PADDING) + 7) & ~7;
}

function pushedBytes(op: u32): u32 {
  return op - Op.PUSH1 < 32 ? op - Op.PUSH0 : 0;
}

function findDestinations(code: Code, marks: usize): void {
  code.marks = marks;
  clearBytes(marks + code.length + PADDING, code.length + PADDING);
  for (let place: u32 = 0; place < code.length; place += 1 + pushedBytes(code.byteAt(place))) {
    if (code.byteAt(place) === Op.JUMPDEST) store<u8>(marks + place, Mark.Destination);
  }
}

/** All but the bytes themselves. */
function layOut(at: usize, length: u32): Code {
  const code = changetype<Code>(at);
  code.length = length;
  code.template = 0;
  code.bytes = code.hash + 32 + PADDING + length;
  clearBytes(code.bytes - length, PADDING);
  return code;
}

/** Makes code that can run, but has no hash, in the room at `at`. */
export function placeCode(at: usize, source: usize, length: u32): Code {
  const code = layOut(at, length);
  copyBytes(code.bytes, source, length);
  findDestinations(code, code.bytes);
  return code;
}

export function storeCode(arena: Arena, source: usize, length: u32): Code {
  if (length === 0) return NO_CODE;
  const code = placeCode(arena.allocate(roomFor(length)), source, length);
  hashBytes(code.hash, source, length);
  return code;
}

/** Keeps the code in `PLAIN`, and leaves it there with its PUSH32 operands cleared. It runs once it has a template. */
export function addCode(length: u32): Code {
  const code = layOut(codes.allocate(roomFor(length) - length), length);
  fromPlain(code.bytes, length);
  hashBytes(code.hash, code.bytes, length);
  toPlain(code.bytes, length);
  for (let place: u32 = 0; place < length; place += 1 + pushedBytes(code.byteAt(place))) {
    if (code.byteAt(place) === Op.PUSH32) clearBytes(PLAIN + place + 33, 32);
  }
  return code;
}

export function addTemplate(sample: Code, patience: i32): Template {
  const template = changetype<Template>(codes.allocate(offsetof<Template>()));
  template.sample = sample;
  template.patience = patience;
  findDestinations(sample, codes.allocate(sample.length + PADDING));
  return template;
}

export function useTemplate(code: Code, template: Template): void {
  code.template = changetype<usize>(template);
  code.marks = template.sample.marks;
}

export function marksOf(template: Template): usize {
  return template.sample.marks;
}

/** Puts the template's code into `PLAIN`, and gives its length. */
export function readTemplate(template: Template): u32 {
  toPlain(template.sample.bytes, template.sample.length);
  return template.sample.length;
}

export function entriesOf(template: Template): usize {
  if (!template.entries) template.entries = codes.allocate(2 * (template.sample.length + PADDING));
  return template.entries;
}

export function setCompiled(template: Template, slot: u32, fork: u32, patience: i32): void {
  template.slot = slot;
  template.fork = fork;
  template.patience = patience;
}
