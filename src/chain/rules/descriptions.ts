// All that is known of each chain, as data. A new fork is one more entry in its chain's `upgrades`.

import { type Address, type Hex, toAddress } from '../hex.js';
import { EARLY_P256, type Fork, type Precompiles, precompilesFrom } from './forks.js';

/** Code that a chain's client runs in place of the EVM, apart from its precompiles. */
export interface NativeCode {
  /** For messages: "a CAS20 token". */
  name: string;
  /** Addresses, or their first bytes. Calls to them are routed whatever code they have. */
  addresses?: readonly Hex[];
  /** The whole code of such an account, which only marks it. */
  code?: readonly Hex[];
  codePrefix?: Hex;
}

/** An account that the chain changes outside any transaction, where no trace shows it. */
export interface SystemAccount {
  address: Address;
  name: string;
  /** A checkpoint takes code from the proof, so only unseen storage keeps an account from being traced. */
  writes: 'storage' | 'code';
}

/** One fork of one chain. What it brings stays, unless a later one replaces it. */
export interface Upgrade {
  name: string;
  /** It begins at a block or at a Unix time. Once it has, so have all before it, whatever a devnet's block number is. */
  block?: number;
  time?: number;
  /** The EVM from here on. */
  evm?: Fork;
  /** Besides those of `evm`. */
  precompiles?: Precompiles;
  native?: readonly NativeCode[];
  systemAccounts?: readonly SystemAccount[];
  /** EIP-4844's update fraction. */
  blobFraction?: bigint;
  /** Parlia: the length of an epoch, and whether its first header says how many blocks make a validator's turn. */
  epochBlocks?: number;
  hasTurnLength?: true;
}

export interface Quirks {
  /** A frame at the block's coinbase fails and uses up its gas. A plain CALL opens none where there is no code. */
  noCodeAtCoinbase?: boolean;
  /** Tips and blob fees go to the system's address, from which the block's last transactions pass them on. */
  feesToSystem?: boolean;
  /** NUMBER gives the parent chain's block, from bytes 8 to 15 of mixHash. No header proves BLOCKHASH or BLOBBASEFEE. */
  parentChainBlocks?: boolean;
}

export interface ChainDescription {
  id: number;
  name: string;
  parlia?: boolean;
  /** Oldest first. A chain that has them is built in. On any other, the header and the node must tell the fork. */
  upgrades?: readonly Upgrade[];
  /** At every block. */
  native?: readonly NativeCode[];
  quirks?: Quirks;
  /** Header fields by which other chains that run the same client are recognised. */
  headerMarks?: Readonly<Record<string, Hex>>;
}

/** On any chain. Neither byte can run, and clients plant them so that Solidity's check for code passes. */
export const MARKER_CODE: NativeCode = {
  name: 'whose one byte of code marks a contract that the chain runs natively',
  code: ['0xef', '0xfe'],
};

/** Where a chain that is not built in may keep precompiles of its own, at addresses without code. */
export const LOW_ADDRESSES = { first: toAddress(0x12), last: toAddress(0x10ff) };

const writing =
  (writes: SystemAccount['writes']) =>
  (address: Hex, name: string): SystemAccount => ({ address: toAddress(BigInt(address)), name, writes });
const [storageOf, codeOf] = [writing('storage'), writing('code')];

export const BEACON_ROOTS = storageOf(
  '0x000f3df6d732807ef1319fb7b8bb8522d0beac02',
  'the EIP-4788 beacon roots contract',
);
export const PRAGUE_QUEUES = [
  storageOf('0x00000961ef480eb55e80d19ad83579a64c007002', 'the EIP-7002 withdrawal requests contract'),
  storageOf('0x0000bbddc7ce488642fb579f8b00f3a590007251', 'the EIP-7251 consolidation requests contract'),
];
export const AMSTERDAM_QUEUES = [
  storageOf('0x0000bff46984e3725691fa540a8c7589300d8282', 'the EIP-8282 deposit requests contract'),
  storageOf('0x000064d678505ad48f8ccb093bc65613800e8282', 'the EIP-8282 exit requests contract'),
];

/** Ethereum's blob schedules: the blobs that a block aims at and may hold, and the fee's update fraction. */
export const BLOB_SCHEDULES = {
  cancun: { target: 3n, most: 6n, fraction: 3338477n },
  prague: { target: 6n, most: 9n, fraction: 5007716n },
  bpo1: { target: 10n, most: 15n, fraction: 8346193n },
  bpo2: { target: 14n, most: 21n, fraction: 11684671n },
};

export const ETHEREUM: ChainDescription & { upgrades: readonly Upgrade[] } = {
  id: 1,
  name: 'ethereum',
  upgrades: [
    { name: 'byzantium', block: 4_370_000, evm: 'byzantium' },
    { name: 'petersburg', block: 7_280_000, evm: 'petersburg' },
    { name: 'istanbul', block: 9_069_000, evm: 'istanbul' },
    { name: 'berlin', block: 12_244_000, evm: 'berlin' },
    { name: 'london', block: 12_965_000, evm: 'london' },
    { name: 'paris', block: 15_537_394, evm: 'paris' },
    { name: 'shanghai', time: 1681338455, evm: 'shanghai' },
    {
      name: 'cancun',
      time: 1710338135,
      evm: 'cancun',
      blobFraction: BLOB_SCHEDULES.cancun.fraction,
      systemAccounts: [BEACON_ROOTS],
    },
    {
      name: 'prague',
      time: 1746612311,
      evm: 'prague',
      blobFraction: BLOB_SCHEDULES.prague.fraction,
      systemAccounts: PRAGUE_QUEUES,
    },
    { name: 'osaka', time: 1764798551, evm: 'osaka' },
    { name: 'bpo1', time: 1765290071, blobFraction: BLOB_SCHEDULES.bpo1.fraction },
    { name: 'bpo2', time: 1767747671, blobFraction: BLOB_SCHEDULES.bpo2.fraction },
    { name: 'amsterdam', time: 1800974423, evm: 'amsterdam', systemAccounts: AMSTERDAM_QUEUES },
  ],
};

