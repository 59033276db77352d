import { EventEmitter, once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { secp256k1 } from '@noble/curves/secp256k1.js';
import { InputError, messageOf } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { packageVersion } from '../../disk/assets.js';
import { unlessRefused } from '../../net/gate/retry.js';
import { type Enode, parseEnode } from '../../net/p2p/enode.js';
import { Peer } from '../../net/p2p/peer.js';
import { NoPeer, PeerFailed, PeerLied, PeerLost } from '../../net/p2p/peer-failed.js';
import { LAG_PATIENCE_MS, readCanonicalHash } from '../../net/rpc/rpc.js';
import type { OnboardContext } from '../context.js';
import { WindowMoved } from '../storage-fetcher.js';

const MOST_PEERS = 16;
/** A reply's size follows the peer's speed, so that one takes a few seconds at most. Nodes send no more than `most`. */
const REPLY_BYTES = { least: 16 << 10, first: 64 << 10, most: 2 << 20 };
const REPLY_MS = { quick: 1000, slow: 4000 };
/** A node takes one connection in this time from a public address. A peer that keeps failing rests twice as long each time. */
const REST_MS = { least: 31_000, most: 600_000 };
const REDIAL_MS = [1000, 5000, REST_MS.least];
/** Longer than the time between a follower's checkpoints, by default. */
const IDLE_MS = 90_000;
const LAG_POLL_MS = 250;
/** So many fresh blocks in a row without their state show that a peer serves none. */
const MISSED_BLOCKS = 3;
/** An honest node cuts its reply short, even to nothing, when a block arrives meanwhile. But not for this long. */
const FRUITLESS = { patienceMs: 20_000, pauseMs: 50 };

export type PeersContext = Pick<OnboardContext, 'rpc' | 'signal' | 'progress' | 'workDir'>;

/** The block whose state is asked for. Each attempt at a block has an object of its own. */
export interface Target {
  header: Header;
}

/** A request that may bring about so many bytes. It gives nothing if the peer lacks the state. */
type Request<Reply> = (peer: Peer, bytes: number) => Promise<Reply | undefined>;

interface Connection {
  peer: Peer;
  since: number;
  isBusy: boolean;
  hasServed: boolean;
  bytes: number;
  missed: Target[];
  fruitlessSince?: number;
}

interface Member {
  enode: Enode;
  connection?: Connection;
  isDialling: boolean;
  trouble?: string;
  failures: number;
  dialAt: number;
}

/** The peers that the user has named. They are dialled when there is work, and each gets one request at a time. */
export class Peers {
  requests = 0;
  readonly #members: Member[];
  readonly #events = new EventEmitter().setMaxListeners(0);
  #secretKey: Promise<Uint8Array> | undefined;
  #idle: NodeJS.Timeout | undefined;
  #asking = 0;
  #told = '';

  constructor(
    lists: readonly string[],
    private readonly context: PeersContext,
  ) {
    const enodes = lists.flatMap((list) => list.split(','));
    if (enodes.length > MOST_PEERS)
      throw new InputError('bad_peer', `Give at most ${MOST_PEERS} peers, and not ${enodes.length}.`);
    const byId = new Map(enodes.map(parseEnode).map((enode) => [enode.id.toString('hex'), enode]));
    this.#members = Array.from(byId.values(), (enode) => ({ enode, isDialling: false, failures: 0, dialAt: 0 }));
    context.signal.addEventListener('abort', () => this.#hangUp());
  }

  /** How many tasks keep every peer busy while replies are checked. */
  get lanes(): number {
    return this.#members.length + 2;
  }

  /** Why no peer can be used, if none can. */
  obstacle(): Promise<string | undefined> {
    return this.#active(() => this.#until(() => this.#members.find(({ connection }) => connection))).then(
      () => undefined,
      (error) => (error instanceof NoPeer ? error.message : Promise.reject(error)),
    );
  }

  /**
   * Sends a request to a free peer, which is free again while `check` judges the reply. If either blames the peer, that
   * is dropped and another is asked. If `check` gives nothing, the request is repeated.
   */
  ask<Reply, Result>(target: Target, request: Request<Reply>, check: (reply: Reply) => Promise<Result | undefined>) {
    return this.#active(async (): Promise<Result> => {
      for (;;) {
        const { member, connection } = await this.#until(() => this.#lease());
        try {
          const reply = await this.#request(connection, target, request).finally(() => {
            connection.isBusy = false;
            this.#events.emit('change');
          });
          const result = await check(reply);
          if (result !== undefined) {
            Object.assign(connection, { hasServed: true, fruitlessSince: undefined });
            member.failures = 0;
            return result;
          }
          connection.fruitlessSince ??= Date.now();
          if (Date.now() - connection.fruitlessSince > FRUITLESS.patienceMs)
            throw new PeerFailed(`has sent next to nothing for ${FRUITLESS.patienceMs / 1000} s`);
          await sleep(FRUITLESS.pauseMs, undefined, { signal: this.context.signal });
        } catch (error) {
          if (!(error instanceof PeerFailed)) throw error;
          if (member.connection === connection) this.#drop(member, connection, error);
        }
      }
    });
  }

  /** A note that a follower would otherwise repeat at each checkpoint. */
  tell(message: string): void {
    if (message !== this.#told) this.context.progress.note(message);
    this.#told = message;
  }

  async #active<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#asking++;
    clearTimeout(this.#idle);
    return work().finally(() => {
      if (--this.#asking === 0) this.#idle = setTimeout(() => this.#hangUp(), IDLE_MS).unref();
    });
  }

  /** Peers take turns, so a repeated request goes to another if there is one. */
  #lease(): { member: Member; connection: Connection } | undefined {
    const members = this.#members;
    const member = members.find(({ connection }) => connection?.isBusy === false);
    if (!member?.connection) return undefined;
    members.push(...members.splice(members.indexOf(member), 1));
    member.connection.isBusy = true;
    return { member, connection: member.connection };
  }

  /** Dials the peers that are due, and waits until `find` gives something or no peer is left. */
  async #until<Found>(find: () => Found | undefined): Promise<Found> {
    const { signal } = this.context;
    const isDown = ({ connection, isDialling }: Member): boolean => !connection && !isDialling;
    for (;;) {
      signal.throwIfAborted();
      for (const member of this.#members) if (isDown(member) && member.dialAt <= Date.now()) this.#dial(member, [0]);
      const found = find();
      if (found) return found;
      if (this.#members.every(isDown)) throw new NoPeer(this.#members.map(({ trouble }) => trouble).join('; '));
      await once(this.#events, 'change', { signal });
    }
  }

  async #request<Reply>(connection: Connection, target: Target, request: Request<Reply>): Promise<Reply> {
    const { peer } = connection;
    const { number, hash } = target.header;
    const { signal } = this.context;
    const deadline = performance.now() + LAG_PATIENCE_MS;
    for (let hasBlock = false; !connection.missed.includes(target); ) {
      const sent = performance.now();
      this.requests++;
      const reply = await request(peer, connection.bytes);
      if (reply) {
        const ms = performance.now() - sent;
        const factor = ms < REPLY_MS.quick ? 2 : ms > REPLY_MS.slow ? 0.5 : 1;
        connection.bytes = Math.min(Math.max(factor * connection.bytes, REPLY_BYTES.least), REPLY_BYTES.most);
        connection.missed = [];
        return reply;
      }
      // An empty reply does not say whether the state is gone or still to come. The block may have come since, too.
      if (!hasBlock) hasBlock = await peer.hasBlock(hash);
      else if (connection.missed.push(target) >= MISSED_BLOCKS)
        throw new PeerFailed(`has block ${number}, but does not serve its state (it may be syncing, or --rpc may lag)`);
      if (!hasBlock && performance.now() > deadline)
        throw new PeerFailed(`does not have block ${number} (it is behind --rpc, or on another fork)`);
      await sleep(LAG_POLL_MS, undefined, { signal });
    }
    throw new WindowMoved(`The peers no longer serve the state of block ${number}. Try again.`);
  }

  #drop(member: Member, { peer, hasServed, since }: Connection, error: PeerFailed): void {
    peer.close(error);
    member.connection = undefined;
    const mayReturn = error instanceof PeerLost && (hasServed || Date.now() - since > REST_MS.least);
    if (mayReturn) this.#dial(member, REDIAL_MS);
    else this.#rest(member, error);
    this.#events.emit('change');
  }

  #rest(member: Member, error: PeerFailed): void {
    const restMs = Math.min(REST_MS.least * 2 ** member.failures++, REST_MS.most);
    member.dialAt = error instanceof PeerLied ? Number.POSITIVE_INFINITY : Date.now() + restMs;
    const trouble = `the peer at ${member.enode.name} ${messageOf(error)}`;
    const hasOthers = this.#members.some((other) => other !== member && (other.connection || other.isDialling));
    if (hasOthers && trouble !== member.trouble)
      this.context.progress.note(`Going on with the other peers: ${trouble}.`);
    member.trouble = trouble;
  }

  /** Tries after each of these pauses. A failure that is not the peer's reaches all who wait. */
  #dial(member: Member, pauses: readonly number[]): void {
    const dial = async (): Promise<void> => {
      for (const [at, pause] of pauses.entries()) {
        await sleep(pause, undefined, { signal: this.context.signal });
        try {
          const peer = await this.#connect(member.enode);
          const fresh = { isBusy: false, hasServed: false, bytes: REPLY_BYTES.first, missed: [] };
          member.connection = { ...fresh, peer, since: Date.now() };
          return;
        } catch (error) {
          if (!(error instanceof PeerFailed)) throw error;
          if (at === pauses.length - 1 || !(error instanceof PeerLost)) return this.#rest(member, error);
        }
      }
    };
    const settle = (event: 'change' | 'error', error?: unknown): void => {
      member.isDialling = false;
      if (this.#events.listenerCount(event) > 0) this.#events.emit(event, error);
    };
    member.isDialling = true;
    dial().then(
      () => settle('change'),
      (error) => settle('error', error),
    );
  }

  async #connect(enode: Enode): Promise<Peer> {
    const { rpc, signal, workDir } = this.context;
    this.#secretKey ??= stableKey(workDir);
    this.#secretKey.catch(() => {
      this.#secretKey = undefined;
    });
    const identity = { secretKey: await this.#secretKey, clientName: `evm-state/v${packageVersion()}` };
    // Some providers have pruned it. A peer of another chain then shows by the blocks that it lacks.
    const genesis = await unlessRefused(readCanonicalHash(rpc, 0, signal));
    signal.throwIfAborted();
    const peer = new Peer(enode, identity, genesis);
    const abandon = (): void => peer.close(signal.reason);
    signal.addEventListener('abort', abandon);
    try {
      await peer.ready;
      return peer;
    } catch (error) {
      peer.close(error);
      throw error;
    } finally {
      signal.removeEventListener('abort', abandon);
    }
  }

  #hangUp(): void {
    for (const member of this.#members) {
      member.connection?.peer.close(this.context.signal.reason);
      member.connection = undefined;
    }
  }
}

/** The key by which peers know this database, so that an operator can trust it. It guards nothing else. */
async function stableKey(workDir: string): Promise<Uint8Array> {
  const path = join(workDir, 'peer-key');
  const kept = Buffer.from((await readFile(path, 'utf8').catch(() => '')).trim(), 'hex');
  if (secp256k1.utils.isValidSecretKey(kept)) return kept;
  const key = Buffer.from(secp256k1.utils.randomSecretKey());
  await mkdir(workDir, { recursive: true });
  await writeFile(path, key.toString('hex'), { mode: 0o600 });
  return key;
}
