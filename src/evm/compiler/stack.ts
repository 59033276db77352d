import type { Body } from './body.js';
import { I32, OP } from './encoding.js';
import * as v from './values.js';
import { type Word, wordOf } from './words.js';

/** A region's one parameter: the address of the top word when it began. */
export const FIRST_TOP = v.node(I32, [OP.get, 0]);

/** The EVM's stack while a region is compiled. Words move only here, and reach memory when the region is left. */
export class Stack {
  /** The top's place, counted as `Word.home` is. */
  top = 0;
  /** The lowest place that the region has needed a word in, and the highest that it has filled. */
  lowest = 1;
  highest = 0;
  readonly #words = new Map<number, Word>();
  /** Offsets may not be negative, so all words are reached from below the deepest that there can be. */
  readonly #base = v.offset(FIRST_TOP, -32 * 1024);

  /** The words that the region has seen, apart from so many at the top. */
  wordsBelow(dropped: number): Word[] {
    return [...this.#words].filter(([place]) => place <= this.top - dropped).map(([, word]) => word);
  }

  /** `depth` 0 is the top. */
  peek(depth: number): Word {
    const home = this.top - depth;
    const known = this.#words.get(home);
    if (known) return known;
    const word = { ...wordOf((at) => ({ ...v.load64(this.#base, this.#offsetOf(home) + 8 * at), slot: home })), home };
    this.lowest = Math.min(this.lowest, home);
    this.#words.set(home, word);
    return word;
  }

  push(word: Word): void {
    this.#words.set(++this.top, word);
    this.highest = Math.max(this.highest, this.top);
  }

  /** The first that it gives was the top. */
  pop(count: number): Word[] {
    const words = Array.from({ length: count }, (_, depth) => this.peek(depth));
    this.top -= count;
    return words;
  }

  swap(depth: number): void {
    const [top, other] = [this.peek(0), this.peek(depth)];
    this.#words.set(this.top, other).set(this.top - depth, top);
  }

  /** Stores the words that are not where they belong, as if `dropped` had been popped, and gives the address of the top. */
  flush(body: Body, dropped: number, alsoNeeded: readonly v.Value[] = []): v.Value {
    const top = this.top - dropped;
    const moved = new Map([...this.#words].filter(([place, word]) => place <= top && word.home !== place));
    // What is about to be overwritten is read first.
    const seen = new Set<v.Value>();
    const open = [...alsoNeeded, ...[...moved.values()].flatMap((word) => word.limbs)];
    for (const value of open) {
      if (seen.has(value) || body.isComputed(value)) continue;
      seen.add(value);
      if (value.slot === undefined) open.push(...value.args);
      else if (moved.has(value.slot)) body.pin(value);
    }
    for (const [place, { limbs }] of moved) {
      for (const [at, limb] of limbs.entries()) body.store(this.#base, this.#offsetOf(place) + 8 * at, limb);
    }
    return v.offset(FIRST_TOP, 32 * top);
  }

  #offsetOf(place: number): number {
    return 32 * Math.max(1024 + place, 0);
  }
}
