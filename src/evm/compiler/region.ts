// A region is one function: the code from an entry on, along the branches that have been seen, through every jump
// whose destination is a constant. Whatever it does not cover, it leaves to the interpreter, errors too.
import { toBigInt } from '../../chain/hex.js';
import { reaches } from '../../chain/rules/forks.js';
import { Mark, Status } from '../engine/codes.js';
import { OPCODES, type Opcode, STACK_LIMIT } from '../engine/opcodes.js';
import { Body } from './body.js';
import { access, I32, I64, OP, unsigned } from './encoding.js';
import type { Plan } from './plan.js';
import { FIRST_TOP, Stack } from './stack.js';
import * as v from './values.js';
import { clamp, constantIn, constantWord, INLINE, isZero, smallWord, type Word, wordOf } from './words.js';

/** V8's compiler slows down faster than a function grows. */
const MOST_TOKENS = 20_000;
const MOST_OPCODES = 1000;
/** The base of an address that is all in its offset. */
const NOWHERE = v.constant32(0);
const RESUMING = /CALL|CREATE/;

export class Region {
  readonly #plan: Plan;
  readonly #start: number;
  readonly #body = new Body(1);
  readonly #stack = new Stack();
  readonly #memory: v.Value;
  readonly #bytes: v.Value;
  /** Each JUMPDEST passed, with the return addresses on the stack then. One that comes twice is the head of a loop. */
  readonly #passed = new Set<string>();
  /** Offsets that the memory is known to reach: all constants up to the first, and the others. */
  #reached = -1n;
  readonly #checked = new Set<v.Value>();
  /** Fixed gas that has not been taken from the frame yet. */
  #gas = 0;

  constructor(plan: Plan, start: number) {
    this.#plan = plan;
    this.#start = start;
    this.#memory = v.load32(NOWHERE, plan.layout.FRAME_MEMORY);
    this.#bytes = v.load32(NOWHERE, plan.layout.FRAME_BYTES);
  }

  /** Without `hasRoom`, the function only hands back to the interpreter. */
  compile(hasRoom: boolean): Buffer {
    let pc = hasRoom ? this.#start : this.#interpretFrom(this.#start);
    for (let count = 0; pc !== undefined; count++) {
      const isFull = count >= MOST_OPCODES || this.#body.size > MOST_TOKENS;
      pc = count > 0 && (isFull || this.#isShared(pc)) ? this.#goTo(pc, 0) : this.#step(pc);
    }
    return this.#body.finish(this.#guard());
  }

  /** One check stands for those of every opcode. If it fails, the interpreter finds out which of them does. */
  #guard(): Body {
    const { FRAME_BOTTOM, FRAME_GAS, FRAME_GAS_FLOOR } = this.#plan.layout;
    const guard = new Body(1);
    const least = 1 - this.#stack.lowest;
    const room = STACK_LIMIT - this.#stack.highest - least;
    const spare = v.offset(v.node(I32, [OP.sub32], FIRST_TOP, v.load32(NOWHERE, FRAME_BOTTOM)), -32 * least);
    const misfits = room < 0 ? v.TRUE : v.node(I32, [OP.gt32], spare, v.constant32(32 * room));
    const isLow = v.node(I32, [OP.ltSigned], v.load64(NOWHERE, FRAME_GAS), v.load64(NOWHERE, FRAME_GAS_FLOOR));
    for (const fails of [misfits, isLow]) guard.when(fails, () => this.#leave(guard, FIRST_TOP, this.#start));
    return guard;
  }

  /** Whether other code comes here too, so that the code from here on is better a region of its own. */
  #isShared(pc: number): boolean {
    if (!this.#plan.has(pc, Mark.Destination)) return false;
    const context = `${pc} ${this.#returnAddresses(0)}`;
    const isRepeat = this.#passed.has(context);
    this.#passed.add(context);
    return isRepeat || this.#plan.isEntry(pc);
  }

  #returnAddresses(dropped: number): number[] {
    const constants = this.#stack.wordsBelow(dropped).map((word) => Number(constantIn(word) ?? -1));
    return constants.filter((place) => this.#plan.has(place, Mark.Visited));
  }

  /** Compiles one opcode, and gives the place of the next, unless the region has ended. */
  #step(pc: number): number | undefined {
    const { code, fork } = this.#plan;
    const opcode = OPCODES.get(code[pc] ?? 0);
    if (!opcode || !reaches(fork, opcode.since) || opcode.since === 'amsterdam') return this.#interpretFrom(pc);
    const { name, kind, inputs, gas } = opcode;
    if (kind === 'exit') {
      if (RESUMING.test(name)) this.#plan.regionAt(pc + 1);
      return this.#interpretFrom(pc);
    }
    if (name === 'JUMP' || name === 'JUMPI') return this.#jump(pc, opcode);
    this.#gas += gas;
    if (kind === 'stack') return this.#move(pc, opcode);
    if (kind === 'jump') return pc + 1;
    const operands = this.#stack.pop(inputs);
    const [first, second] = operands as [Word, Word];
    const inlined = name === 'MLOAD' ? this.#load(first) : INLINE[name]?.(first, second);
    if (inlined) this.#stack.push(inlined);
    else if (name === 'MSTORE') this.#store(first, second);
    else this.#callRuntime(opcode, operands);
    return pc + 1;
  }

