import * as z from 'zod';
import { EvmStateError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { readCanonicalHash } from '../proofs/rpc.js';
import { PRESTATE_DIFF } from '../sources/rpc/prestate.js';
import type { Source } from '../sources/source.js';
import { assertTraceable } from '../sources/system-accounts.js';
import type { SyncContext } from './context.js';

const tracedSchema = z.array(z.object({ result: z.object({}) }));

/** The source that `--source` names; or else the node's traces, if they can show these accounts from `block` on. */
export async function blockSource(
  context: SyncContext,
  accounts: readonly Address[],
  block: number,
): Promise<Source | undefined> {
  const { options, rpc, chain, signal } = context;
  if (options.source) return context.source(options.source);
  const probed = Math.max(Math.min(block, await context.finalHeight()), 1);
  const hash = await readCanonicalHash(rpc, probed, signal);
  try {
    assertTraceable(chain, accounts);
    const traced =
      hash !== undefined &&
      tracedSchema.safeParse(await rpc.request('debug_traceBlockByHash', [hash, PRESTATE_DIFF])).success;
    return traced ? await context.source('rpc') : undefined;
  } catch (error) {
    // Providers refuse a method in many ways, with HTTP errors among them. The node has just answered another call.
    if (error instanceof EvmStateError) return undefined;
    throw error;
  }
}