const CAS20_REGISTRIES = [
  codeOf('0x7020000000000000000000000000000000000001', "CAS20's activation registry"),
  codeOf('0x7020000000000000000000000000000000000002', "CAS20's policy registry"),
];

/** Each start is that of the main network, then that of the testnet. */
const BSC_UPGRADES: (Omit<Upgrade, 'block' | 'time'> & Partial<Record<'block' | 'time', [number, number]>>)[] = [
  {
    name: 'istanbul',
    block: [0, 0],
    evm: 'istanbul',
    epochBlocks: 200,
    precompiles: precompilesFrom(0x64, 'HEADER_VALIDATE', 'IAVL_MERKLE_PROOF_VALIDATE'),
  },
  {
    name: 'luban',
    block: [29_020_050, 29_295_050],
    precompiles: precompilesFrom(0x66, 'BLS_SIGNATURE_VERIFY', 'COMET_BFT_LIGHT_BLOCK_VALIDATE'),
  },
  { name: 'hertz', block: [31_302_048, 31_103_030], evm: 'london' },
  { name: 'shanghai', time: [1705996800, 1702972800], evm: 'shanghai' },
  {
    name: 'feynman',
    time: [1713419340, 1710136800],
    precompiles: precompilesFrom(0x68, 'VERIFY_DOUBLE_SIGN_EVIDENCE', 'SECP256K1_SIGNATURE_RECOVER'),
  },
  { name: 'cancun', time: [1718863500, 1713330442], evm: 'cancun', blobFraction: BLOB_SCHEDULES.cancun.fraction },
  { name: 'haber', time: [1718863500, 1716962820], precompiles: EARLY_P256 },
  { name: 'bohr', time: [1727317200, 1724116996], hasTurnLength: true },
  { name: 'prague', time: [1742436600, 1740452880], evm: 'prague' },
  { name: 'lorentz', time: [1745903100, 1744097580], epochBlocks: 500 },
  { name: 'maxwell', time: [1751250600, 1748243100], epochBlocks: 1000 },
  { name: 'fermi', time: [1768357800, 1762741500] },
  { name: 'osaka', time: [1777343400, 1774319400], evm: 'osaka' },
  {
    name: 'pasteur',
    time: [1787625000, 1784601000],
    systemAccounts: [codeOf('0x2002', 'StakeHub'), codeOf('0x2004', 'Governor')],
  },
  {
    name: 'jenner',
    time: [1796697000, 1793241000],
    precompiles: precompilesFrom(0x70, 'BLOCK_MILLISECONDS'),
    native: [
      // Byte 10 is the variant. Only assets and stablecoins are routed.
      { name: 'a CAS20 token', addresses: ['0xca52000000000000000000', '0xca52000000000000000001'] },
      { name: "CAS20's factory", addresses: ['0xca5f000000000000000000000000000000000000'] },
      ...CAS20_REGISTRIES.map(({ name, address }) => ({ name, addresses: [address] })),
    ],
    systemAccounts: [
      ...CAS20_REGISTRIES,
      codeOf('0x1000', 'ValidatorSet'),
      codeOf('0x1001', 'SlashIndicator'),
      codeOf('0x2007', 'PaymentLane'),
    ],
  },
];

const bsc = (id: number, name: string, network: 0 | 1): ChainDescription => ({
  id,
  name,
  parlia: true,
  upgrades: BSC_UPGRADES.map(({ block, time, ...rest }) => ({
    ...rest,
    block: block?.[network],
    time: time?.[network],
  })),
  quirks: { noCodeAtCoinbase: true, feesToSystem: true },
});

const ARBITRUM = {
  native: [
    {
      name: 'a precompile of Arbitrum',
      addresses: [...Array.from({ length: 16 }, (_, at) => 0x64 + at), 0xc8, 0xc9, 0xff, 0xa4b05].map(toAddress),
    },
    { name: 'a Stylus program', codePrefix: '0xeff0' },
  ],
  quirks: { parentChainBlocks: true },
  headerMarks: { difficulty: '0x1', gasLimit: '0x4000000000000' },
} satisfies Partial<ChainDescription>;

const BASE = {
  native: [
    { name: 'a B20 token', addresses: ['0xb2000000000000000000'] },
    { name: "B20's factory", addresses: ['0xb20f000000000000000000000000000000000000'] },
    { name: "a registry of Base's", addresses: ['0x84530000000000000000000000000000000000'] },
  ],
} satisfies Partial<ChainDescription>;

export const DESCRIPTIONS: readonly ChainDescription[] = [
  bsc(56, 'bsc', 0),
  bsc(97, 'bsc-testnet', 1),
  ETHEREUM,
  { id: 42161, name: 'arbitrum', ...ARBITRUM },
  { id: 42170, name: 'arbitrum-nova', ...ARBITRUM },
  { id: 421614, name: 'arbitrum-sepolia', ...ARBITRUM },
  { id: 8453, name: 'base', ...BASE },
  { id: 84532, name: 'base-sepolia', ...BASE },
];
