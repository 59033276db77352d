import { describeChain } from '../chain/chains.js';
import { InputError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import type { Rules } from '../chain/rules/fork-rules.js';
import { P256_ADDRESS, reaches } from '../chain/rules/forks.js';
import { isLowAddress, nativeAt, nativeBehind } from '../chain/rules/native-code.js';
import type { Overrides } from './call-params.js';
import type { CallState } from './call-state.js';
import { unsupportedPrecompile } from './errors.js';

/** What the chain runs at an address in place of its code, in words. An override of the code takes its place. */
async function nativeCode(rules: Rules, state: CallState, overrides: Overrides, target: Address) {
  const routed = overrides[target]?.code === undefined ? nativeAt(rules.native, target) : undefined;
  if (routed) return routed.name;
  // As in geth, any override makes a precompile an ordinary account.
  const overridden = overrides[target] !== undefined;
  if (!overridden && rules.listedPrecompiles.includes(target))
    return 'a precompile that the node lists and that is not known here';

  const stored = await state.storedCode(target);
  const delegate = reaches(rules.fork, 'prague') ? state.delegateOf(target) : undefined;
  const run = delegate ? await state.storedCode(delegate) : stored;
  if (delegate || (run ?? '0x') !== '0x') return run && nativeBehind(rules.native, run)?.name;
  const mayHide = target === P256_ADDRESS ? rules.unlisted.p256 : rules.unlisted.low && isLowAddress(target);
  // Higher up, contracts are common enough that an untracked account is the likelier cause.
  if (overridden || !mayHide || (stored === undefined && target > P256_ADDRESS)) return undefined;
  return `which has no code and may be a precompile of chain ${describeChain(rules.chainId)}`;
}

/** Fails the whole call if running the target's code would not do what the chain does. No contract can catch that. */
export async function checkTarget(
  rules: Rules,
  state: CallState,
  overrides: Overrides,
  target: Address,
): Promise<void> {
  // @ethereumjs/evm goes by the prefix alone, and would fail on the address.
  if (reaches(rules.fork, 'prague') && (await state.hasBrokenDelegation(target))) {
    throw new InputError(
      'bad_delegation',
      `The code of ${target} begins with 0xef0100 but is not a delegation, which has exactly 20 more bytes. Correct its override.`,
    );
  }
  const native = target in rules.precompiles ? undefined : await nativeCode(rules, state, overrides, target);
  if (native) throw unsupportedPrecompile(target, native);
}
