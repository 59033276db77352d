import { knownChain } from '../chain/chains.js';
import { type Hex, toWord } from '../chain/hex.js';
import { type Header, type HeaderFields, headerFields } from './header.js';

/** The forks that changed execution, oldest first, under @ethereumjs/common's names. */
const FORKS = [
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
] as const;
export type Fork = (typeof FORKS)[number];

/** A block number, or from `FIRST_TIME` on a Unix time. */
type Start = number;
const FIRST_TIME = 1_500_000_000;

interface Schedule {
  forks: Partial<Record<Fork, Start>>;
  /** BSC's own precompiles, by the last byte of their address. */
  parlia?: Record<number, Start>;
  /** BSC's Haber fork brought P256VERIFY ahead of Osaka. */
  haber?: Start;
  /** EIP-4844's update fraction, oldest first. */
  blobFractions: [Start, bigint][];
}

const ETHEREUM_OSAKA = 1764798551;
const CANCUN_FRACTION = 3338477n;

function bsc(
  starts: Record<'luban' | 'hertz' | 'shanghai' | 'feynman' | 'haber' | 'prague' | 'osaka', Start>,
): Schedule {
  const { luban, hertz, shanghai, feynman, haber, prague, osaka } = starts;
  return {
    forks: { istanbul: 0, london: hertz, shanghai, prague, osaka },
    parlia: { 100: 0, 101: 0, 102: luban, 103: luban, 104: feynman, 105: feynman },
    haber,
    blobFractions: [[0, CANCUN_FRACTION]],
  };
}

/** Cancun's time is in chains.ts. */
const SCHEDULES: Record<number, Schedule> = {
  1: {
    forks: {
      byzantium: 4_370_000,
      petersburg: 7_280_000,
      istanbul: 9_069_000,
      berlin: 12_244_000,
      london: 12_965_000,
      paris: 15_537_394,
      shanghai: 1681338455,
      prague: 1746612311,
      osaka: ETHEREUM_OSAKA,
    },
    blobFractions: [
      [0, CANCUN_FRACTION],
      [1746612311, 5007716n],
      [1765290071, 8346193n],
      [1767747671, 11684671n],
    ],
  },
  56: bsc({
    luban: 29_020_050,
    hertz: 31_302_048,
    shanghai: 1705996800,
    feynman: 1713419340,
    haber: 1718863500,
    prague: 1742436600,
    osaka: 1777343400,
  }),
  97: bsc({
    luban: 29_295_050,
    hertz: 31_103_030,
    shanghai: 1702972800,
    feynman: 1710136800,
    haber: 1716962820,
    prague: 1740452880,
    osaka: 1774319400,
  }),
};

/** The Unix time at which Prague began, on a chain that is built in. */
export const pragueTimeOf = (chainId: number): number | undefined => SCHEDULES[chainId]?.forks.prague;

/** How one block executes. */
export interface Rules {
  chainId: number;
  header: HeaderFields;
  fork: Fork;
  /** False before Byzantium and after Osaka, where `fork` is only the nearest. */
  exact: boolean;
  /** Whether the fork was inferred from the header, so that the chain may have precompiles of its own. */
  inferred: boolean;
  /** The addresses of BSC's own precompiles. */
  parliaPrecompiles: number[];
  /** P256VERIFY at the price of RIP-7212. */
  earlyP256: boolean;
  blobFraction: bigint | undefined;
}

export const reaches = (fork: Fork, least: Fork): boolean => FORKS.indexOf(fork) >= FORKS.indexOf(least);

function inferFork(header: HeaderFields, cancunTime: number | null | undefined): Fork {
  const time = Number(header.timestamp);
  // Osaka added nothing to the header.
  if (header.requestsHash) return time >= ETHEREUM_OSAKA ? 'osaka' : 'prague';
  // The header is proven. The time is a label, for the chains that took Cancun without its blob fields.
  if (header.excessBlobGas !== undefined || time >= (cancunTime ?? Infinity)) return 'cancun';
  if (header.withdrawalsRoot) return 'shanghai';
  if (header.baseFeePerGas) return header.difficulty === '0x0' ? 'paris' : 'london';
  return 'berlin';
}

export function rulesOf(view: { chainId: number; cancunTime: number | null | undefined; header: Header }): Rules {
  const { chainId } = view;
  const header = headerFields(view.header.rlp);
  const begun = (start: Start | null | undefined): boolean =>
    start != null && start <= (start < FIRST_TIME ? view.header.number : view.header.timestamp);
  const schedule = SCHEDULES[chainId];
  const starts = { ...schedule?.forks, cancun: knownChain(chainId)?.cancunTime };
  const fork = schedule ? FORKS.findLast((name) => begun(starts[name])) : inferFork(header, view.cancunTime);
  return {
    chainId,
    header,
    fork: fork ?? 'byzantium',
    exact: fork !== undefined && !header.blockAccessListHash,
    inferred: !schedule,
    parliaPrecompiles: Object.entries(schedule?.parlia ?? {}).flatMap(([at, start]) => (begun(start) ? [+at] : [])),
    earlyP256: begun(schedule?.haber) && fork !== 'osaka',
    blobFraction: schedule?.blobFractions.findLast(([start]) => begun(start))?.[1],
  };
}

/** What opcode 0x44 gives. BSC never merged: there it is still the difficulty, and mixHash holds milliseconds. */
export function randomnessOf({ difficulty, mixHash }: HeaderFields): Hex {
  return difficulty === '0x0' ? mixHash : toWord(BigInt(difficulty));
}

/** EIP-4844's price of blob gas. Undefined where it depends on a fraction that is not known. */
export function blobBaseFee({ header, blobFraction }: Rules): bigint | undefined {
  const excess = BigInt(header.excessBlobGas ?? 0);
  if (excess === 0n) return 1n;
  if (blobFraction === undefined) return undefined;
  let sum = 0n;
  for (let step = 1n, term = blobFraction; term > 0n; term = (term * excess) / (blobFraction * step++)) sum += term;
  return sum / blobFraction;
}
