import { type Address, toAddress } from '../hex.js';

/** The versions of the EVM that local calls follow, oldest first, under Ethereum's names. */
export const FORKS = [
  'byzantium',
  'petersburg',
  'istanbul',
  'berlin',
  'london',
  'paris',
  'shanghai',
  'cancun',
  'prague',
  'osaka',
  'amsterdam',
] as const;
export type Fork = (typeof FORKS)[number];

export const isFork = (name: string): name is Fork => (FORKS as readonly string[]).includes(name);

export const reaches = (fork: Fork, least: Fork): boolean => FORKS.indexOf(fork) >= FORKS.indexOf(least);

/** Precompiles by address. Two with the same name give the same output for the same gas. */
export type Precompiles = Readonly<Record<Address, string>>;

export function precompilesFrom(first: number, ...names: string[]): Precompiles {
  return Object.fromEntries(names.map((name, at) => [toAddress(first + at), name]));
}

export const BLS12_ADDRESS = toAddress(0x0b);
export const P256_ADDRESS = toAddress(0x100);

/** P256VERIFY as chains had it ahead of Osaka, for 3,450 gas. */
export const EARLY_P256: Precompiles = { [P256_ADDRESS]: 'P256VERIFY_RIP7212' };

/** What each fork added or repriced. */
const PRECOMPILES: Partial<Record<Fork, Precompiles>> = {
  byzantium: precompilesFrom(
    1,
    'ECREC',
    'SHA256',
    'RIPEMD160',
    'ID',
    'MODEXP',
    'BN254_ADD',
    'BN254_MUL',
    'BN254_PAIRING',
  ),
  istanbul: precompilesFrom(6, 'BN254_ADD_EIP1108', 'BN254_MUL_EIP1108', 'BN254_PAIRING_EIP1108', 'BLAKE2F'),
  berlin: precompilesFrom(5, 'MODEXP_EIP2565'),
  cancun: precompilesFrom(0x0a, 'KZG_POINT_EVALUATION'),
  prague: precompilesFrom(
    Number(BLS12_ADDRESS),
    ...['G1ADD', 'G1MSM', 'G2ADD', 'G2MSM', 'PAIRING_CHECK', 'MAP_FP_TO_G1', 'MAP_FP2_TO_G2'].map(
      (op) => `BLS12_${op}`,
    ),
  ),
  osaka: { ...precompilesFrom(5, 'MODEXP_EIP7883'), [P256_ADDRESS]: 'P256VERIFY' },
};

/** The precompiles that every chain on this fork has. */
export function standardPrecompiles(fork: Fork): Precompiles {
  return Object.assign({}, ...FORKS.filter((name) => reaches(fork, name)).map((name) => PRECOMPILES[name]));
}
