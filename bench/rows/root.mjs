// The storage root of sorted leaves. Each side is a new process that reads them from a file and times only its work.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { assetPath } from '../../dist/disk/assets.js';
import { inTurn, timeProgram } from '../harness.mjs';
import { hasPeer, runPeer } from '../peers.mjs';

const SIDE = assetPath('bench/rows/root-side.mjs');

/** Writes the workload's leaves to `path`, and has a peer confirm the root that evm-state is held to. */
export async function checkRoot(path, workload) {
  writeFileSync(path, workload.leaves());
  const peer = ['hash-builder', 'stacktrie'].find(hasPeer);
  if (peer) assert.equal((await runPeer(peer, path)).root, await workload.storageRoot(), `${peer} found another root`);
}

/** One run's seconds, of StackTrie alone unless `all` is set. A peer that is not built has NaN. */
export function timeRoots(path, expectedRoot, all) {
  const checked = (name, { root, seconds }) => {
    assert.equal(root, expectedRoot, `${name} found another root`);
    return seconds;
  };
  const peer = (name) => async () => (hasPeer(name) ? checked(name, await runPeer(name, path)) : Number.NaN);
  const ours = (mode) => async () =>
    checked(mode, JSON.parse((await timeProgram([process.execPath, SIDE, mode, path])).stdout));
  return inTurn(1, {
    stacktrie_s: peer('stacktrie'),
    ...(all && { pool_s: ours('pool'), hash_builder_s: peer('hash-builder'), thread_s: ours('thread') }),
  });
}

export function rootRatios({ pool_s, thread_s, stacktrie_s, hash_builder_s }) {
  const faster = Math.min(stacktrie_s, hash_builder_s);
  const figures = Number.isNaN(faster) ? { needs: 'Go and Rust' } : { stacktrie_s, hash_builder_s };
  return {
    root: { ratio: faster / pool_s, pool_s, ...figures },
    'root-one-thread': { ratio: faster / thread_s, thread_s, ...figures },
  };
}
