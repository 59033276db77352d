import { toQuantity } from '../chain/hex.js';
import { BLOB_SCHEDULES } from '../chain/rules/descriptions.js';
import { type BlockRules, blobBaseFee, type Rules, randomnessOf } from '../chain/rules/fork-rules.js';
import { type Fork, reaches } from '../chain/rules/forks.js';
import type { ProvenAccount } from '../proofs/account-proof.js';

/** A JSON document around one object of accounts by address, each with an object of slots. */
export interface StateFormat {
  /** The members before the accounts, and the accounts' own name. Without it the accounts are the whole document. */
  wrapper?: { name: string; members(rules: BlockRules): object };
  includes(account: ProvenAccount): boolean;
  /** The nonce as JSON text. */
  nonce(nonce: bigint): string;
  storageName: string;
}

const hexNonce = (nonce: bigint): string => `"${toQuantity(nonce)}"`;

/** The keys of geth's chain config that turn each fork on. */
const FORK_KEYS: Partial<Record<Fork, string[]>> = {
  byzantium: ['homesteadBlock', 'eip150Block', 'eip155Block', 'eip158Block', 'byzantiumBlock'],
  petersburg: ['constantinopleBlock', 'petersburgBlock'],
  istanbul: ['istanbulBlock'],
  berlin: ['berlinBlock'],
  london: ['londonBlock'],
  shanghai: ['shanghaiTime'],
  cancun: ['cancunTime'],
  prague: ['pragueTime'],
  osaka: ['osakaTime'],
};

const inGenesis = ({ target, most, fraction }: typeof BLOB_SCHEDULES.cancun) => ({
  target: Number(target),
  max: Number(most),
  baseFeeUpdateFraction: Number(fraction),
});

/** EIP-4844 and EIP-7691. geth wants an entry for each of these forks that is on. */
const BLOB_SCHEDULE: Partial<Record<Fork, object>> = {
  cancun: inGenesis(BLOB_SCHEDULES.cancun),
  prague: inGenesis(BLOB_SCHEDULES.prague),
  osaka: inGenesis(BLOB_SCHEDULES.prague),
};

function genesisMembers(rules: BlockRules): object {
  // No header tells Osaka from Prague, and Osaka runs the code of both.
  const { chainId, fork, header } = (rules.fork === 'prague' && rules.alternatives.at(-1)) || rules;
  const reached = <T>(table: Partial<Record<Fork, T>>): [string, T][] =>
    Object.entries(table).filter(([name]) => reaches(fork, name as Fork));
  return {
    config: {
      chainId,
      ...Object.fromEntries(reached(FORK_KEYS).flatMap(([, keys]) => keys.map((key) => [key, 0]))),
      terminalTotalDifficulty: 0,
      blobSchedule: Object.fromEntries(reached(BLOB_SCHEDULE)),
    },
    // anvil starts at `number`, but geth refuses any but 0. geth ignores the case of keys and keeps the last.
    number: header.number,
    Number: '0x0',
    timestamp: header.timestamp,
    coinbase: header.miner,
    gasLimit: header.gasLimit,
    baseFeePerGas: header.baseFeePerGas,
    // geth applies Shanghai and later only to blocks without difficulty.
    difficulty: '0x0',
    mixHash: randomnessOf(header),
  };
}

function anvilMembers(rules: Rules): object {
  const { hash: _, ...header } = rules.header;
  return {
    block: {
      number: header.number,
      beneficiary: header.miner,
      timestamp: header.timestamp,
      gas_limit: Number(header.gasLimit),
      basefee: Number(header.baseFeePerGas ?? 0),
      difficulty: header.difficulty,
      prevrandao: randomnessOf(rules.header),
      blob_excess_gas_and_price: {
        excess_blob_gas: Number(header.excessBlobGas ?? 0),
        blob_gasprice: Number(blobBaseFee(rules) ?? 1),
      },
      slot_num: Number(header.slotNumber ?? 0),
    },
    best_block_number: Number(header.number),
    // anvil looks for its best block among these.
    blocks: [{ header, transactions: [], ommers: [] }],
  };
}

const LAST_PRECOMPILE = 0x100n;

export const STATE_FORMATS = {
  genesis: {
    wrapper: { name: 'alloc', members: genesisMembers },
    includes: ({ exists }) => exists,
    nonce: hexNonce,
    storageName: 'storage',
  },
  anvil: {
    wrapper: { name: 'accounts', members: anvilMembers },
    includes: ({ exists }) => exists,
    nonce: String,
    storageName: 'storage',
  },
  overrides: {
    // An account that does not exist is blanked, to hide what the node has there. An override turns a precompile off.
    includes: ({ address, code }) => code !== '0x' || BigInt(address) === 0n || BigInt(address) > LAST_PRECOMPILE,
    nonce: hexNonce,
    storageName: 'state',
  },
} satisfies Record<string, StateFormat>;

export type StateFormatName = keyof typeof STATE_FORMATS;
