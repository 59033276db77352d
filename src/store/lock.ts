import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import lockfile from 'proper-lockfile';
import { codeOf, RefusedError } from '../chain/errors.js';
import { isRunning } from '../disk/pid.js';
import { assertOwner } from './owner.js';
import { ensureSchema } from './schema.js';
import type { Store } from './store.js';

/** What each lock of a database admits one of. */
const HOLDERS = {
  writer: 'writing blocks to',
  history: 'reading or trimming the block history of',
  publisher: 'publishing or pruning checkpoints in',
  sync: 'syncing',
  migration: 'migrating',
} as const;

/** How long a run waits for the history lock, which a checkpoint holds while it is built from the run's blocks. */
export const BUILD_WAIT_MS = 3600_000;

/** A holder that has not touched its lock for this long is taken to be dead. */
const STALE_MS = 10_000;

export interface Lock {
  /** Tells this holder from every other. */
  token: string;
  /** Aborted once the lock is known to be lost. */
  signal: AbortSignal;
  /** Checks the lock and the database's owner. Call it right before each step that cannot be undone. */
  assertHeld(): Promise<void>;
  /** Checks the lock alone, without a query. */
  assertHeldLocally(): void;
}

const lockPath = ({ home, database }: Store, kind: string): string => join(home, 'locks', `${database}.${kind}`);

interface Holder {
  token: string;
  host: string;
  pid: number;
}

/** The tokens of this process. A restarted container finds its own pid in the lock that it left. */
const ownTokens = new Set<string>();

/** The locks that each handle holds. */
const heldThrough = new WeakMap<Store, number>();
const count = (store: Store, change: number): void =>
  void heldThrough.set(store, (heldThrough.get(store) ?? 0) + change);

/** As `withLock`, in a database that is created if need be. */
export async function withSchemaAndLock<T>(
  store: Store,
  kind: keyof typeof HOLDERS,
  work: (lock: Lock) => Promise<T>,
): Promise<T> {
  if (!heldThrough.get(store)) await ensureSchema(store);
  return withLock(store, kind, work);
}

/** Runs `work` as the only holder of one of a database's locks. A held lock is waited for up to `waitMs`. */
export async function withLock<T>(
  store: Store,
  kind: keyof typeof HOLDERS,
  work: (lock: Lock) => Promise<T>,
  waitMs = 0,
): Promise<T> {
  // Inside another lock the owner has been checked, and `assertHeld` checks it again. Blocks are written without that.
  if (kind === 'writer' || !heldThrough.get(store)) await assertOwner(store);
  await mkdir(join(store.home, 'locks'), { recursive: true });
  const path = lockPath(store, kind);
  const activity = `${HOLDERS[kind]} the database ${store.database}`;
  const lost = new AbortController();
  const lose = (): void =>
    lost.abort(
      new RefusedError(
        'lock_lost',
        `This process lost its lock for ${activity}, probably after a long pause, and has stopped. Run the command again.`,
      ),
    );
  const release = await acquire(path, activity, waitMs, lose);
  const self: Holder = { token: randomUUID(), host: hostname(), pid: process.pid };
  const assertHeldLocally = (): void => {
    if (readHolder(path)?.token !== self.token) lose();
    lost.signal.throwIfAborted();
  };
  try {
    ownTokens.add(self.token);
    count(store, 1);
    writeFileSync(path, JSON.stringify(self));
    const assertHeld = (): Promise<void> => assertOwner(store).then(assertHeldLocally);
    return await work({ token: self.token, signal: lost.signal, assertHeld, assertHeldLocally }).catch((error) => {
      // What a successor has changed meanwhile would otherwise be reported as damage or a mismatch.
      assertHeldLocally();
      throw error;
    });
  } finally {
    ownTokens.delete(self.token);
    count(store, -1);
    // Releasing removes the lock's directory, which by now may be a successor's.
    const holder = readHolder(path);
    if (!holder || holder.token === self.token) {
      rmSync(path, { force: true });
      await release().catch(() => {});
    }
  }
}

async function acquire(path: string, activity: string, waitMs: number, lose: () => void): Promise<() => Promise<void>> {
  const started = Date.now();
  for (;;) {
    try {
      return await lockfile.lock(path, { realpath: false, stale: STALE_MS, update: 1000, onCompromised: lose });
    } catch (error) {
      if (codeOf(error) !== 'ELOCKED') throw error;
    }
    const holder = readHolder(path);
    const local = isLocal(holder);
    if (local && !isRunning(holder.pid)) {
      rmSync(path, { force: true });
      rmSync(`${path}.lock`, { recursive: true, force: true });
      continue;
    }
    // A holder that cannot be seen from here may be dead, so its lock is given the time to go stale.
    if (Date.now() - started >= (local ? waitMs : Math.max(waitMs, STALE_MS + 2000))) {
      throw new RefusedError(
        'locked',
        `Another process${holder ? ` (pid ${holder.pid} on ${holder.host})` : ''} is ${activity}. Wait for it to end, or stop it.`,
      );
    }
    await sleep(50);
  }
}

const isLocal = (holder: Holder | undefined): holder is Holder =>
  holder?.host === hostname() && (holder.pid !== process.pid || ownTokens.has(holder.token));

/** Whether a live process holds the lock now. */
export async function isLocked(store: Store, kind: keyof typeof HOLDERS): Promise<boolean> {
  const path = lockPath(store, kind);
  const holder = readHolder(path);
  return isLocal(holder) ? isRunning(holder.pid) : lockfile.check(path, { realpath: false, stale: STALE_MS });
}

function readHolder(path: string): Holder | undefined {
  try {
    return JSON.parse(readFileSync(path, 'utf8')) as Holder;
  } catch {
    return undefined;
  }
}
