import * as z from 'zod';
import { RefusedError, UnreachableError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { readCanonicalHash } from '../proofs/rpc.js';
import { Outage } from '../sources/gate/retry.js';
import { openRpc } from '../sources/rpc/client.js';
import { PRESTATE_DIFF } from '../sources/rpc/prestate.js';
import type { Source } from '../sources/source.js';
import { assertTraceable } from '../sources/system-accounts.js';
import type { SyncContext } from './context.js';

const PROBE_PATIENCE_MS = 5000;
const tracedSchema = z.array(z.object({ result: z.object({}) }));

/** Whether the node traces this block, or its newest final one if the block is still to come. */
export async function tracesFrom(context: SyncContext, block: number, mayRepeat = true): Promise<boolean> {
  const { options, rpc, signal } = context;
  const hash = await readCanonicalHash(rpc, Math.max(Math.min(block, await context.finalHeight()), 1), signal);
  const probe = openRpc(options.rpc, { signal, patienceMs: PROBE_PATIENCE_MS });
  try {
    return (
      hash !== undefined &&
      tracedSchema.safeParse(await probe.request('debug_traceBlockByHash', [hash, PRESTATE_DIFF])).success
    );
  } catch (error) {
    if (!(error instanceof UnreachableError)) throw error;
    // Some providers refuse a method with server errors. That differs from an outage in that other calls get through.
    return error instanceof Outage && mayRepeat && tracesFrom(context, block, false);
  }
}

/** The source that `--source` names; or else the node's traces, if they can show these accounts from `block` on. */
export async function blockSource(
  context: SyncContext,
  accounts: readonly Address[],
  block: number,
): Promise<Source | undefined> {
  if (context.options.source) return context.source(context.options.source);
  try {
    assertTraceable(context.chain, accounts);
  } catch (error) {
    if (error instanceof RefusedError) return undefined;
    throw error;
  }
  return (await tracesFrom(context, block)) ? context.source('rpc') : undefined;
}
