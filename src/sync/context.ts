import { join } from 'node:path';
import * as z from 'zod';
import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { assertSameChain } from '../catalog/write-manifest.js';
import { normalizeAccounts } from '../chain/accounts.js';
import { type Chain, knownChain, resolveChain, wrongChain } from '../chain/chains.js';
import { type ErrorCode, InputError, UnreachableError } from '../chain/errors.js';
import { headerFields } from '../chain/header.js';
import { SILENT } from '../chain/progress.js';
import { assertProvable } from '../chain/rules/unprovable.js';
import { parseInput } from '../chain/schemas.js';
import { checkpointStore } from '../checkpoint/read/checkpoint-store.js';
import { headerFromBlock } from '../net/rpc/block-header.js';
import { openRpc } from '../net/rpc/client.js';
import { type Rpc, readChainId, readFinal, requestBlock } from '../net/rpc/rpc.js';
import type { OnboardContext } from '../onboard/context.js';
import type { PeersContext } from '../onboard/snap/peers.js';
import { Capturer } from '../proofs/capture.js';
import { assertSecondProvider } from '../proofs/confirm.js';
import type { LightClient } from '../proofs/consensus/light-client.js';
import { askForForks } from '../proofs/node-config.js';
import { findRun, type RunRecord } from '../runner/run.js';
import { openSource } from '../sources/open.js';
import { completeAddresses } from '../state/account-state.js';
import type { Store } from '../store/store.js';
import type { SyncOptions } from './options.js';
import { holdingBlock } from './track/held-block.js';

/** What every step of one chain's sync works with. `store` is the database of the run. */
export interface SyncContext extends OnboardContext {
  /** The database that holds the checkpoints. */
  destination: Store;
  confirmRpc?: Rpc;
  /** Set under the sync's lock, before any capturer is made, where votes must prove each block. */
  lightClient?: LightClient;
  /** Checks the chain of a node that was down when the context was opened. Otherwise it does nothing. */
  assertNode(): Promise<void>;
}

/** What a mistyped key or path gives. Waiting does not mend those. */
const WRONG_URL: ErrorCode[] = ['rpc_denied', 'bad_reply'];

export type SyncMode = 'once' | 'track' | 'follow';

/** For a follower, a node that is down is no error where a checkpoint names the chain. */
export async function openContext(
  store: Store,
  options: SyncOptions,
  signal: AbortSignal,
  mode: SyncMode = 'once',
): Promise<SyncContext> {
  const { progress = SILENT, confirmations, parallelWorkers } = options;
  const given = options.accounts && normalizeAccounts(options.accounts);
  assertSecondProvider(options.rpc, options.confirmRpc);
  const client = openRpc(options.rpc, { signal, progress });
  const rpc = mode === 'track' ? holdingBlock(client) : client;
  const confirmRpc = options.confirmRpc === undefined ? undefined : openRpc(options.confirmRpc, { signal, progress });
  const workDir = join(store.home, 'work', store.database);
  const peers = await openPeers(options, { rpc, signal, progress, workDir });
  const destination = await checkpointStore(store);
  const latest = await latestCheckpoint(destination);
  // What `chainOf` and the first capture go on to ask comes in the same round trip as the chain id.
  if (mode === 'track') {
    readFinal(rpc, confirmations, signal).catch(() => {});
    if (!latest && options.chain === undefined) requestBlock(rpc, 'latest').catch(() => {});
    askForForks(rpc);
  }
  const askNode = async (): Promise<Chain> => {
    const served = await chainOf(store, rpc, latest, options);
    // Accounts that were imported, or that advance by refetching, have no run to name their chain.
    if (latest) await assertSameChain(destination, served.id, 'The node serves', latest);
    return served;
  };
  let unchecked = false;
  const chain = await askNode().catch(async (error) => {
    const isDown = error instanceof UnreachableError && !WRONG_URL.includes(error.code);
    const recorded =
      mode === 'follow' && latest && isDown && recordedChain(latest.chain_id, await findRun(store), latest, options);
    if (!recorded) throw error;
    unchecked = true;
    return recorded;
  });
  const source = { name: options.source ?? 'rpc', endpoint: options.source && options.endpoint };
  const open = () => openSource({ ...source, rpc: options.rpc, confirmations, parallelWorkers }, chain);
  // A missing key or a bad endpoint is reported now, not after hours of onboarding.
  await open();
  const { bootstrap, requireSlots, chunkBlocks, reorgLookback } = options;
  const context: SyncContext = {
    ...{ store, destination, chain, rpc, confirmRpc, signal, progress },
    ...{ workDir, peers, bootstrap, requireSlots, chunkBlocks, reorgLookback },
    listed: given ?? completeAddresses(latest?.accounts ?? []),
    source: options.source && source,
    openSource: open,
    probe: (limits) => openRpc(options.rpc, { ...limits, signal }),
    async assertNode() {
      if (unchecked) await askNode();
      unchecked = false;
    },
    capturer: () =>
      new Capturer(rpc, { confirmations, confirmRpc, lightClient: context.lightClient, extras: false }, progress),
    finalHeight: async () => (await readFinal(rpc, confirmations, signal)).number,
  };
  return context;
}

/** Only checks the enodes: a peer is dialled once there is work for it. */
async function openPeers({ peers = [], bootstrap, requireSlots }: SyncOptions, context: PeersContext) {
  if (bootstrap === 'snap' && (peers.length === 0 || requireSlots)) {
    const problem = requireSlots
      ? 'learns no raw slots. Drop it, or --require-slots'
      : 'needs a node. Give its enode as --peer';
    throw new InputError('bad_usage', `--bootstrap snap ${problem}.`);
  }
  const enodes = parseInput(z.array(z.string()), peers, 'The list of peers');
  return enodes.length > 0 ? new (await import('../onboard/snap/peers.js')).Peers(enodes, context) : undefined;
}

/** The chain of a node with this id, if the flags and the records are enough to tell. */
function recordedChain(id: number, run: RunRecord | undefined, latest: Checkpoint | undefined, options: SyncOptions) {
  const { chain, cancunTime } = options;
  if (chain !== undefined || knownChain(id) || cancunTime !== undefined) return resolveChain(chain ?? id, cancunTime);
  if (run || latest?.cancun_time === undefined) return run?.chain;
  return resolveChain(id, latest.cancun_time ?? 'never');
}

async function chainOf(store: Store, rpc: Rpc, latest: Checkpoint | undefined, options: SyncOptions): Promise<Chain> {
  const { chain, cancunTime } = options;
  const named = chain === undefined ? undefined : resolveChain(chain, cancunTime);
  const [id, run] = await Promise.all([readChainId(rpc), findRun(store)]);
  assertProvable(id);
  const expected = named ?? run?.chain;
  if (expected && expected.id !== id) {
    const whose = named ? '--chain says' : `the database ${store.database} is for`;
    throw wrongChain('The node serves', id, whose, expected.id, 'Correct the endpoint, or use another --database.');
  }
  const recorded = recordedChain(id, run, latest, options);
  if (recorded) return recorded;
  // The head's fields tell the rules from here on. Were they wrong for a replay, its proof would fail.
  const head = headerFromBlock(await requestBlock(rpc, 'latest'));
  return resolveChain(id, 'excessBlobGas' in headerFields(head.rlp) ? 0 : 'never');
}
