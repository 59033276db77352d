import type { Fork } from '../../chain/rules/forks.js';
import { Mark } from '../engine/codes.js';
import { OPCODES } from '../engine/opcodes.js';
import type { Layout } from '../engine/runtime.js';
import { OP, unsigned } from './encoding.js';

export interface CompileJob {
  code: Uint8Array;
  /** A `Mark` for each place. */
  marks: Uint8Array;
  fork: Fork;
  /** Where the table of entries will lie in the engine's memory. */
  entriesAt: number;
  layout: Layout;
}

/** The signatures of a module's functions, by their index. */
export const TYPE = { pure: 0, charged: 1, byOffset: 2, enter: 3 } as const;

/** What compiled code may call in the runtime, with the signature of each. */
export const IMPORTS: readonly (readonly [name: string, type: number])[] = [
  ['jumpTo', TYPE.byOffset],
  ['reachWord', TYPE.byOffset],
  ...[...OPCODES.values()].flatMap(({ name, kind }) =>
    kind === 'pure' || kind === 'charged' ? [[name, TYPE[kind]] as const] : [],
  ),
];
const IMPORTED = new Map(IMPORTS.map(([name], index) => [name, index]));

/** A region's number must fit the table of entries, with its sign to spare. */
const MOST_REGIONS = 20_000;

/** The regions of one module, as they are found. They are numbered from 1. */
export class Plan {
  readonly code: Uint8Array;
  readonly fork: Fork;
  readonly entriesAt: number;
  readonly layout: Layout;
  /** By the place at which each begins. A loop over it also meets those that are added meanwhile. */
  readonly regions = new Map<number, number>();
  /** Takes a region's number from the stack. */
  readonly callRegion = [OP.tailCallIndirect, TYPE.charged, 0];
  readonly #marks: Uint8Array;

  constructor({ code, marks, fork, entriesAt, layout }: CompileJob) {
    this.code = code;
    this.fork = fork;
    this.entriesAt = entriesAt;
    this.layout = layout;
    this.#marks = marks;
    this.regionAt(0);
    for (const place of marks.keys()) if (this.has(place, Mark.Missed)) this.regionAt(place);
  }

  has(place: number, mark: number): boolean {
    return ((this.#marks[place] ?? 0) & mark) !== 0;
  }

  isEntry(place: number): boolean {
    return this.regions.has(place);
  }

  /** Asks for a region that begins here. There is none past the code's end, or once the module is full. */
  regionAt(place: number): number | undefined {
    const isAllowed = place < this.code.length && this.regions.size < MOST_REGIONS;
    if (isAllowed && !this.isEntry(place)) this.regions.set(place, this.regions.size + 1);
    return this.regions.get(place);
  }

  /** The module's own first function is `enter`, which stands in for the region numbered 0. */
  functionOf(region: number): number {
    return IMPORTS.length + region;
  }

  call(name: string): number[] {
    return [OP.call, ...unsigned(IMPORTED.get(name) as number)];
  }
}
