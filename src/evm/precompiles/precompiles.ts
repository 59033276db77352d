import { hash } from 'node:crypto';
import { millisecondsOf } from '../../chain/rules/fork-rules.js';
import { BLAKE2F } from './blake2.js';
import { BLS_MAP_G1, BLS_MAP_G2, BLS_PAIRING, blsAdd, blsSum, KZG_POINT_EVALUATION } from './bls12.js';
import { bn254Add, bn254Multiply, bn254Pairing } from './bn254.js';
import { MODEXP_PRICES, modexp } from './modexp.js';
import { bytesOf, type Precompile } from './precompile.js';
import { ECREC, p256Verify } from './signatures.js';

const byWords = (base: number, perWord: number, run: Precompile['run']): Precompile => ({
  gas: ({ length }) => base + perWord * Math.ceil(length / 32),
  run,
});

/** Under the names that the chains' descriptions use. BSC's own are missing, since no library has them. */
const PRECOMPILES: Record<string, Precompile> = {
  ECREC,
  SHA256: byWords(60, 12, (input) => hash('sha256', input, 'buffer')),
  RIPEMD160: byWords(600, 120, (input) => Buffer.concat([Buffer.alloc(12), hash('ripemd160', input, 'buffer')])),
  ID: byWords(15, 3, (input) => input),
  MODEXP: modexp(MODEXP_PRICES.eip198),
  MODEXP_EIP2565: modexp(MODEXP_PRICES.eip2565),
  MODEXP_EIP7883: modexp(MODEXP_PRICES.eip7883),
  BN254_ADD: bn254Add(500),
  BN254_MUL: bn254Multiply(40_000),
  BN254_PAIRING: bn254Pairing(100_000, 80_000),
  BN254_ADD_EIP1108: bn254Add(150),
  BN254_MUL_EIP1108: bn254Multiply(6000),
  BN254_PAIRING_EIP1108: bn254Pairing(45_000, 34_000),
  BLAKE2F,
  KZG_POINT_EVALUATION,
  BLS12_G1ADD: blsAdd(0, 375),
  BLS12_G1MSM: blsSum(0, 12_000),
  BLS12_G2ADD: blsAdd(1, 600),
  BLS12_G2MSM: blsSum(1, 22_500),
  BLS12_PAIRING_CHECK: BLS_PAIRING,
  BLS12_MAP_FP_TO_G1: BLS_MAP_G1,
  BLS12_MAP_FP2_TO_G2: BLS_MAP_G2,
  P256VERIFY_RIP7212: p256Verify(3450),
  P256VERIFY: p256Verify(6900),
  BLOCK_MILLISECONDS: { gas: () => 20, run: (_, { header }) => bytesOf(millisecondsOf(header)) },
};

export const findPrecompile = (name: string): Precompile | undefined => PRECOMPILES[name];
