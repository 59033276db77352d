import { greater } from '../bigints.js';
import { bytesOf, load, NOTHING, numberAt, type Precompile } from './precompile.js';

const HEADER = 96;

interface Pricing {
  /** The cost of one multiplication of numbers of this many bytes. */
  multiplication(bytes: bigint): bigint;
  /** The steps that each byte of the exponent past the 32nd counts for. */
  stepsPerByte: bigint;
  divisor: bigint;
  least: bigint;
  /** EIP-7823. */
  longest?: bigint;
}

const limbsSquared = (bytes: bigint): bigint => ((bytes + 7n) / 8n) ** 2n;

export const MODEXP_PRICES = {
  eip198: {
    multiplication: (x) =>
      x <= 64n ? x * x : x <= 1024n ? (x * x) / 4n + 96n * x - 3072n : (x * x) / 16n + 480n * x - 199_680n,
    ...{ stepsPerByte: 8n, divisor: 20n, least: 0n },
  },
  eip2565: { multiplication: limbsSquared, stepsPerByte: 8n, divisor: 3n, least: 200n },
  eip7883: {
    multiplication: (bytes) => (bytes <= 32n ? 16n : 2n * limbsSquared(bytes)),
    ...{ stepsPerByte: 16n, divisor: 1n, least: 500n, longest: 1024n },
  },
} satisfies Record<string, Pricing>;

const lengthsIn = (input: Buffer) => [numberAt(input, 0), numberAt(input, 32), numberAt(input, 64)] as const;

export const modexp = ({ multiplication, stepsPerByte, divisor, least, longest }: Pricing): Precompile => ({
  quickGas: 10_000,
  gas(input) {
    const [base, exponent, modulus] = lengthsIn(input);
    const head = numberAt(input, HEADER + Math.min(Number(base), input.length), Math.min(Number(exponent), 32));
    const steps = BigInt(head.toString(2).length - 1) + stepsPerByte * greater(exponent - 32n, 0n);
    return greater((multiplication(greater(base, modulus)) * greater(steps, 1n)) / divisor, least);
  },
  run(input) {
    const lengths = lengthsIn(input);
    if (longest && lengths.some((length) => length > longest)) return undefined;
    const [base, exponent, length] = lengths.map(Number) as [number, number, number];
    if (length === 0) return NOTHING;
    // A modulus that lies wholly past the input is zero, however long the operands before it claim to be.
    const modulus = numberAt(input, Math.min(HEADER + base + exponent, input.length), length);
    if (modulus < 2n) return Buffer.alloc(length);
    const { pow } = load<typeof import('@noble/curves/abstract/modular.js')>('@noble/curves/abstract/modular.js');
    return bytesOf(
      pow(numberAt(input, HEADER, base) % modulus, numberAt(input, HEADER + base, exponent), modulus),
      length,
    );
  },
});
