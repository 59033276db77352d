import { isDeepStrictEqual } from 'node:util';
import { readCheckpoints } from '../catalog/catalog.js';
import type { Entry } from '../catalog/entries.js';
import { MANIFEST_VERSION, type Manifest } from '../catalog/manifest.js';
import { forgetPacks } from '../catalog/packs.js';
import { dropCheckpointRows } from '../catalog/removal.js';
import { writeManifest } from '../catalog/write-manifest.js';
import { messageOf, VerificationError } from '../chain/errors.js';
import type { Progress } from '../chain/progress.js';
import { packCheckpoint } from '../checkpoint/build/pack.js';
import type { Unpacked } from '../checkpoint/build/verify-staged.js';
import { assertMatchesProofs, provenBundle } from '../checkpoint/read/verify.js';
import { encodeBundle, type ProofBundle, verifyBundle } from '../proofs/bundle.js';
import { assertRoom } from '../store/budget.js';
import type { Lock } from '../store/lock.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';

/** A checkpoint of version 1. One that an interrupted migration has `copied` may not have been checked yet. */
interface Old extends Omit<Entry, 'orphaned'> {
  copied: number;
}

const PARTITION = '({snapshot_id:String}, {chain_id:UInt64}, {number:UInt64}, {hash:String}, {sequence:UInt64})';

/** Stores each checkpoint of version 1 in packs, on top of the one before, and drops its row once the copy proves the same. */
export async function repackCheckpoints(store: Store, lock: Lock, progress: Progress): Promise<void> {
  const all = await store.rows<Old>(statement('migrate/version-1-checkpoints'));
  let previous: Manifest | undefined;
  for (const [done, { copied, ...key }] of all.entries()) {
    progress.step({ task: 'Migrating checkpoints', unit: 'checkpoints', done, total: all.length });
    const { manifest, bundle, bytes } = await readOld(store, key.snapshot_id);
    if (!copied) {
      // Hex digits take half their length as bytes.
      await assertRoom(store, bytes / 2);
      const packed = await packCheckpoint(store, manifest, bundle, previous);
      await lock.assertHeld();
      await writeManifest(store, packed.manifest, packed.proofs, previous);
    }
    previous = await readCopy(store, manifest, bundle).catch(async (error) => {
      if (error instanceof VerificationError) await dropCheckpointRows(store, [key.snapshot_id], lock);
      throw error;
    });
    await lock.assertHeld();
    await store.run(`ALTER TABLE checkpoints_v1 DROP PARTITION ${PARTITION}`, key);
  }
}

async function readOld(store: Store, id: string): Promise<{ manifest: Unpacked; bundle: ProofBundle; bytes: number }> {
  const read = (column: string): Promise<Buffer> =>
    store.bytes(`SELECT ${column} FROM checkpoints_v1 WHERE snapshot_id = {id:String} LIMIT 1 FORMAT RawBLOB`, { id });
  const [text, proofs] = await Promise.all([read('manifest'), read('proofs')]);
  const what = `The checkpoint ${id}`;
  try {
    const old = JSON.parse(text.toString()) as Unpacked;
    const accounts = old.accounts.map((account) => ({ ...account, storage: 'complete' as const }));
    const manifest = { ...old, version: MANIFEST_VERSION, accounts };
    const bundle = verifyBundle(JSON.parse(proofs.toString()), what);
    assertMatchesProofs(manifest, bundle, what);
    return { manifest, bundle, bytes: text.length + proofs.length };
  } catch (cause) {
    const removal = `evm-state sql --database ${store.database} "ALTER TABLE checkpoints_v1 DELETE WHERE snapshot_id = '${id}'"`;
    throw new VerificationError(
      'manifest_mismatch',
      `${what} is damaged, which stops the migration of its database. ${messageOf(cause)}\nTo go on without it, run this and then the command again: ${removal}`,
      { cause },
    );
  }
}

async function readCopy(store: Store, original: Unpacked, bundle: ProofBundle): Promise<Manifest> {
  forgetPacks();
  const [copy] = await readCheckpoints(store, [original.snapshot_id]);
  const isExact =
    copy &&
    isDeepStrictEqual(copy, { ...original, packs: copy.packs, orphaned: copy.orphaned }) &&
    isDeepStrictEqual(encodeBundle(await provenBundle(store, copy, true)), encodeBundle(bundle));
  if (isExact) return copy;
  throw new VerificationError(
    'manifest_mismatch',
    `The copy of the checkpoint ${original.snapshot_id} differs from its original, which is kept. Check ClickHouse's disk, then run the command again.`,
  );
}
