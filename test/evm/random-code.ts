// Random contracts that mostly run to their end. Each keeps some variables on the stack, and returns all that it has computed.
import { OPCODES } from '../../src/evm/engine/opcodes.js';

const BYTES = Object.fromEntries([...OPCODES.values()].map(({ name, byte }) => [name, byte]));
const MASK = 2n ** 256n - 1n;
const BITS = [1, 7, 8, 31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 160, 191, 192, 193, 248, 255, 256];
const LIMBS = [0n, 0n, 1n, 2n ** 32n - 1n, 2n ** 32n, 2n ** 63n - 1n, 2n ** 63n, 2n ** 64n - 2n, 2n ** 64n - 1n];

const names = (text) => text.split(' ');
const BINARY = names('ADD ADD SUB SUB MUL MUL DIV DIV SDIV MOD SMOD EXP AND AND OR XOR LT GT SLT SGT EQ');
const BY_COUNT = names('SHL SHR SAR SHL SHR SAR BYTE SIGNEXTEND');
const CONTEXT = names(
  'ADDRESS ORIGIN CALLER CALLVALUE CALLDATASIZE CODESIZE GASPRICE RETURNDATASIZE COINBASE TIMESTAMP NUMBER ' +
    'PREVRANDAO GASLIMIT CHAINID BASEFEE SELFBALANCE MSIZE PC GAS GAS',
);
const CALLS = names('CALL CALL CALL CALLCODE DELEGATECALL STATICCALL');

/** Mostly a word at which carries, signs and long division have their special cases. */
export function edgeWord({ below, pick, bytes, list }) {
  const any = (length) => BigInt(`0x${bytes(length).toString('hex')}`);
  const power = (bits) => 2n ** BigInt(bits) + BigInt(below(3) - 1);
  const word = pick([
    () => BigInt(below(4)),
    () => BigInt(below(300)),
    () => power(pick(BITS)),
    () => power(below(257)),
    () => -power(pick(BITS)),
    () => BigInt(-below(4)),
    () => any(1 + below(32)),
    () => any(32),
    () => list(1 + below(4), () => (below(4) ? pick(LIMBS) : any(8))).reduce((high, low) => (high << 64n) | low),
  ])();
  return word & MASK;
}

const digits = (value, length) => [...Buffer.from(value.toString(16).padStart(2 * length, '0'), 'hex')];

/** A part is an opcode's name, a byte, a bigint to push, `{ wide }` for PUSH32, `{ label }`, `{ to }` a label, or a list of parts. */
export function assemble(parts, widen = (value) => value) {
  const bytes = [];
  const places = new Map();
  const uses = [];
  for (const part of parts.flat(Number.POSITIVE_INFINITY)) {
    if (typeof part === 'string') bytes.push(BYTES[part]);
    else if (typeof part === 'number') bytes.push(part);
    else if (typeof part === 'bigint') {
      const length = Math.ceil(part.toString(16).length / 2);
      bytes.push(BYTES.PUSH0 + length, ...digits(part, length));
    } else if ('wide' in part) bytes.push(BYTES.PUSH32, ...digits(widen(part.wide), 32));
    else if ('label' in part) places.set(part.label, bytes.push(BYTES.JUMPDEST) - 1);
    else uses.push([bytes.push(BYTES.PUSH2, 0, 0) - 2, part.to]);
  }
  for (const [at, label] of uses) bytes.splice(at, 2, ...digits(places.get(label), 2));
  return `0x${Buffer.from(bytes).toString('hex')}`;
}

/** In each method, `height` is the number of words on the stack where its code begins. */
class Writer {
  #labels = 0;
  #functions = [];

  /** `has` tells which opcodes the fork has. `effects` is the weight of what reaches outside the frame, from 0 to 3. */
  constructor(random, { has, callees, addresses, effects, nesting = 0 }) {
    Object.assign(this, random, { random, has, callees, addresses, effects, nesting });
    this.variables = this.pick([3, 4, 6, 9, 12, has('DUPN') ? 34 : 5]);
  }

  oneIn = (count) => this.below(count) === 0;
  small = (limit) => BigInt(this.below(limit));
  known = (list) => this.pick(list.filter(this.has));

