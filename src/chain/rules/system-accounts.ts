import type { BlockIdentity, Changes } from '../block-state.js';
import type { Chain } from '../chains.js';
import { RefusedError } from '../errors.js';
import type { Address } from '../hex.js';
import { HISTORY, historySlot } from './fork-reads.js';
import { forkTimeOf, systemAccountsOf } from './schedule.js';

/** EIP-2935: before a block's transactions, a system call stores its parent's hash here. */
export const HISTORY_CONTRACT = HISTORY.address;

export const findUntraceable = (chain: Chain, accounts: readonly Address[]) =>
  systemAccountsOf(chain.id).find(({ address, writes }) => writes === 'storage' && accounts.includes(address));

/**
 * Refuses accounts whose storage cannot be rebuilt from transaction traces. BSC has none: its
 * fee pot and system contracts change balance and code outside traces, but a checkpoint takes those from the proof.
 */
export function assertTraceable(chain: Chain, accounts: readonly Address[]): void {
  const refused = findUntraceable(chain, accounts);
  if (refused === undefined) return;
  throw new RefusedError(
    'system_account',
    `${refused.address} is ${refused.name}. System calls write its storage, and the traces behind the rpc and ` +
      'portal sources do not show them. Use --source substreams or firehose, or leave the account out.',
  );
}

interface HistoryHeader extends Omit<BlockIdentity, 'hash' | 'stateRoot'> {
  /** Headers have it from Prague on. It decides on chains that are not built in. */
  requestsHash?: string | null;
}

/** Whether the history contract is known to have its code in every Prague block. Without code the call stores nothing. */
export const hasKnownHistory = (chain: Chain): boolean => forkTimeOf(chain.id, 'prague') !== undefined;

/**
 * The slot that EIP-2935 writes in this block: one from the first Prague block on, and none in the genesis block.
 * It precedes the block's transactions, none of which can write that storage.
 */
export function historyWrites(chain: Chain, header: HistoryHeader): Changes['storage'] {
  const pragueTime = forkTimeOf(chain.id, 'prague');
  const prague = pragueTime === undefined ? header.requestsHash != null : header.timestamp >= pragueTime;
  if (!prague || header.number === 0) return [];
  return [{ address: HISTORY_CONTRACT, slot: historySlot(header.number - 1), value: header.parentHash }];
}
