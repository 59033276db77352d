import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findCheckpoint } from '../catalog/catalog.js';
import type { Hash } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import type { ProviderOptions } from '../checkpoint/read/checkpoint-provider.js';
import { openCheckpointView } from '../checkpoint/read/checkpoint-view.js';
import { lease } from '../checkpoint/read/hold.js';
import { storedLogs } from '../events/stored/stored-logs.js';
import { MANIFEST_FILE } from '../export/export-manifest.js';
import type { RpcOptions } from '../net/rpc/client.js';
import { assertExpectedHash } from '../proofs/bundle.js';
import { type Observer, observedView } from '../state/observed-view.js';
import { type StateProvider, singleState } from '../state/provider.js';
import { type StateView, withFork } from '../state/state-view.js';
import type { Store } from '../store/store.js';
import { closeAndThrow } from './closable.js';

/** An export, one checkpoint under a lease for `purpose`, or every checkpoint that a database keeps. */
type Target =
  | { directory: string }
  // `meanwhile` is other start-up work, for the time in which the database confirms the lease.
  | { checkpoints: Store; id: string; purpose: string; meanwhile?(): unknown }
  | ({ checkpoints: Store } & Pick<ProviderOptions, 'id' | 'leaseMs' | 'pollMs'>);

export interface ViewOptions {
  /** The block's hash, from a source that you trust. A server then stays on that block. */
  expectedHash?: Hash;
  /** A JSON-RPC endpoint that proves what the state does not hold. */
  upstream?: string;
  /** The rules for calls, where they cannot be known: `prague`, `osaka` and so on. */
  fork?: string;
  progress?: Progress;
  /** Told of each read of a server's clients. */
  onRead?: Observer;
}

/** Whether a text names an export directory, and not a checkpoint. An export may be named like an id, but not `latest`. */
export function namesExport(target: string): boolean {
  if (/^latest$/i.test(target.trim())) return false;
  return !/^[0-9a-f]{0,32}$/i.test(target.trim()) || (target !== '' && existsSync(join(target, MANIFEST_FILE)));
}

async function upstreamAt(url: string, options: RpcOptions): Promise<(view: StateView) => StateView> {
  const rpc = (await import('../net/rpc/client.js')).openRpc(url, options);
  const { withUpstream } = await import('../state/upstream.js');
  return (view) => withUpstream(view, rpc);
}

/**
 * Opens state for `call`, `openState` and the server, and loads only the code for that kind of target. `close` ends
 * its leases and requests, and leaves the store open.
 */
export async function openTarget(target: Target, options: ViewOptions) {
  const { expectedHash, upstream, fork, progress = SILENT, onRead } = options;
  const closed = new AbortController();
  const extend = upstream === undefined ? undefined : await upstreamAt(upstream, { signal: closed.signal, progress });
  const wrap = (view: StateView): StateView => {
    const local = onRead ? observedView(view, onRead) : view;
    return withFork(extend?.(local) ?? local, fork);
  };
  let release: (() => Promise<void>) | undefined;

  async function findExpected(store: Store, id = 'latest') {
    const checkpoint = await findCheckpoint(store, id);
    assertExpectedHash(checkpoint.header, expectedHash);
    return checkpoint;
  }

  async function open(): Promise<StateProvider> {
    if ('directory' in target) {
      const { openExport } = await import('../export/read-export.js');
      const { viewOfExport } = await import('../export/export-view.js');
      const files = await openExport(target.directory, { expectedHash });
      return singleState({ view: wrap(await viewOfExport(files, progress)), finality: files.manifest.finality });
    }
    const store = target.checkpoints;
    if ('purpose' in target) {
      const checkpoint = await findExpected(store, target.id);
      // The proofs vouch for themselves, so they are read meanwhile. If both fail, the lease says why.
      const view = openCheckpointView(store, checkpoint);
      view.then(target.meanwhile).catch(() => {});
      ({ release } = await lease(store, checkpoint, target.purpose));
      return singleState({ view: wrap(await view), finality: checkpoint.finality }, storedLogs(store));
    }
    // Moving on would leave the expected block, so a hash holds the provider on the checkpoint that was checked.
    const id = expectedHash === undefined ? target.id : (await findExpected(store, target.id)).snapshot_id;
    const { CheckpointProvider } = await import('../checkpoint/read/checkpoint-provider.js');
    const provider = new CheckpointProvider(store, { ...target, id, wrap, progress });
    release = () => provider.close();
    await provider.start();
    return provider;
  }

  async function close(): Promise<void> {
    closed.abort();
    await release?.();
  }

  return { provider: await open().catch(closeAndThrow(close)), close, wrap };
}
