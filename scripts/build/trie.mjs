// Builds the modules in dist/trie. Keccak is generated here, since WebAssembly keeps only named locals in registers.
import { mkdirSync, writeFileSync } from 'node:fs';
import asc from 'assemblyscript/asc';

const ROUNDS = 24;
const RATE_LANES = 17;
const range = (length) => Array.from({ length }, (_, index) => index);

/** FIPS 202, 3.2.2: how far rho turns each lane, at index x + 5y. */
function rotations() {
  const offsets = Array(25).fill(0);
  for (let t = 0, x = 1, y = 0; t < 24; t++, [x, y] = [y, (2 * x + 3 * y) % 5]) {
    offsets[x + 5 * y] = (((t + 1) * (t + 2)) / 2) % 64;
  }
  return offsets;
}

/** FIPS 202, 3.2.5: iota's constants, from the shift register x^8 + x^6 + x^5 + x^4 + 1. */
function roundConstants() {
  let register = 1;
  return range(ROUNDS).map(() => {
    let constant = 0n;
    for (const j of range(7)) {
      if (register & 1) constant |= 1n << BigInt(2 ** j - 1);
      register = (register << 1) ^ (register & 0x80 ? 0x171 : 0);
    }
    return `0x${constant.toString(16)}`;
  });
}

const SCALAR = {
  signature: 'keccakOne(input: usize, blocks: i32, digest: usize)',
  type: 'u64',
  zero: '0',
  inputs: ['input'],
  xor: (a, b) => `(${a} ^ ${b})`,
  andNot: (a, b) => `(${a} & ~${b})`,
  rotate: (a, bits) => `rotl<u64>(${a}, ${bits})`,
  constant: 'load<u64>(round)',
  read: (offset) => `load<u64>(input, ${offset})`,
  write: (a, offset) => `store<u64>(digest, ${a}, ${offset});`,
};

const PAIRED = {
  signature: 'keccakTwo(left: usize, right: usize, blocks: i32, leftDigest: usize, rightDigest: usize)',
  type: 'v128',
  zero: 'i64x2.splat(0)',
  inputs: ['left', 'right'],
  xor: (a, b) => `v128.xor(${a}, ${b})`,
  andNot: (a, b) => `v128.andnot(${a}, ${b})`,
  rotate: (a, bits) => `v128.or(i64x2.shl(${a}, ${bits}), i64x2.shr_u(${a}, ${64 - bits}))`,
  constant: 'v128.load64_splat(round)',
  read: (offset) => `v128.load64_lane(right, v128.load64_zero(left, ${offset}), 1, ${offset})`,
  write: (a, offset) =>
    `v128.store64_lane(leftDigest, ${a}, 0, ${offset}); v128.store64_lane(rightDigest, ${a}, 1, ${offset});`,
};

/** One round over the lanes a0 to a24. Unrolling the loop around it as well makes V8's code slower. */
function round({ xor, andNot, rotate, constant }) {
  const offsets = rotations();
  const parity = (x) =>
    range(5)
      .map((y) => `a${x + 5 * y}`)
      .reduce(xor);
  const lines = [
    ...range(5).map((x) => `c${x} = ${parity(x)};`),
    ...range(5).map((x) => `d${x} = ${xor(`c${(x + 4) % 5}`, rotate(`c${(x + 1) % 5}`, 1))};`),
  ];
  for (const y of range(5)) {
    for (const x of range(5)) {
      const column = (x + 3 * y) % 5;
      const lane = column + 5 * x;
      lines.push(`c${x} = ${xor(`a${lane}`, `d${column}`)};`);
      if (lane > 0) lines.push(`c${x} = ${rotate(`c${x}`, offsets[lane])};`);
    }
    for (const x of range(5)) {
      lines.push(`b${x + 5 * y} = ${xor(`c${x}`, andNot(`c${(x + 2) % 5}`, `c${(x + 1) % 5}`))};`);
    }
  }
  return [...lines, `b0 = ${xor('b0', constant)};`, ...range(25).map((lane) => `a${lane} = b${lane};`)];
}

/** A sponge over input that is already padded to whole blocks. */
function sponge(lanes) {
  const declare = (name, count) => range(count).map((index) => `let ${name}${index}: ${lanes.type} = ${lanes.zero};`);
  return [
    `export function ${lanes.signature}: void {`,
    ...[declare('a', 25), declare('b', 25), declare('c', 5), declare('d', 5)].flat(),
    'do {',
    ...range(RATE_LANES).map((lane) => `a${lane} = ${lanes.xor(`a${lane}`, lanes.read(8 * lane))};`),
    'let round = ROUND_CONSTANTS;',
    'do {',
    ...round(lanes),
    'round += 8;',
    `} while (round < ROUND_CONSTANTS + ${8 * ROUNDS});`,
    ...lanes.inputs.map((input) => `${input} += ${8 * RATE_LANES};`),
    '} while (--blocks);',
    ...range(4).map((lane) => lanes.write(`a${lane}`, 8 * lane)),
    '}',
  ].join('\n');
}

mkdirSync('src/trie/assembly/gen', { recursive: true });
writeFileSync(
  'src/trie/assembly/gen/keccak.ts',
  [`const ROUND_CONSTANTS = memory.data<u64>([${roundConstants()}]);`, sponge(SCALAR), sponge(PAIRED)].join('\n'),
);

const flags = '-O3 --runtime stub --enable simd --noAssert --use abort=';
for (const name of ['kernel', 'miner']) {
  const command = `src/trie/assembly/${name}.ts -o dist/trie/${name}.wasm ${flags}`;
  const { error, stderr } = await asc.main(command.split(' '));
  if (error) throw new Error(`The trie ${name} does not compile:\n${stderr}`, { cause: error });
}
