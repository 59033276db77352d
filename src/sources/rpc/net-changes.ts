import { type Changes, KIND } from '../../chain/block-state.js';
import { type Address, DELEGATION_PREFIX, type Hash, type Hex, ZERO_HASH } from '../../chain/hex.js';
import type { AccountDiff, BlockDiffs } from './prestate.js';

interface BlockFacts {
  /** Whether EIP-6780 applies to the block. */
  cancun: boolean;
  /** The code at the end of the block, for each of `accountsInDoubt`. */
  finalCode: ReadonlyMap<Address, Hex>;
}

export interface AccountChanges {
  deleted: boolean;
  /** Null marks a lost slot. */
  slots: Map<Hash, Hash | null>;
  balance?: bigint;
  nonce?: bigint;
  code?: Hex;
  unobserved: number;
}

export const noChanges = (deleted = false): AccountChanges => ({ deleted, slots: new Map(), unobserved: 0 });

const hasCode = (code: Hex | undefined): boolean => code !== undefined && code !== '0x';

/** Clients spell the end of an EIP-7702 delegation in three ways, one of them as a mere rise of the nonce. */
function mayClearDelegation({ pre, post }: AccountDiff): boolean {
  return pre?.code?.startsWith(DELEGATION_PREFIX) === true && post?.nonce !== undefined && post.code === undefined;
}

/** The accounts whose diffs cannot be read without knowing their code at the end of the block. */
export function accountsInDoubt(diffs: BlockDiffs): Address[] {
  const doubtful = (diff: AccountDiff) => !diff.post || mayClearDelegation(diff);
  return [...diffs].filter(([, history]) => history.some(doubtful)).map(([address]) => address);
}

/** Folds a block's transaction diffs into the final value of each changed key. */
export function netChanges(diffs: BlockDiffs, facts: BlockFacts) {
  return listChanges([...diffs].map(([address, history]) => [address, foldAccount(address, history, facts)]));
}

/** `lostSlots` are those whose writes the tracer dropped. They must be read from the block's state. */
export function listChanges(accounts: Iterable<[Address, AccountChanges]>) {
  const changes: Changes = { storage: [], balances: [], nonces: [], codes: [], deleted: [], unobserved: [] };
  const lostSlots: { address: Address; slot: Hash }[] = [];
  for (const [address, { deleted, slots, balance, nonce, code, unobserved }] of accounts) {
    if (deleted) changes.deleted.push(address);
    if (balance !== undefined) changes.balances.push({ address, balance });
    if (nonce !== undefined) changes.nonces.push({ address, nonce });
    if (code !== undefined) changes.codes.push({ address, code });
    if (unobserved) changes.unobserved.push({ address, kinds: unobserved });
    for (const [slot, value] of slots) {
      if (value === null) lostSlots.push({ address, slot });
      else changes.storage.push({ address, slot, value });
    }
  }
  return { changes, lostSlots };
}

function foldAccount(address: Address, history: AccountDiff[], { cancun, finalCode }: BlockFacts): AccountChanges {
  /** `pre` always repeats an account's code, so the next diff shows what a transaction left. */
  const codeAfter = (index: number): Hex => {
    const next = history[index + 1];
    const code = next ? (next.pre?.code ?? '0x') : finalCode.get(address);
    if (code === undefined) throw new Error(`The final code of ${address} was not read.`);
    return code;
  };

  let net = noChanges();
  for (const [index, diff] of history.entries()) {
    const { pre, post } = diff;
    if (post) {
      // Zero is never written into `post`: a cleared slot is in `pre` alone.
      for (const [slot] of pre?.storage ?? []) net.slots.set(slot, ZERO_HASH);
      for (const [slot, value] of post.storage) net.slots.set(slot, value);
      net.balance = post.balance ?? net.balance;
      net.nonce = post.nonce ?? net.nonce;
      net.code = post.code ?? net.code;
      if (mayClearDelegation(diff) && codeAfter(index) !== pre?.code) net.code = codeAfter(index);
      if (post.balance !== undefined) net.unobserved &= ~KIND.balance;
      if (post.nonce !== undefined) net.unobserved &= ~KIND.nonce;
      continue;
    }

    // "In `pre` only" claims a deletion, but tracers also say it after a SELFDESTRUCT that reverted or that EIP-6780
    // disarmed. Under that EIP only an account created by the same transaction can go, and it had no code or nonce.
    const indestructible = cancun && (hasCode(pre?.code) || Boolean(pre?.nonce));
    const code = codeAfter(index);
    if (!indestructible && !hasCode(code)) {
      net = noChanges(true);
      continue;
    }
    // The account lives and its `post` was dropped. `pre` still lists every slot that the transaction touched.
    for (const [slot] of pre?.storage ?? []) net.slots.set(slot, null);
    net = { ...net, balance: undefined, nonce: undefined, unobserved: KIND.balance | KIND.nonce };
    if (code !== (pre?.code ?? '0x')) net.code = code;
  }
  return net;
}
