// Which addresses the chain treats specially, and whether a call to one can be trusted to do what the chain does.
import { describeChain } from '../chain/chains.js';
import { InputError } from '../chain/errors.js';
import { type Address, DELEGATION_PREFIX, type Hex } from '../chain/hex.js';
import type { Rules } from '../chain/rules/fork-rules.js';
import { P256_ADDRESS, reaches } from '../chain/rules/forks.js';
import { isLowAddress, nativeAt, nativeBehind } from '../chain/rules/native-code.js';
import { Role } from './engine/codes.js';
import { unsupportedPrecompile } from './errors.js';

/** What a session knows of an account's code. */
export interface CodeLookup {
  /** Whether an override names the account at all. As in geth, that makes a precompile an ordinary account. */
  isOverridden(address: Address): boolean;
  /** `code` is undefined if the account cannot be read. `isOwn` says that it is not the chain's. */
  lookUp(address: Address): { code: Hex | undefined; isOwn: boolean };
}

const mayHidePrecompile = ({ unlisted }: Rules, address: Address): boolean =>
  address === P256_ADDRESS ? unlisted.p256 : unlisted.low && isLowAddress(address);

const purposeOf = (rules: Rules, address: Address): string | undefined =>
  rules.precompiles[address] ?? nativeAt(rules.native, address)?.name;

/** `alternatives` are the other rules that the block may have. */
export function roleOf(rules: Rules, alternatives: readonly Rules[], address: Address): number {
  const purpose = purposeOf(rules, address);
  const disputed = alternatives.some((other) => purposeOf(other, address) !== purpose) ? Role.Disputed : 0;
  if (address in rules.precompiles) return Role.Precompile | Role.Warm | disputed;
  // EIP-3651 makes the coinbase warm.
  const isListed = rules.listedPrecompiles.includes(address);
  const isWarm = isListed || (address === rules.header.miner && reaches(rules.fork, 'shanghai'));
  const isWatched = isListed || purpose !== undefined || mayHidePrecompile(rules, address);
  return (isWarm ? Role.Warm : 0) | (isWatched ? Role.Watched : 0) | disputed;
}

/** EIP-7702: the account whose code runs in place of this code. */
export const delegateIn = (code: Hex | undefined): Address | undefined =>
  code?.length === 48 && code.startsWith(DELEGATION_PREFIX) ? (`0x${code.slice(8)}` as Address) : undefined;

/** What the chain runs at an address in place of its code, in words. An override of the code takes its place. */
function nativeCode(rules: Rules, state: CodeLookup, target: Address): string | undefined {
  const { code, isOwn } = state.lookUp(target);
  const routed = isOwn ? undefined : nativeAt(rules.native, target);
  if (routed) return routed.name;
  const isOverridden = state.isOverridden(target);
  if (!isOverridden && rules.listedPrecompiles.includes(target))
    return 'a precompile that the node lists and that is not known here';

  const delegate = reaches(rules.fork, 'prague') ? delegateIn(code) : undefined;
  const run = delegate ? state.lookUp(delegate) : { code, isOwn };
  if (delegate || (code ?? '0x') !== '0x')
    return run.isOwn ? undefined : nativeBehind(rules.native, run.code ?? '0x')?.name;
  // Higher up, contracts are common enough that an untracked account is the likelier cause.
  if (isOverridden || !mayHidePrecompile(rules, target) || (code === undefined && target > P256_ADDRESS))
    return undefined;
  return `which has no code and may be a precompile of chain ${describeChain(rules.chainId)}`;
}

/** Fails the whole call if running the target's code would not do what the chain does. No contract can catch that. */
export function checkTarget(rules: Rules, state: CodeLookup, target: Address): void {
  const native = nativeCode(rules, state, target);
  if (native) throw unsupportedPrecompile(target, native);
  const { code, isOwn } = state.lookUp(target);
  if (isOwn && reaches(rules.fork, 'prague') && code?.startsWith(DELEGATION_PREFIX) && !delegateIn(code)) {
    throw new InputError(
      'bad_delegation',
      `The code of ${target} begins with 0xef0100 but is not a delegation, which has exactly 20 more bytes. Correct its override.`,
    );
  }
}
