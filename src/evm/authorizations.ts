// EIP-7702: the delegations that a transaction sets before it runs.
import { RLP } from '@ethereumjs/rlp';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { type Address, DELEGATION_PREFIX, toBytes } from '../chain/hex.js';
import { type Authorization, type Call, NOBODY } from './call-params.js';
import { delegateIn } from './call-target.js';
import { SCHEDULES } from './engine/schedule.js';
import { recoverAddress } from './precompiles/signatures.js';
import type { Session } from './session.js';
import { MAX_NONCE } from './validity.js';

const MAGIC = Uint8Array.of(5);

/** Who has signed it, unless it is not valid on this chain. */
export function authorityOf(
  { chainId, address, nonce, yParity, r, s }: Authorization,
  chain: number,
): Address | undefined {
  if ((chainId !== 0n && chainId !== BigInt(chain)) || nonce >= MAX_NONCE) return undefined;
  const digest = keccak_256(Buffer.concat([MAGIC, RLP.encode([chainId, toBytes(address), nonce])]));
  return recoverAddress(digest, yParity, r, s, { lowS: true });
}

/** Skips each one that is not valid. False if the transaction runs out of gas for them. */
export function applyAuthorizations(session: Session, { from, to, value, authorizations = [] }: Call): boolean {
  const { runtime, code: codes } = session.engine;
  const prices = SCHEDULES[session.rules.fork];
  // From Amsterdam on, a transaction pays once for writing each account, and once for each new delegation.
  const written = new Set(value > 0n ? [from, to] : [from]);
  const delegating = new Set<Address>();
  for (const authorization of authorizations) {
    session.tick();
    const authority = authorityOf(authorization, session.rules.chainId);
    if (!authority) continue;
    const account = session.account(authority);
    runtime.warm(account);
    const code = session.codeOf(account);
    if ((code !== '0x' && !delegateIn(code)) || session.nonceOf(account) !== authorization.nonce) continue;

    const clears = authorization.address === NOBODY;
    const isNew = runtime.isEmpty(account) === 1;
    const isFirstDelegation = !clears && code === '0x' && !delegating.has(authority);
    const stateGas = (isNew ? prices.stateAccount : 0) + (isFirstDelegation ? prices.stateDelegation : 0);
    if (!runtime.chargeGas(BigInt(written.has(authority) ? 0 : prices.authorityWrite), BigInt(stateGas))) return false;
    written.add(authority);
    if (!clears || code !== '0x') delegating.add(authority);
    if (!isNew) runtime.addRefund(BigInt(prices.knownAuthorityRefund));
    runtime.raiseNonce(account);
    runtime.setCode(account, codes.add(clears ? '0x' : `${DELEGATION_PREFIX}${authorization.address.slice(2)}`));
  }
  return true;
}
