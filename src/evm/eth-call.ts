import type { Hex } from '../chain/hex.js';
import type { StateView } from '../state/state-view.js';
import { parseCall, parseOverrides } from './call-params.js';
import { RevertError } from './errors.js';
import type { Output } from './jobs.js';
import { type RunOptions, runJob } from './run.js';
import { ViewSource } from './view-source.js';

/**
 * eth_call on a view. `call` and `overrides` are the first and third JSON-RPC parameters, unchecked.
 * Throws `RevertError`, `UntrackedCallError` or another `EvmStateError`.
 */
export async function ethCall(view: StateView, call: unknown, overrides?: unknown, options?: RunOptions): Promise<Hex> {
  const input = { call: parseCall(call), overrides: overrides == null ? undefined : parseOverrides(overrides) };
  return dataOf(await runJob(ViewSource.of(view), { name: 'ethCall', input }, options));
}

export function dataOf({ reverted, data }: Output): Hex {
  if (reverted) throw new RevertError(data);
  return data;
}