  #move(pc: number, { name, inputs, outputs }: Opcode): number {
    const stack = this.#stack;
    const length = name.startsWith('PUSH') ? Number(name.slice(4)) : 0;
    if (name === 'POP') stack.pop(1);
    else if (name === 'PC') stack.push(constantWord(BigInt(pc)));
    else if (inputs === outputs) stack.swap(inputs - 1);
    else if (inputs > 0) stack.push(stack.peek(inputs - 1));
    // Contracts that share this code have their own operands here.
    else if (length === 32) stack.push(wordOf((at) => v.load64(v.offset(this.#bytes, -pc - 33), 8 * at)));
    else stack.push(constantWord(toBigInt(Buffer.concat([this.#plan.code.subarray(pc + 1)], length))));
    return pc + 1 + length;
  }

  #jump(pc: number, { inputs, gas }: Opcode): number | undefined {
    const [plan, stack] = [this.#plan, this.#stack];
    const destination = stack.peek(0);
    const stays = inputs === 2 ? isZero(stack.peek(1)) : v.FALSE;
    const isSeen = (mark: number, never: v.Value) =>
      stays !== never && (stays.constant !== undefined || plan.has(pc, mark));
    const [jumps, falls] = [isSeen(Mark.Taken, v.TRUE), isSeen(Mark.FellThrough, v.FALSE)];
    const target = Number(constantIn(destination) ?? Number.NaN);
    const isUnknown = jumps && !Number.isNaN(target) && !plan.has(target, Mark.Visited);
    if (isUnknown || !(jumps || falls)) return this.#interpretFrom(pc);
    // The interpreter marks a branch that is taken for the first time, so it gets the whole jump.
    if (!(jumps && falls)) this.#body.when(jumps ? stays : v.not(stays), () => this.#interpretFrom(pc));
    this.#gas += gas;
    const exit = () => (Number.isNaN(target) ? this.#jumpAnywhere(destination, inputs) : this.#goTo(target, inputs));
    if (jumps && falls) this.#body.when(v.not(stays), exit);
    else if (jumps && Number.isNaN(target)) return exit();
    stack.pop(inputs);
    return falls ? pc + 1 : target;
  }

  /** Takes the fixed gas so far from the frame. */
  #payGas(): void {
    const { FRAME_GAS } = this.#plan.layout;
    const left = v.subtract(v.load64(NOWHERE, FRAME_GAS), v.constant(BigInt(this.#gas)));
    if (this.#gas > 0) this.#body.store(NOWHERE, FRAME_GAS, left);
  }

  /** Leaves the stack and the gas right for other compiled code. A return address that it stores needs an entry. */
  #handOver(dropped: number, alsoNeeded?: v.Value[]): v.Value {
    for (const place of this.#returnAddresses(dropped)) this.#plan.regionAt(place);
    this.#payGas();
    return this.#stack.flush(this.#body, dropped, alsoNeeded);
  }

  #leave(body: Body, top: v.Value, pc: number): undefined {
    body.store(NOWHERE, this.#plan.layout.FRAME_TOP, top);
    body.store(NOWHERE, this.#plan.layout.FRAME_PC, v.constant32(pc));
    body.emit([OP.return], v.constant32(Status.Running));
  }

  #interpretFrom(pc: number): undefined {
    this.#leave(this.#body, this.#handOver(0), pc);
  }

  #goTo(pc: number, dropped: number): undefined {
    const [region, top] = [this.#plan.regionAt(pc), this.#handOver(dropped)];
    if (region) this.#body.emit([OP.tailCall, ...unsigned(this.#plan.functionOf(region))], top);
    else this.#leave(this.#body, top, pc);
  }

  #jumpAnywhere(destination: Word, dropped: number): undefined {
    const [body, { entriesAt, code, layout }] = [this.#body, this.#plan];
    const place = clamp(destination);
    const top = this.#handOver(dropped, [place]);
    // The table has zeros past the code's end.
    const end = v.constant(BigInt(code.length));
    const index = v.node(I32, [OP.shl32], v.wrap(v.select(v.isBelow(place, end), place, end)), v.constant32(1));
    const region = v.node(I32, access(OP.load16Signed, entriesAt), index);
    body.when(v.node(I32, [OP.gtSigned32], region, NOWHERE), () => body.emit(this.#plan.callRegion, top, region));
    body.store(NOWHERE, layout.FRAME_TOP, top);
    body.emit([...this.#plan.call('jumpTo'), OP.return], place);
  }

  #endOnFailure(status: v.Value): void {
    this.#body.when(status, () => this.#body.emit([OP.return], status));
  }

  #callRuntime({ name, kind, inputs, outputs }: Opcode, operands: Word[]): void {
    const [body, { OPERANDS }] = [this.#body, this.#plan.layout];
    for (const [depth, { limbs }] of operands.entries()) {
      for (const [at, limb] of limbs.entries()) body.store(NOWHERE, OPERANDS - 32 * depth + 8 * at, limb);
    }
    if (kind === 'pure') {
      body.emit(this.#plan.call(name), v.constant32(OPERANDS));
    } else {
      this.#payGas();
      this.#gas = 0;
      this.#endOnFailure(v.node(I32, this.#plan.call(name), v.constant32(OPERANDS)));
    }
    const result = OPERANDS - 32 * (inputs - 1);
    if (outputs > 0) this.#stack.push(wordOf((at) => body.pin(v.load64(NOWHERE, result + 8 * at))));
  }

  /**
   * The address of the word at an offset, after making the memory reach it. The fixed gas is not taken first: gas only
   * falls, so a frame that could not have paid fails all the same, a little later.
   */
  #reach(offset: Word): v.Value {
    const place = clamp(offset);
    const isReached = place.constant === undefined ? this.#checked.has(place) : place.constant <= this.#reached;
    const low = offset.limbs[0] as v.Value;
    if (!isReached) {
      const limit = v.node(I64, [OP.extend], v.load32(NOWHERE, this.#plan.layout.FRAME_WORD_LIMIT));
      const expand = () => this.#endOnFailure(v.node(I32, this.#plan.call('reachWord'), place));
      this.#body.when(v.not(v.isBelow(place, limit)), expand);
      this.#reached = place.constant ?? this.#reached;
      this.#checked.add(low);
      // From here on the offset is known to be small, wherever else it is used.
      if (place.constant === undefined) offset.limbs = smallWord(low).limbs;
    }
    return v.offset(v.node(I32, [OP.sub32], this.#memory, v.wrap(low)), -32);
  }

  #load(offset: Word): Word {
    const address = this.#reach(offset);
    return wordOf((at) => this.#body.pin(v.load64(address, 8 * at)));
  }

  #store(offset: Word, value: Word): void {
    const address = this.#reach(offset);
    for (const [at, limb] of value.limbs.entries()) this.#body.store(address, 8 * at, limb);
  }
}
