// Generates Keccak-256 in AssemblyScript, with the steps of a round unrolled.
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

const OFFSETS = rotations();

/**
 * A sponge is one hash, or two in the halves of a vector. Its locals begin with `name`. Rounds go back and forth
 * between its states 0 and 1, and its `flipped` lanes are kept complemented.
 */
const scalar = (input, digest) => ({
  name: 's',
  type: 'u64',
  start: 50 * 16,
  laneBytes: 8,
  inputs: [input],
  // The Keccak team's lane complementing: a plane then needs one NOT and not five. V8 has no scalar and-not on x64.
  flipped: [1, 2, 8, 12, 17, 20],
  zero: '<u64>0',
  xor: (a, b) => `(${a} ^ ${b})`,
  rotate: (a, bits) => `rotl<u64>(${a}, ${bits})`,
  constant: (offset) => `load<u64>(round, ${offset})`,
  read: (offset) => `load<u64>(${input}, ${offset})`,
  write: (a, offset) => `store<u64>(${digest}, ${a}, ${offset});`,
});

const vector = ([left, right], digests) => ({
  name: 'v',
  type: 'v128',
  start: 0,
  laneBytes: 16,
  inputs: [left, right],
  flipped: [],
  zero: 'i64x2.splat(0)',
  xor: (a, b) => `v128.xor(${a}, ${b})`,
  andNot: (a, b) => `v128.andnot(${a}, ${b})`,
  rotate: (a, bits) => `v128.or(i64x2.shl(${a}, ${bits}), i64x2.shr_u(${a}, ${64 - bits}))`,
  constant: (offset) => `v128.load64_splat(round, ${offset})`,
  read: (offset) => `v128.load64_lane(${right}, v128.load64_zero(${left}, ${offset}), 1, ${offset})`,
  write: (a, offset) =>
    digests.map((digest, half) => `v128.store64_lane(${digest}, ${a}, ${half}, ${offset});`).join(' '),
});

/** x64 has too few registers for a state. V8 spills it worse than these loads and stores, whose order it keeps. */
const address = ({ start, laneBytes }, state, lane) => `STATES + ${start + (25 * state + lane) * laneBytes}`;
const get = (sponge, state, lane) => `load<${sponge.type}>(${address(sponge, state, lane)})`;

/** Chi on a plane's five `{ text, isFlipped }`, with results that are complemented where `wanted` says so. */
function chi({ xor, andNot }, lanes, wanted) {
  const turned = (list, x) => range(3).map((step) => list[(x + step) % 5]);
  if (andNot)
    return range(5)
      .map((x) => turned(lanes, x).map(({ text }) => text))
      .map(([a, b, c]) => xor(a, andNot(c, b)));
  const negating = (negated) => {
    const forms = lanes.map((lane) =>
      lane === negated ? [lane, { text: `~${lane.text}`, isFlipped: !lane.isFlipped }] : [lane],
    );
    return range(5).map((x) => {
      const [first, second, third] = turned(forms, x);
      const [a, b, c] =
        first
          .flatMap((a) => second.flatMap((b) => third.map((c) => [a, b, c])))
          .find(([a, b, c]) => b.isFlipped !== c.isFlipped && (a.isFlipped !== c.isFlipped) === wanted[x]) ?? [];
      return a && xor(a.text, `(${b.text} ${b.isFlipped ? '&' : '|'} ${c.text})`);
    });
  };
  return lanes.map(negating).find((results) => results.every(Boolean));
}

/** Sets a lane of a state, and takes it into its column's parity. */
function put(sponge, state, lane, value) {
  const { name, type, xor } = sponge;
  const [result, parity] = [`${name}r`, `${name}c${lane % 5}`];
  const store = `store<${type}>(${address(sponge, state, lane)}, ${result});`;
  return `${result} = ${value}; ${store} ${parity} = ${lane < 5 ? result : xor(parity, result)};`;
}

