import { RefusedError } from '../../chain/errors.js';
import { type Address, byteLength, type Hash, type Hex } from '../../chain/hex.js';
import type { Layout, Runtime } from './runtime.js';

export const tooMuchMemory = (): RefusedError =>
  new RefusedError('call_too_large', 'The call needs more memory than the engine has. Split it into smaller calls.');

/** Carries bytes and words between the host and the runtime. */
export class Wire {
  readonly bytes: Buffer;
  readonly limbs: BigUint64Array;
  readonly #runtime: Runtime;
  readonly #layout: Layout;

  constructor(runtime: Runtime, layout: Layout) {
    this.bytes = Buffer.from(runtime.memory.buffer);
    this.limbs = new BigUint64Array(runtime.memory.buffer);
    this.#runtime = runtime;
    this.#layout = layout;
  }

  /** Puts bytes where the runtime takes them from, and gives their length. */
  send(data: Hex | Uint8Array): number {
    const { PLAIN, MAX_BYTES } = this.#layout;
    const length = typeof data === 'string' ? byteLength(data) : data.length;
    if (length > MAX_BYTES) throw tooMuchMemory();
    if (typeof data === 'string') this.bytes.write(data.slice(2), PLAIN, length, 'hex');
    else this.bytes.set(data, PLAIN);
    return length;
  }

  /** What the runtime has shown. It is good until the runtime is next called. */
  shown(length: number): Buffer {
    return this.bytes.subarray(this.#layout.PLAIN, this.#layout.PLAIN + length);
  }

  shownHex(length: number): Hex {
    return `0x${this.bytes.toString('hex', this.#layout.PLAIN, this.#layout.PLAIN + length)}`;
  }

  /** Writes a word at `to`, and gives that address. */
  put(value: Address | Hash | bigint, to: number): number {
    if (typeof value === 'string') return this.#runtime.takeWord(to, this.send(value));
    if (value === 0n) return this.#runtime.takeWord(to, 0);
    const at = to >>> 3;
    for (let limb = 0, rest = value; limb < 4; limb++, rest = rest && rest >> 64n) this.limbs[at + limb] = rest;
    return to;
  }

  /** An argument for the runtime. A call that takes several gives each its own `place`. */
  word(value: Address | Hash | bigint, place = 0): number {
    return this.put(value, this.#layout.WORDS + 32 * place);
  }

  address(word: number): Address {
    this.#runtime.showWord(word, 20);
    return this.shownHex(20) as Address;
  }

  hash(word: number): Hash {
    this.#runtime.showWord(word, 32);
    return this.shownHex(32) as Hash;
  }

  number(word: number): bigint {
    return BigInt(this.hash(word));
  }
}
