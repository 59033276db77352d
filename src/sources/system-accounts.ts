import type { Changes } from '../chain/block-state.js';
import type { Chain } from '../chain/chains.js';
import { RefusedError } from '../chain/errors.js';
import type { Address, Hash } from '../chain/hex.js';
import { HISTORY, historySlot } from '../proofs/fork-reads.js';
import { pragueTimeOf } from '../proofs/fork-rules.js';

/** EIP-2935: before a block's transactions, a system call stores its parent's hash here. */
export const HISTORY_CONTRACT = HISTORY.address;

/** Contracts whose storage is written by system calls that no header field lets us repeat. */
const SYSTEM_WRITTEN: ReadonlyMap<string, string> = new Map([
  ['0x000f3df6d732807ef1319fb7b8bb8522d0beac02', 'the EIP-4788 beacon roots contract'],
  ['0x00000961ef480eb55e80d19ad83579a64c007002', 'the EIP-7002 withdrawal requests contract'],
  ['0x0000bbddc7ce488642fb579f8b00f3a590007251', 'the EIP-7251 consolidation requests contract'],
]);

/**
 * Refuses accounts whose storage cannot be rebuilt from transaction traces. Parlia makes none of these system calls.
 * Its fee pot and system contracts change balance and code outside traces, but a checkpoint takes those from the proof.
 */
export function assertTraceable(chain: Chain, accounts: readonly Address[]): void {
  const refused = chain.parlia ? undefined : accounts.find((address) => SYSTEM_WRITTEN.has(address));
  if (refused === undefined) return;
  throw new RefusedError(
    'system_account',
    `${refused} is ${SYSTEM_WRITTEN.get(refused)}. System calls write its storage, and the traces behind the rpc and ` +
      'portal sources do not show them. Use --source substreams or firehose, or leave the account out.',
  );
}

export interface HistoryHeader {
  number: number;
  timestamp: number;
  parentHash: Hash;
  /** Headers have it from Prague on. It decides on chains that are not built in. */
  requestsHash?: string | null;
}

/** Whether the history contract is known to have its code in every Prague block. Without code the call stores nothing. */
export const hasKnownHistory = (chain: Chain): boolean => pragueTimeOf(chain.id) !== undefined;

/**
 * The slot that EIP-2935 writes in this block: one from the first Prague block on, and none in the genesis block.
 * It precedes the block's transactions, none of which can write that storage.
 */
export function historyWrites(chain: Chain, header: HistoryHeader): Changes['storage'] {
  const pragueTime = pragueTimeOf(chain.id);
  const prague = pragueTime === undefined ? header.requestsHash != null : header.timestamp >= pragueTime;
  if (!prague || header.number === 0) return [];
  return [{ address: HISTORY_CONTRACT, slot: historySlot(header.number - 1), value: header.parentHash }];
}