  /** Takes `[weight, make]` pairs. */
  choose(...choices) {
    let draw = this.below(choices.reduce((sum, [weight]) => sum + weight, 0));
    for (const [weight, make] of choices) {
      draw -= weight;
      if (draw < 0) return make();
    }
  }

  constant() {
    const value = edgeWord(this.random);
    return this.oneIn(6) ? { wide: value } : value === 0n && this.oneIn(2) ? 'PUSH0' : value;
  }

  /** The first operand comes first, and ends up on top. */
  apply(name, height, ...operands) {
    return [operands.reverse().map((operand, at) => operand(height + at)), name];
  }

  /** A number below about `limit`, which is constant or not, and now and then far too large. */
  bounded = (limit) => (height) =>
    this.choose(
      [150, () => this.small(limit)],
      [100, () => 32n * this.small(Math.ceil(limit / 32))],
      [150, () => [this.value(height, 1), 2n ** BigInt(Math.floor(Math.log2(limit))) - 1n, 'AND']],
      [1, () => this.value(height, 0)],
    );

  offset = this.bounded(512);
  length = this.bounded(100);
  slot = (height) => (this.oneIn(4) ? [this.value(height, 1), 3n, 'AND'] : this.pick([0n, 1n, 2n, 3n, MASK]));
  any = (height) => this.value(height, 2);
  amount = () => (this.oneIn(8) ? 'SELFBALANCE' : this.pick([0n, 0n, 0n, 1n, 7n, 10n ** 9n]));

  address = () =>
    this.choose(
      [12, () => BigInt(this.pick(this.addresses)) | (this.oneIn(10) ? 0xabn << 160n : 0n)],
      [2, () => this.pick(['ADDRESS', 'CALLER', 'COINBASE'])],
    );

  variable(height) {
    const depth = 1 + this.below(height);
    if (depth <= 16) return `DUP${depth}`;
    return this.has('DUPN') ? ['DUPN', (depth - 145) & 255] : 'DUP16';
  }

  value(height, depth) {
    const input = () => [this.oneIn(8) ? this.small(140) : 32n * this.small(4), 'CALLDATALOAD'];
    if (depth === 0)
      return this.choose([3, () => this.constant()], [2, input], [height ? 3 : 0, () => this.variable(height)]);
    const inner = (at) => this.value(at, this.below(depth));
    const count = (at) => (this.oneIn(3) ? this.bounded(300)(at) : BigInt(this.pick([...BITS, 0, 3, 15, 30])));
    const apply = (name, ...operands) => this.apply(name, height, ...operands);
    return this.choose(
      [24, () => apply(this.pick(BINARY), inner, inner)],
      [8, () => apply(this.pick(BY_COUNT), this.oneIn(6) ? inner : count, inner)],
      [5, () => apply(this.known(['ISZERO', 'ISZERO', 'NOT', 'CLZ']), inner)],
      [3, () => apply(this.pick(['ADDMOD', 'MULMOD']), inner, inner, inner)],
      [3, () => [inner(height), 2n ** BigInt(this.pick(BITS)) - 1n, 'AND']],
      [1, () => [inner(height), 'DUP1', this.pick(BINARY)]],
      [3, () => apply('MLOAD', this.offset)],
      [1, () => apply('KECCAK256', this.offset, this.oneIn(2) ? () => 64n : this.length)],
      [1, () => apply('CALLDATALOAD', inner)],
      [2, () => this.known([...CONTEXT, 'SLOTNUM', 'BLOBBASEFEE'])],
      [this.effects, () => apply(this.known(['SLOAD', 'SLOAD', 'TLOAD']), this.slot)],
      [this.effects, () => apply(this.pick(['BALANCE', 'EXTCODESIZE', 'EXTCODEHASH']), this.address)],
    );
  }

  condition(height) {
    const bit = () => [32n * this.small(4), 'CALLDATALOAD', 1n << this.small(3), 'AND'];
    const compare = () => this.apply(this.pick(['LT', 'GT', 'SLT', 'EQ']), height, this.any, this.any);
    return this.choose([3, bit], [2, compare], [1, () => this.any(height)]);
  }

  /** Mixes the top word into the one below, so that it shows in the result. */
  absorb = () => ['SWAP1', this.pick([3n, 5n]), 'MUL', 'ADD'];

