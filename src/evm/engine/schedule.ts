// The one gas schedule: each fork's changes to the one before. The runtime's `Schedule` is generated from it.
import { FORKS, type Fork, reaches } from '../../chain/rules/forks.js';

/** EIP-8037: what a byte of new state costs. */
const STATE_BYTE = 1530;

/** A switch is 0 or 1. A `cold` price comes on top of the warm one, and a `state` price is paid in state gas. */
const BYZANTIUM = {
  balance: 400,
  extCode: 700,
  extCodeHash: 400,
  call: 700,
  sload: 200,
  coldAccount: 0,
  coldSload: 0,
  coldSstore: 0,
  coldBeneficiary: 0,
  sstoreSet: 20_000,
  sstoreReset: 5000,
  clearRefund: 15_000,
  destructRefund: 24_000,
  callValue: 9000,
  newCallee: 25_000,
  newBeneficiary: 25_000,
  create: 32_000,
  initCodeWord: 0,
  codeByte: 200,
  codeWord: 0,
  maxCode: 24_576,
  maxInitCode: 2 ** 31 - 1,
  stateAccount: 0,
  stateSlot: 0,
  stateCodeByte: 0,

  /** EIP-2200. */
  metersNetStorage: 0,
  /** EIP-3541. */
  refusesEfCode: 0,
  /** EIP-6780. */
  destroysOnlyNew: 0,
  /** EIP-7702. */
  followsDelegations: 0,
  /** EIP-2780: a transaction pays for its recipient as a call would. */
  chargesRecipient: 0,
  /** EIP-7708. */
  logsTransfers: 0,
  /** Until EIP-8246. */
  burns: 1,

  transaction: 21_000,
  txCreate: 32_000,
  txRecipient: 0,
  txValue: 0,
  txFilledByte: 68,
  txListedAccount: 2400,
  txListedSlot: 1900,
  txAuthorization: 25_000,
  knownAuthorityRefund: 12_500,
  authorityWrite: 0,
  stateDelegation: 0,
  /** EIP-7623 and EIP-7976: the least that a transaction pays for each zero and each other byte of its data. */
  floorZeroByte: 0,
  floorFilledByte: 0,
  /** EIP-7981: the price of each byte of an access list, which counts in the floor too. */
  listedByte: 0,
  refundQuotient: 2,
};

export type Schedule = typeof BYZANTIUM;

const CHANGES: Partial<Record<Fork, Partial<Schedule>>> = {
  istanbul: { balance: 700, extCodeHash: 700, sload: 800, metersNetStorage: 1, txFilledByte: 16 },
  berlin: {
    ...{ balance: 100, extCode: 100, extCodeHash: 100, call: 100, sload: 100, sstoreReset: 2900 },
    ...{ coldAccount: 2500, coldSload: 2000, coldSstore: 2100, coldBeneficiary: 2600 },
  },
  london: { clearRefund: 4800, destructRefund: 0, refundQuotient: 5, refusesEfCode: 1 },
  shanghai: { initCodeWord: 2, maxInitCode: 49_152 },
  cancun: { destroysOnlyNew: 1 },
  prague: { followsDelegations: 1, floorZeroByte: 10, floorFilledByte: 40 },
  amsterdam: {
    ...{ extCode: 200, coldAccount: 2900, coldSstore: 2000, coldBeneficiary: 3000 },
    ...{ sstoreSet: 10_100, sstoreReset: 10_100, clearRefund: 11_616 },
    ...{ callValue: 11_300, newCallee: 0, newBeneficiary: 9000 },
    ...{ create: 12_000, codeByte: 0, codeWord: 6, maxCode: 65_536, maxInitCode: 131_072 },
    ...{ stateAccount: 120 * STATE_BYTE, stateSlot: 64 * STATE_BYTE, stateCodeByte: STATE_BYTE },
    ...{ chargesRecipient: 1, logsTransfers: 1, burns: 0 },
    ...{ transaction: 12_000, txCreate: 12_000, txRecipient: 3000, txValue: 6000 },
    ...{ txListedAccount: 2900, txListedSlot: 2000, listedByte: 64, floorZeroByte: 64, floorFilledByte: 64 },
    ...{ txAuthorization: 7816, knownAuthorityRefund: 0, authorityWrite: 9000, stateDelegation: 23 * STATE_BYTE },
  },
};

const scheduleOf = (fork: Fork): Schedule =>
  Object.assign({}, BYZANTIUM, ...FORKS.filter((name) => reaches(fork, name)).map((name) => CHANGES[name]));

export const SCHEDULES = Object.fromEntries(FORKS.map((fork) => [fork, scheduleOf(fork)])) as Record<Fork, Schedule>;
