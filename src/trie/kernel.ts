import { flatHex, type Hash, type Hex, hashAt } from '../chain/hex.js';
import { startWasm } from '../disk/assets.js';

/** With no fault, `bytes` is the result; with one, it is the key at fault. */
export interface Outcome {
  fault: number;
  bytes: Uint8Array;
}

/** An entry point of assembly/kernel.ts, with its options. */
export type Operation =
  | { entry: 'hashBuckets'; depth: number; checkSlots: boolean }
  | { entry: 'rootOfSubtrees'; depth: number }
  | { entry: 'netChanges'; fillKeys: boolean; isLast: boolean }
  | { entry: 'fillKeys' | 'hashBytes' | 'joinSubtrees' | 'rootOfEntries' };

interface Exports extends Record<Operation['entry'], (start: number, end: number, ...options: number[]) => number> {
  memory: { buffer: ArrayBuffer };
  reserve(bytes: number): number;
  faultyKey(): number;
  setTogether(on: boolean): void;
}

/** Whether to compute three hashes at once, two of them with 128-bit SIMD, which is faster on x64 and slower on arm64. */
export const HASHES_TOGETHER = process.arch === 'x64';

/** One instance of the WebAssembly kernel, for one thread. */
export class Kernel {
  readonly #wasm: Exports;
  #memory = Buffer.alloc(0);

  constructor(together = HASHES_TOGETHER) {
    this.#wasm = startWasm('dist/trie/kernel.wasm');
    this.#wasm.setTogether(together);
  }

  /** Takes whole records. The outcome is a view of the kernel's memory, good until the next call. */
  run(operation: Operation, input: Uint8Array): Outcome {
    const wasm = this.#wasm;
    // No result is longer than its input.
    const start = this.#reserve(2 * input.length);
    const end = start + input.length;
    this.#memory.set(input, start);

    const length = wasm[operation.entry](start, end, ...optionsOf(operation));
    if (length < 0) return { fault: -length, bytes: new Uint8Array(wasm.memory.buffer, wasm.faultyKey(), 32) };
    return {
      fault: 0,
      bytes: new Uint8Array(wasm.memory.buffer, operation.entry === 'fillKeys' ? start : end, length),
    };
  }

  /** `hashBytes` from text to text. Buffers on the way would cost more than the hash of a trie node does. */
  hashHex(hex: Hex): Hash {
    const start = this.#reserve(hex.length / 2);
    const end = start + this.#memory.write(hex.slice(2), start, 'hex');
    this.#wasm.hashBytes(start, end);
    return flatHex(this.#memory.toString('hex', end, end + 32)) as Hash;
  }

  /** Room for so many bytes and for Keccak's padding. */
  #reserve(bytes: number): number {
    const start = this.#wasm.reserve(bytes + 160);
    // Memory that grows leaves its old views empty.
    if (this.#memory.length === 0) this.#memory = Buffer.from(this.#wasm.memory.buffer);
    return start;
  }
}

function optionsOf(operation: Operation): number[] {
  if (operation.entry === 'netChanges') return [Number(operation.fillKeys), Number(operation.isLast)];
  return 'depth' in operation ? [operation.depth, Number('checkSlots' in operation && operation.checkSlots)] : [];
}

let instance: Kernel | undefined;

export function threadKernel(): Kernel {
  instance ??= new Kernel();
  return instance;
}

/** Keccak for trie nodes and code, which JavaScript hashes many times more slowly. */
export const hashBytes = (bytes: Uint8Array): Hash => hashAt(threadKernel().run({ entry: 'hashBytes' }, bytes).bytes);

/** The same for hex that has been validated. */
export const hashHex = (hex: Hex): Hash => threadKernel().hashHex(hex);

export interface Job {
  operation: Operation;
  /** The job owns this memory, and its outcome comes back in it. */
  input: Uint8Array<ArrayBuffer>;
}

export function runJob({ operation, input }: Job): Outcome {
  const { fault, bytes } = threadKernel().run(operation, input);
  input.set(bytes);
  return { fault, bytes: input.subarray(0, bytes.length) };
}