  call(height, target) {
    const name = this.pick(CALLS);
    const gas = () => this.pick(['GAS', MASK, 300_000n, 150_000n, this.small(40_000), this.small(3000), 0n]);
    const ranges = [this.bounded(64), this.oneIn(2) ? () => 128n : this.length, this.offset, this.length];
    const call = this.apply(name, height, gas, target, ...(name.startsWith('CALL') ? [this.amount] : []), ...ranges);
    const copy = ['RETURNDATASIZE', this.oneIn(40) ? 1n : 0n, this.small(200), 'RETURNDATACOPY'];
    return [call, this.absorb(), this.oneIn(3) ? copy : []];
  }

  /** The parts of init code. */
  creation() {
    const inner = new Writer(this.random, { ...this, nesting: this.nesting + 1 });
    const deploying = (code) => [BigInt(code), 0n, 'MSTORE', BigInt(code.length / 2 - 1), 'DUP1', 32n, 'SUB', 'RETURN'];
    const ending = this.choose(
      [3, () => deploying(assemble([this.address(), 'SELFDESTRUCT']))],
      [2, () => deploying(assemble(['CALLVALUE', 1n, 'SSTORE', 'GAS', 0n, 0n, 'LOG1']))],
      [1, () => deploying('0xef01')],
      [1, () => [this.pick([0n, 1n, 100n, 24_576n, 24_577n, 65_537n]), 600n, 'RETURN']],
      [2, () => inner.ending(1)],
    );
    return [1n, inner.block(1, 0, this.below(3)), ending, inner.#functions];
  }

  create(height) {
    const code = Buffer.from(assemble(this.creation()).slice(2), 'hex');
    const stores = this.list(Math.ceil(code.length / 32), (at) => {
      const word = Buffer.concat([code.subarray(32 * at)], 32).toString('hex');
      // In two halves, which a twin does not change.
      const [high, low] = [word.slice(0, 32), word.slice(32)].map((half) => BigInt(`0x${half}`));
      return [high, 128n, 'SHL', low, 'OR', BigInt(32 * at), 'MSTORE'];
    });
    const salt = this.oneIn(2) ? [this.small(2)] : [];
    const create = [salt, BigInt(code.length), 0n, this.amount(), salt.length ? 'CREATE2' : 'CREATE'];
    const use = () => ['DUP1', 992n, 'MSTORE', this.call(height + 1, () => [992n, 'MLOAD'])];
    const look = [992n, 'MLOAD', this.pick(['BALANCE', 'EXTCODEHASH']), this.absorb()];
    return [
      stores,
      create,
      this.oneIn(2) ? [use(), this.oneIn(2) ? [this.call(height + 1, () => [992n, 'MLOAD'])] : [], look] : [],
      this.absorb(),
    ];
  }

  ending(height) {
    return this.choose(
      [5, () => this.apply(this.pick(['RETURN', 'REVERT', 'REVERT']), height, this.offset, this.length)],
      [this.effects, () => [this.address(), 'SELFDESTRUCT']],
      [1, () => this.pick(['STOP', 0xfe, [this.any(height), 'JUMP'], this.list(height + 1, () => 'POP')])],
      [1, () => [this.pick([0x0c, 0xef, 'CLZ', 'SLOTNUM', 'MCOPY', ['EXCHANGE', 0x5b], ['DUPN', 0x60]]), 'STOP']],
    );
  }

  branch(height, depth) {
    const [other, end] = [this.#labels++, this.#labels++];
    const first = this.oneIn(8) ? this.ending(height) : this.block(height, depth);
    const second = [{ label: other }, this.block(height, depth, this.below(3)), { label: end }];
    return [this.condition(height), { to: other }, 'JUMPI', first, { to: end }, 'JUMP', second];
  }

  /** The counter lies below a variable for the body, which changes no word below its own. */
  loop(height, depth) {
    const head = this.#labels++;
    const count = this.oneIn(2) ? 1n + this.small(5) : [this.value(height, 0), 3n, 'AND', 1n, 'ADD'];
    const body = this.above(height + 1, () => this.block(height + 2, depth));
    const again = ['SWAP1', 1n, 'SWAP1', 'SUB', 'SWAP1', 'DUP2', { to: head }, 'JUMPI'];
    return [count, 'DUP2', { label: head }, body, again, 'ADD', this.absorb()];
  }

  floor = 0;

  above(floor, write) {
    const before = this.floor;
    this.floor = floor;
    const parts = write();
    this.floor = before;
    return parts;
  }

  /** An internal function of one argument, as Solidity calls them. Several places share each. */
  invoke(height, depth) {
    if (this.#functions.length === 0 || this.oneIn(3)) {
      const label = this.#labels++;
      const body = this.above(1, () => this.block(2, depth));
      this.#functions.push([{ label }, body, 'SWAP1', 'JUMP']);
    }
    const [back, [{ label }]] = [this.#labels++, this.pick(this.#functions)];
    return [{ to: back }, this.any(height + 1), { to: label }, 'JUMP', { label: back }, this.absorb()];
  }

  /** A jump whose destination is computed. */
  dispatch(height, depth) {
    const [first, second] = [this.#labels++, this.#labels++];
    const choice = [
      this.condition(height),
      'ISZERO',
      { to: first },
      { to: second },
      'SUB',
      'MUL',
      { to: first },
      'ADD',
    ];
    return [choice, 'JUMP', { label: first }, this.block(height, depth), { label: second }];
  }

  shuffle(height) {
    const reach = height - this.floor - 1;
    if (reach >= 30 && this.oneIn(2))
      return this.oneIn(2)
        ? ['SWAPN', (17 + this.below(reach - 16) - 145) & 255]
        : ['EXCHANGE', (128 + this.below(210)) & 255];
    return reach > 0 ? `SWAP${1 + this.below(Math.min(reach, 16))}` : [];
  }

  statement(height, depth) {
    const { effects, offset, length, any } = this;
    const apply = (name, ...operands) => this.apply(name, height, ...operands);
    const source = (at) => (this.oneIn(5) ? any(at) : length(at));
    const stored = (at) => (this.oneIn(4) ? any(at) : this.small(3));
    const nests = depth > 0 ? 1 : 0;
    const topics = this.below(5);
    const callee = () => (this.callees.length > 0 && !this.oneIn(3) ? BigInt(this.pick(this.callees)) : this.address());
    return this.choose(
      [14 - 3 * effects, () => [this.value(height, 1 + this.below(4)), this.absorb()]],
      [2, () => [this.value(height, 3), 'SWAP1', offset(height + 1), 'MSTORE']],
      [4, () => this.shuffle(height)],
      [4, () => apply(this.pick(['MSTORE', 'MSTORE', 'MSTORE8']), offset, any)],
      [1, () => apply(this.pick(['CALLDATACOPY', 'CODECOPY']), offset, source, length)],
      [this.has('MCOPY') ? 1 : 0, () => apply('MCOPY', offset, offset, length)],
      [3 * nests, () => this.branch(height, depth - 1)],
      [nests, () => this.loop(height, depth - 1)],
      [2 * nests, () => this.invoke(height, depth - 1)],
      [nests, () => this.dispatch(height, depth - 1)],
      [2 * effects, () => apply(this.known(['SSTORE', 'SSTORE', 'SSTORE', 'TSTORE']), this.slot, stored)],
      [2 * effects, () => this.call(height, callee)],
      [this.nesting < 2 ? Math.ceil(effects / 2) : 0, () => this.create(height)],
      [Math.min(effects, 1), () => apply(`LOG${topics}`, offset, length, ...this.list(topics, () => any))],
      [Math.min(effects, 1), () => apply('EXTCODECOPY', this.address, offset, source, length)],
    );
  }

  block(height, depth, count = 1 + this.below(3)) {
    return this.list(count, () => this.statement(height, depth));
  }

  contract() {
    const { variables } = this;
    const start = this.list(variables, (height) => this.value(height, 0));
    const body = this.block(variables, 2, 2 + this.below(this.effects ? 8 : 20));
    const results = this.list(variables + 2, (at) => [BigInt(32 * at), 'MSTORE']);
    const end = [BigInt(32 * (variables + 2)), 0n, this.oneIn(10) ? 'REVERT' : 'RETURN'];
    return [start, body, 'MSIZE', 0n, 'KECCAK256', 'GAS', results, end, this.#functions];
  }
}

export const randomContract = (random, options) => new Writer(random, options).contract();
export const randomCreation = (random, options) => new Writer(random, options).creation();
