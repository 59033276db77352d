import { access, I32, I64, join, OP, sized, unsigned, VOID, vector } from './encoding.js';
import type { Value } from './values.js';

/** Where a value is kept once it has been computed. It becomes a local only if it is read again. */
interface Variable {
  type: number;
  reads: number;
  local?: number;
}

type Token = number | { op: number; variable: Variable };

/** The body of one function: straight code with exits on the side. Its parameters are the first locals. */
export class Body {
  readonly #parameters: number;
  readonly #tokens: Token[] = [];
  readonly #variables = new Map<Value, Variable>();
  /** In the order in which they were computed, so that an exit can forget its own. */
  readonly #computed: Value[] = [];

  constructor(parameters: number) {
    this.#parameters = parameters;
  }

  get size(): number {
    return this.#tokens.length;
  }

  isComputed(value: Value): boolean {
    return this.#variables.has(value);
  }

  /** Emits an instruction after its arguments. */
  emit(code: readonly number[], ...args: Value[]): void {
    for (const value of args) this.#push(value, OP.tee);
    for (const byte of code) this.#tokens.push(byte);
  }

  /** Computes a value now, because it has an effect or reads what is about to change. */
  pin(value: Value): Value {
    if (value.args.length > 0 && !this.isComputed(value)) this.#push(value, OP.set);
    return value;
  }

  store(address: Value, offset: number, value: Value): void {
    this.emit(access(value.type === I64 ? OP.store64 : OP.store32, offset), address, value);
  }

  /** What `emitInside` computes is not known after it. */
  when(condition: Value, emitInside: () => void): void {
    if (condition.constant === 0n) return;
    this.emit([OP.if, VOID], condition);
    const known = this.#computed.length;
    emitInside();
    for (const value of this.#computed.splice(known)) this.#variables.delete(value);
    this.emit([OP.end]);
  }

  /** `first` goes ahead of the rest, and shares no value with it. */
  finish(first?: Body): Buffer {
    const locals: number[] = [];
    const free = new Map<number, number[]>([I32, I64].map((type) => [type, []]));
    const bytes: number[] = [];
    for (const token of [...(first ? first.#tokens : []), ...this.#tokens]) {
      if (typeof token === 'number') {
        bytes.push(token);
        continue;
      }
      const { op, variable } = token;
      if (variable.reads === 0) {
        if (op === OP.set) bytes.push(OP.drop);
        continue;
      }
      // Control only moves forwards, so a local is free from its last read on.
      variable.local ??= free.get(variable.type)?.pop() ?? this.#parameters + locals.push(variable.type) - 1;
      bytes.push(op, ...unsigned(variable.local));
      if (op === OP.get && --variable.reads === 0) free.get(variable.type)?.push(variable.local);
    }
    return sized(join([vector(locals.map((type) => [1, type])), bytes, [OP.end]]));
  }

  #push(value: Value, keep: number): void {
    const known = this.#variables.get(value);
    if (known) {
      known.reads++;
      this.#tokens.push({ op: OP.get, variable: known });
      return;
    }
    this.emit(value.code, ...value.args);
    if (value.args.length === 0) return;
    const variable = { type: value.type, reads: 0 };
    this.#variables.set(value, variable);
    this.#computed.push(value);
    this.#tokens.push({ op: keep, variable });
  }
}
