// One RLPx connection, from the dialling side: the handshake, then the messages of the base protocol.
import { connect, type Socket } from 'node:net';
import { type Input, RLP } from '@ethereumjs/rlp';
import { codeOf } from '../../chain/errors.js';
import { type Enode, idOf } from './enode.js';
import { type Frame, Frames } from './frames.js';
import { beginHandshake, packetSize } from './handshake.js';
import { malformed, PeerFailed, PeerLost } from './peer-failed.js';
import { RlpReader } from './rlp-reader.js';

/** Who dials. */
export interface Identity {
  secretKey: Uint8Array;
  clientName: string;
}

export type Capability = [name: string, version: number];

export interface Listener {
  /** Gives the capabilities to answer the peer's with, or throws. */
  onHello(offered: Capability[]): Capability[];
  /** A message of a capability. `read` gives its fields, unless it has more than `most` bytes. */
  onMessage(code: number, read: (most: number) => RlpReader): void;
  onEnd(error: unknown): void;
}

const [HELLO, DISCONNECT, PING, PONG] = [0, 1, 2, 3];
export const FIRST_CAPABILITY_CODE = 0x10;
const P2P_VERSION = 5;
const MOST_HELLO_BYTES = 2048;
/** Our own messages are small, so this much piles up only for a peer that asks and does not read. */
const MOST_UNSENT_BYTES = 1 << 20;
const REASON = { uselessPeer: 3, tooManyPeers: 4, alreadyConnected: 5, quitting: 8 };

export class Session {
  readonly #socket: Socket;
  #frames: Frames | undefined;
  #isGreeted = false;
  #hasEnded = false;

  constructor(
    enode: Enode,
    private readonly identity: Identity,
    private readonly listener: Listener,
  ) {
    this.#socket = connect({ host: enode.host, port: enode.port, noDelay: true }).on('error', () => {});
    this.#run(enode).catch((error) => this.end(error));
  }

  send(code: number, fields: Input): void {
    const frames = this.#frames;
    if (!frames || !this.#socket.writable) return;
    const payload = RLP.encode(fields);
    this.#socket.write(frames.encode(code, this.#isGreeted ? frames.compress(payload) : payload));
  }

  /** Says goodbye, and tells the listener why. The socket no longer keeps the process alive. */
  end(error: unknown): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.send(DISCONNECT, [error instanceof PeerFailed ? REASON.uselessPeer : REASON.quitting]);
    // What the system has taken already still goes out.
    this.#socket.destroy();
    this.listener.onEnd(error);
  }

  async #run({ id }: Enode): Promise<never> {
    const handshake = beginHandshake(this.identity.secretKey, id);
    this.#socket.write(handshake.packet);
    let start = Buffer.alloc(0);
    for await (let chunk of this.#chunks()) {
      if (!this.#frames) {
        start = Buffer.concat([start, chunk]);
        const size = packetSize(start);
        if (start.length < size) continue;
        this.#frames = await Frames.open(handshake.finish(start.subarray(0, size)));
        chunk = start.subarray(size);
      }
      for (const frame of this.#frames.decode(chunk)) if (!this.#hasEnded) this.#handle(frame, this.#frames);
      if (this.#socket.writableLength > MOST_UNSENT_BYTES) throw new PeerFailed('does not read what it is sent');
    }
    throw new PeerLost(
      this.#frames
        ? 'closed the connection'
        : 'hung up during the handshake (check the key and the port; a node also allows a public address only one connection in 30 s)',
    );
  }

  async *#chunks(): AsyncGenerator<Buffer> {
    try {
      yield* this.#socket.iterator({ destroyOnReturn: false });
    } catch (cause) {
      if (codeOf(cause) !== 'ECONNRESET') throw new PeerLost(`cannot be reached (${codeOf(cause)})`, { cause });
    }
  }

  #handle({ code, payload }: Frame, frames: Frames): void {
    // The reason is the last byte, whether or not it is in a list or compressed. Clients differ in both.
    if (code === DISCONNECT) throw this.#refusal((payload.at(-1) ?? 0) & 0x7f);
    if (!this.#isGreeted) {
      if (code !== HELLO || payload.length > MOST_HELLO_BYTES) throw malformed();
      this.#greet(new RlpReader(payload).list());
    } else if (code === PING) this.send(PONG, []);
    else if (code >= FIRST_CAPABILITY_CODE)
      this.listener.onMessage(code, (most) => new RlpReader(frames.uncompress(payload, most)).list());
  }

  /** Ours follows the peer's Hello. A full node closes at once, and unread bytes would make that a reset, without its reason. */
  #greet(hello: RlpReader): void {
    if (hello.number() < P2P_VERSION) throw new PeerFailed('speaks a protocol from before 2018');
    hello.bytes();
    const offered: Capability[] = [];
    for (const list = hello.list(); !list.isDone; ) {
      const capability = list.list();
      offered.push([capability.bytes().toString('latin1'), capability.number()]);
    }
    const { clientName, secretKey } = this.identity;
    this.send(HELLO, [P2P_VERSION, clientName, this.listener.onHello(offered), 0, idOf(secretKey)]);
    this.#isGreeted = true;
  }

  #refusal(reason: number): PeerLost {
    if (reason === REASON.tooManyPeers) {
      const enode = `enode://${idOf(this.identity.secretKey).toString('hex')}`;
      return new PeerLost(`is full (try later, or have its operator call admin_addTrustedPeer with ${enode})`);
    }
    const isDouble = reason === REASON.alreadyConnected;
    return new PeerLost(isDouble ? "already has a connection with this database's key" : `hung up (reason ${reason})`);
  }
}
