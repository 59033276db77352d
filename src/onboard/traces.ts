import { type Chain, knownChain } from '../chain/chains.js';
import { UnreachableError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { findUntraceable } from '../chain/rules/system-accounts.js';
import { Outage } from '../net/gate/retry.js';
import { hasPublicStateDiffs } from '../sources/portal/dataset.js';
import { PRESTATE_DIFF, parseBlockTrace } from '../sources/rpc/prestate.js';
import { fetchHeader, Unserved } from '../sources/rpc/traced-block.js';
import type { Source } from '../sources/source.js';
import type { ChainNode, OnboardContext } from './context.js';

const PROBE_PATIENCE_MS = 5000;
const NO_ACCOUNTS = new Set<Address>();

/** The node's traces cannot carry a run any further, though its proofs may. */
export class TracesUnusable extends UnreachableError {
  constructor(block: number, options?: ErrorOptions) {
    super('traces_unusable', `The node gives no usable trace of block ${block}.`, options);
  }
}

/** Whether the node gives a whole diff of this block, or of its newest final one if the block is still to come. */
export async function tracesFrom(context: ChainNode, block: number, mayRepeat = true): Promise<boolean> {
  const { rpc, chain } = context;
  const number = Math.max(Math.min(block, await context.finalHeight()), 1);
  const header = await fetchHeader({ rpc, chain, accounts: NO_ACCOUNTS, mayReorg: false }, number).catch((error) =>
    error instanceof Unserved ? undefined : Promise.reject(error),
  );
  if (!header) return false;
  const probe = context.probe({ patienceMs: PROBE_PATIENCE_MS });
  try {
    parseBlockTrace(await probe.request('debug_traceBlockByHash', [header.hash, PRESTATE_DIFF]), header, NO_ACCOUNTS);
    return true;
  } catch (error) {
    if (!(error instanceof UnreachableError)) throw error;
    // Some providers refuse a method with server errors. That differs from an outage in that other calls get through.
    return error instanceof Outage && mayRepeat && tracesFrom(context, block, false);
  }
}

/** The sources that could give these accounts' old blocks, as advice that completes "Give ...". */
export function sourceAdvice(chain: Chain, accounts: readonly Address[]): string {
  const substreams = `--source substreams${knownChain(chain.id) ? '' : " with a provider's --endpoint"}`;
  if (findUntraceable(chain, accounts)) return substreams;
  const portal = hasPublicStateDiffs(chain) ? '--source portal, which needs no key, ' : '';
  return `${portal}an archive node with the debug API as --rpc, or ${substreams}`;
}

/** The source that `--source` names; or else the node's traces, if they can show these accounts from `block` on. `hasTraces` spares the probe. */
export async function blockSource(
  context: OnboardContext,
  accounts: readonly Address[],
  block: number,
  hasTraces?: boolean,
): Promise<Source | undefined> {
  const isUsable =
    context.source || (!findUntraceable(context.chain, accounts) && (hasTraces ?? (await tracesFrom(context, block))));
  return isUsable ? context.openSource() : undefined;
}
