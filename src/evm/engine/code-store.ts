import { hash } from 'node:crypto';
import { getOrAdd } from '../../chain/collections.js';
import type { Hash, Hex } from '../../chain/hex.js';
import { FORKS, type Fork } from '../../chain/rules/forks.js';
import { instantiate } from '../../disk/assets.js';
import type { Compiled } from '../compiler/compile.js';
import type { CompileJob } from '../compiler/plan.js';
import { Mark } from './codes.js';
import type { Layout, Runtime } from './runtime.js';
import type { Wire } from './wire.js';

export interface Compiler {
  /** The jumps that the interpreter makes in some code before that is compiled. It doubles with each compilation. */
  patience: number;
  compile(job: CompileJob): Promise<Compiled>;
}

interface Template {
  slot: number;
  fork: number;
  generation: number;
  /** What was known of its branches when it was last compiled. */
  profile: string;
}

/** Code that keeps finding new paths stays as it is after so many compilations. */
const MAX_GENERATIONS = 12;
const MOST_PATIENCE = 2 ** 30;

/** The code in one engine, each piece once, and the compiled form of what has proved hot. */
export class CodeStore {
  /** All WebAssembly that has been compiled for this engine. */
  compiledBytes = 0;
  compilations = 0;
  readonly #runtime: Runtime;
  readonly #layout: Layout;
  readonly #wire: Wire;
  readonly #compiler: Compiler | undefined;
  readonly #codes = new Map<string, number>();
  readonly #templateOf = new Map<string, number>();
  readonly #templates = new Map<number, Template>();
  #compiling: Promise<void> = Promise.resolve();

  constructor(runtime: Runtime, layout: Layout, wire: Wire, compiler: Compiler | undefined) {
    this.#runtime = runtime;
    this.#layout = layout;
    this.#wire = wire;
    this.#compiler = compiler;
  }

  /** Resolves once all that is hot so far has been compiled. Only asking for that keeps the process alive for it. */
  get idle(): Promise<void> {
    const hold = setInterval(() => {}, 60_000);
    return this.#compiling.finally(() => clearInterval(hold));
  }

  add(code: Hex, codeHash?: Hash): number {
    if (code === '0x') return this.#layout.EMPTY_CODE;
    const key = codeHash ?? hash('sha256', code);
    const known = this.#codes.get(key);
    if (known) return known;
    const length = this.#wire.send(code);
    const added = this.#runtime.addCode(length);
    const shape = hash('sha256', this.#wire.shown(length));
    const template = this.#templateOf.get(shape) ?? this.#runtime.addTemplate(added, this.#compiler?.patience ?? 0);
    this.#templateOf.set(shape, template);
    this.#runtime.useTemplate(added, template);
    this.#codes.set(key, added);
    return added;
  }

  /**
   * Queues a compilation. It begins only after the running call, and one that fails leaves the code to the interpreter.
   * It is dropped if the engine `isSpent` by then, since no call would use it.
   */
  onHot(template: number, fork: Fork, isSpent: () => boolean): void {
    this.#compiling = this.#compiling
      .then(() => (isSpent() ? undefined : this.#compile(template, fork)))
      .catch(() => {});
  }

  async #compile(pointer: number, fork: Fork): Promise<void> {
    const runtime = this.#runtime;
    const { bytes } = this.#wire;
    const template = getOrAdd(this.#templates, pointer, () => ({ slot: 0, fork: 0, generation: 0, profile: '' }));
    const code = new Uint8Array(this.#wire.shown(runtime.readTemplate(pointer)));
    const marksAt = runtime.marksOf(pointer);
    const marks = new Uint8Array(bytes.buffer, marksAt, code.length).map((mark) => mark & ~Mark.Entry);
    const profile = hash('sha256', marks) + fork;
    if (!this.#compiler) return;
    if (profile !== template.profile) {
      const entriesAt = runtime.entriesOf(pointer);
      const { module, entries, size } = await this.#compiler.compile({
        code,
        marks,
        fork,
        entriesAt,
        layout: this.#layout,
      });
      template.slot ||= runtime.table.grow(1);
      runtime.table.set(template.slot, instantiate<{ enter: unknown }>(module, { runtime }).enter);
      bytes.set(new Uint8Array(entries.buffer), entriesAt);
      for (const [place, region] of entries.entries()) {
        bytes[marksAt + place] = ((bytes[marksAt + place] as number) & ~Mark.Entry) | (region > 0 ? Mark.Entry : 0);
      }
      Object.assign(template, { fork: FORKS.indexOf(fork), generation: template.generation + 1, profile });
      this.compiledBytes += size;
      this.compilations++;
    }
    const patience = Math.min(this.#compiler.patience * 2 ** template.generation, MOST_PATIENCE);
    runtime.setCompiled(pointer, template.slot, template.fork, template.generation < MAX_GENERATIONS ? patience : 0);
  }
}