/** The steps of a round on the state `from`, whose constant is `offset` bytes after `round`. The very last gives only the digest. */
function round(sponge, from, offset, isLast = false) {
  const { name, xor, rotate, flipped } = sponge;
  const isOdd = (x) => flipped.filter((lane) => lane % 5 === x % 5).length % 2 === 1;
  const theta = range(5).map(
    (x) => `${name}d${x} = ${xor(`${name}c${(x + 4) % 5}`, rotate(`${name}c${(x + 1) % 5}`, 1))};`,
  );
  const planes = range(isLast ? 1 : 5).flatMap((y) => {
    const lanes = range(5).map((x) => {
      const column = (x + 3 * y) % 5;
      const [lane, text] = [column + 5 * x, `${name}t${x}`];
      const mixed = `${text} = ${xor(get(sponge, from, lane), `${name}d${column}`)};`;
      return {
        text,
        isFlipped: flipped.includes(lane) !== (isOdd(column + 4) !== isOdd(column + 1)),
        step: lane === 0 ? mixed : `${mixed} ${text} = ${rotate(text, OFFSETS[lane])};`,
      };
    });
    const wanted = range(5).map((x) => flipped.includes(x + 5 * y));
    const results = chi(sponge, lanes, wanted);
    if (y === 0) results[0] = xor(results[0], sponge.constant(offset));
    const outputs = isLast
      ? range(4).map((x) => `${name}r = ${wanted[x] ? '~' : ''}${results[x]}; ${sponge.write(`${name}r`, 8 * x)}`)
      : results.map((result, x) => put(sponge, 1 - from, x + 5 * y, result));
    return [lanes.map(({ step }) => step).join(' '), ...outputs];
  });
  return [theta.join(' '), ...planes];
}

/** Takes a block into state 0. */
function absorb(sponge, isFirst) {
  const { xor, read, zero, flipped, inputs } = sponge;
  const steps = range(25).map((lane) => {
    const input = lane < RATE_LANES ? read(8 * lane) : zero;
    return put(
      sponge,
      0,
      lane,
      isFirst ? `${flipped.includes(lane) ? '~' : ''}${input}` : xor(get(sponge, 0, lane), input),
    );
  });
  return [...steps, inputs.map((input) => `${input} += ${8 * RATE_LANES};`).join(' ')];
}

/** A function that hashes inputs which are already padded to whole blocks. Its sponges take turns, step by step. */
function hasher(signature, sponges) {
  const all = (stepsOf, ...options) => {
    const steps = sponges.map((sponge) => stepsOf(sponge, ...options));
    return steps[0].flatMap((_, at) => steps.map((own) => own[at]));
  };
  const working = ['r', ...['c', 'd', 't'].flatMap((kind) => range(5).map((x) => kind + x))];
  return [
    `export function ${signature}: void {`,
    ...sponges.flatMap(({ name, type, zero }) => working.map((local) => `let ${name}${local}: ${type} = ${zero};`)),
    ...all(absorb, true),
    'let round: usize = 0;',
    'while (true) {',
    'round = ROUND_CONSTANTS;',
    ...all(round, 0, 0),
    'do {',
    ...all(round, 1, 8),
    ...all(round, 0, 16),
    'round += 16;',
    `} while (round < ROUND_CONSTANTS + ${8 * (ROUNDS - 2)});`,
    'if (!--blocks) break;',
    ...all(round, 1, 8),
    ...all(absorb, false),
    '}',
    ...all(round, 1, 8, true),
    '}',
  ].join('\n');
}

/** `keccakThree` keeps the vector units and the integer units busy at once. */
export function keccakSource() {
  const three = [vector(['first', 'second'], ['firstDigest', 'secondDigest']), scalar('third', 'thirdDigest')];
  const pointers = (suffix) => ['first', 'second', 'third'].map((name) => `${name}${suffix}: usize`);
  return [
    `const ROUND_CONSTANTS = memory.data<u64>([${roundConstants()}]);`,
    `const STATES = memory.data(${50 * (16 + 8)}, 16);`,
    hasher('keccakOne(input: usize, blocks: i32, digest: usize)', [scalar('input', 'digest')]),
    hasher(`keccakThree(${pointers('')}, blocks: i32, ${pointers('Digest')})`, three),
  ].join('\n');
}
