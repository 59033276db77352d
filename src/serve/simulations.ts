// The way to the methods that simulate. Their code is loaded when the first of them is asked for.
import type { CallRequest } from '../evm/simulate/requests.js';
import type { StateView } from '../state/state-view.js';
import type { BlockChoice } from './params.js';

interface Scope {
  view(choice?: BlockChoice | null): Promise<StateView>;
  signal(): AbortSignal | undefined;
}

export async function simulate(
  scope: Scope,
  block: BlockChoice | null | undefined,
  name: 'callInBlock' | 'estimateGas' | 'createAccessList' | 'simulateV1' | 'traceCall',
  request: CallRequest & { settings?: unknown },
): Promise<unknown> {
  const view = await scope.view(block);
  return (await import('../evm/simulate/requests.js'))[name](view, request, { signal: scope.signal });
}
