// The way to the methods that simulate. Their code is loaded when the first of them is asked for.
import type { CallRequest } from '../../evm/simulate/requests.js';
import type { BlockChoice } from './params.js';
import type { RequestScope } from './scope.js';

export async function simulate(
  scope: RequestScope,
  block: BlockChoice | null | undefined,
  name: 'callInBlock' | 'estimateGas' | 'createAccessList' | 'simulateV1' | 'traceCall',
  request: CallRequest & { settings?: unknown },
): Promise<unknown> {
  const view = await scope.view(block);
  return (await import('../../evm/simulate/requests.js'))[name](view, request, { signal: scope.signal });
}
