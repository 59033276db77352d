// Requests to a running follower, as files in the home that owns its database. Whoever may write there needs no token.
import { mkdir, readdir, readFile, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import {
  BudgetError,
  detailsOf,
  type ErrorCode,
  type ErrorDetails,
  EvmStateError,
  InputError,
  messageOf,
  RefusedError,
  UnreachableError,
  VerificationError,
} from '../../chain/errors.js';
import { type Hex, randomId } from '../../chain/hex.js';
import { redact } from '../../chain/secrets.js';
import { replaceFile } from '../../disk/output-file.js';
import { RevertError } from '../../evm/errors.js';
import type { Store } from '../../store/store.js';
import type { Request } from './errand.js';

/** A reply that nobody has collected by then was for a command that has been stopped. */
const UNCOLLECTED_MS = 24 * 3600_000;
/** A waiting command keeps renewing its request. One that has been stopped must not be obeyed by a follower days later. */
const LAPSE_MS = 10_000;
const CLASSES = [InputError, VerificationError, RefusedError, UnreachableError, BudgetError];

interface SentError extends ErrorDetails {
  kind: number;
  code: ErrorCode;
  message: string;
  reverted?: Hex;
}

function sendErrors(_key: string, value: unknown): unknown {
  if (!(value instanceof Error)) return value;
  const own = value instanceof EvmStateError && { code: value.code, ...detailsOf(value) };
  const kind = CLASSES.findIndex((kind) => value instanceof kind);
  const reverted = value instanceof RevertError ? value.data : undefined;
  return { sent_error: { kind, ...own, message: redact(messageOf(value)), reverted } };
}

function reviveErrors(_key: string, value: { sent_error?: SentError } | null): unknown {
  if (!value?.sent_error) return value;
  const { kind, code, message, reverted, ...details } = value.sent_error;
  const Kind = CLASSES[kind];
  return reverted ? new RevertError(reverted) : Kind ? new Kind(code, message, details) : new Error(message);
}

export class Mailbox {
  readonly #folder: string;

  constructor({ home, database }: Store) {
    this.#folder = join(home, 'requests', database);
  }

  /** Gives the request's id. Ids sort by their age. */
  async post(request: Request): Promise<string> {
    const id = `${Date.now()}-${randomId()}`;
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(this.#path(id, 'request'), JSON.stringify(request));
    return id;
  }

  /** Says whether the request is still there. */
  renew(id: string): Promise<boolean> {
    const now = new Date();
    return utimes(this.#path(id, 'request'), now, now).then(
      () => true,
      () => false,
    );
  }

  withdraw(id: string): Promise<void> {
    return rm(this.#path(id, 'request'), { force: true });
  }

  /** The reply, if it has come. A failure is thrown. */
  async collect<Result>(id: string): Promise<Result | undefined> {
    const text = await readFile(this.#path(id, 'reply'), 'utf8').catch(() => undefined);
    if (text === undefined) return undefined;
    await rm(this.#path(id, 'reply'));
    const reply = JSON.parse(text, reviveErrors) as Result | Error;
    if (reply instanceof Error) throw reply;
    return reply;
  }

  /** The oldest request that has no reply yet, and whose sender still waits. */
  async next(): Promise<{ id: string; request: Request } | undefined> {
    for (const name of (await readdir(this.#folder).catch(() => [])).sort()) {
      const [, id = '', posted, kind] = /^((\d+)-\w+)\.(request|reply)$/.exec(name) ?? [];
      if (kind === 'reply' && Date.now() - Number(posted) > UNCOLLECTED_MS)
        await rm(this.#path(id, kind), { force: true });
      if (kind !== 'request') continue;
      const renewed = await stat(this.#path(id, kind)).catch(() => undefined);
      if (renewed && Date.now() - renewed.mtimeMs > LAPSE_MS) await this.withdraw(id);
      const text = await readFile(this.#path(id, kind), 'utf8').catch(() => undefined);
      if (text !== undefined) return { id, request: JSON.parse(text) as Request };
    }
  }

  async answer(id: string, reply: unknown): Promise<void> {
    await replaceFile(this.#path(id, 'reply'), JSON.stringify(reply, sendErrors));
    await this.withdraw(id);
  }

  #path(id: string, kind: string): string {
    return join(this.#folder, `${id}.${kind}`);
  }
}
