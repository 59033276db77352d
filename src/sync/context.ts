import { join } from 'node:path';
import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { type Chain, describeChain, knownChain, resolveChain } from '../chain/chains.js';
import { RefusedError, UnreachableError } from '../chain/errors.js';
import { headerFields, headerFromBlock } from '../chain/header.js';
import type { Address } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { assertProvable } from '../chain/rules/unprovable.js';
import { checkpointStore } from '../checkpoint/read/locate.js';
import { openRpc } from '../net/rpc/client.js';
import { type Rpc, readChainId, readFinalized, readHeight } from '../net/rpc/rpc.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { captureProofs } from '../proofs/capture.js';
import { assertSecondProvider } from '../proofs/confirm.js';
import { findRun } from '../runner/run.js';
import { openSource } from '../sources/open.js';
import type { Source, SourceName } from '../sources/source.js';
import type { Store } from '../store/store.js';
import type { SyncOptions } from './options.js';

/** What every step of one chain's sync works with. */
export interface SyncContext {
  options: SyncOptions;
  /** The database of the run, and the one that holds the checkpoints. */
  store: Store;
  destination: Store;
  chain: Chain;
  rpc: Rpc;
  confirmRpc?: Rpc;
  workDir: string;
  signal: AbortSignal;
  progress: Progress;
  /** Checks the chain of a node that was down when the context was opened. Otherwise it does nothing. */
  assertNode(): Promise<void>;
  /** Only a bundle that is to be published needs `extras`. */
  capture(accounts: readonly Address[], extras?: boolean): Promise<ProofBundle>;
  /** The newest block that counts as final. */
  finalHeight(): Promise<number>;
  source(name: SourceName): Promise<Source>;
}

/** What a mistyped key or path gives. Waiting does not mend those. */
const WRONG_URL = ['rpc_denied', 'bad_reply'];

/** With `mayWait`, a node that is down is no error where a checkpoint names the chain. */
export async function openContext(
  store: Store,
  options: SyncOptions,
  signal: AbortSignal,
  mayWait = false,
): Promise<SyncContext> {
  const { progress = SILENT, confirmations, parallelWorkers, fork } = options;
  assertSecondProvider(options.rpc, options.confirmRpc);
  const rpc = openRpc(options.rpc, { signal, progress });
  const confirmRpc = options.confirmRpc === undefined ? undefined : openRpc(options.confirmRpc, { signal, progress });
  const destination = await checkpointStore(store);
  const latest = await latestCheckpoint(destination);
  const askNode = async (): Promise<Chain> => {
    const served = await chainOf(store, rpc, latest, options);
    assertSameChain(destination, latest, served);
    return served;
  };
  let unchecked = false;
  const chain = await askNode().catch(async (error) => {
    const isDown = error instanceof UnreachableError && !WRONG_URL.includes(error.code);
    const recorded = mayWait && latest && isDown && (await recordedChain(store, latest, options));
    if (!recorded) throw error;
    unchecked = true;
    return recorded;
  });
  const source = (name: SourceName): Promise<Source> => {
    const endpoint = name === options.source ? options.endpoint : undefined;
    return openSource({ name, endpoint, rpc: options.rpc, confirmations, parallelWorkers }, chain);
  };
  // A missing key or a bad endpoint is reported now, not after hours of onboarding.
  await source(options.source ?? 'rpc');
  return {
    options,
    store,
    chain,
    rpc,
    confirmRpc,
    signal,
    progress,
    source,
    destination,
    workDir: join(store.home, 'work', store.database),
    async assertNode() {
      if (unchecked) await askNode();
      unchecked = false;
    },
    capture: (accounts, extras = false) => captureProofs(rpc, { accounts, confirmations, confirmRpc, extras, fork }),
    finalHeight: async () =>
      confirmations === undefined
        ? (await readFinalized(rpc, { signal })).number
        : (await readHeight(rpc)) - confirmations,
  };
}

/** Accounts that were imported, or that advance by refetching, have no run to name their chain. */
function assertSameChain(destination: Store, latest: Checkpoint | undefined, chain: Chain): void {
  const id = latest?.chain_id ?? chain.id;
  if (id === chain.id) return;
  throw new RefusedError(
    'wrong_chain',
    `The node serves chain ${describeChain(chain.id)}, but the checkpoints in the database ${destination.database} are of ${describeChain(id)}. Correct the endpoint, or use another database.`,
  );
}

/** What `chainOf` gives for a node on the checkpoint's chain, if the flags and the records are enough to tell. */
async function recordedChain(store: Store, latest: Checkpoint, options: SyncOptions): Promise<Chain | undefined> {
  const { chain = latest.chain_id, cancunTime } = options;
  if (options.chain !== undefined || knownChain(latest.chain_id) || cancunTime !== undefined)
    return resolveChain(chain, cancunTime);
  const run = await findRun(store);
  if (run || latest.cancun_time === undefined) return run?.chain;
  return resolveChain(chain, latest.cancun_time ?? 'never');
}

async function chainOf(store: Store, rpc: Rpc, latest: Checkpoint | undefined, options: SyncOptions): Promise<Chain> {
  const { chain, cancunTime } = options;
  const named = chain === undefined ? undefined : resolveChain(chain, cancunTime);
  const [id, run] = await Promise.all([readChainId(rpc), findRun(store)]);
  assertProvable(id);
  const expected = named ?? run?.chain;
  if (expected && expected.id !== id) {
    throw new RefusedError(
      'wrong_chain',
      `The node serves chain ${describeChain(id)}, but ${named ? '--chain says' : `the database ${store.database} is for`} ${describeChain(expected.id)}. Correct the endpoint, or use another --database.`,
    );
  }
  if (named) return named;
  if (knownChain(id) || cancunTime !== undefined) return resolveChain(id, cancunTime);
  if (run) return run.chain;
  if (latest?.cancun_time !== undefined) return resolveChain(id, latest.cancun_time ?? 'never');
  // The head's fields tell the rules from here on. Were they wrong for a replay, its proof would fail.
  const head = headerFromBlock(await rpc.request('eth_getBlockByNumber', ['latest', false]));
  return resolveChain(id, 'excessBlobGas' in headerFields(head.rlp) ? 0 : 'never');
}
