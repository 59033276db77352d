// The encrypted frames of an RLPx session: "Framing" in ethereum/devp2p, rlpx.md.
import { type Cipher, createCipheriv, timingSafeEqual } from 'node:crypto';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { RLP } from '@ethereumjs/rlp';
import { createKeccak, type IHasher } from 'hash-wasm';
import { snappyCompressor, snappyUncompressor } from 'hysnappy';
import { asBuffer } from '../../chain/hex.js';
import { type Secrets, xor } from './handshake.js';
import { malformed, PeerFailed, PeerLied, PeerLost } from './peer-failed.js';
import { RlpReader } from './rlp-reader.js';

export interface Frame {
  code: number;
  /** Compressed, in all frames but each side's first. */
  payload: Buffer;
}

/** The limit of the eth protocol, whose blocks are the largest messages. */
export const MOST_FRAME_BYTES = 10 << 20;
const BLOCK = 16;
const HEADER_DATA = RLP.encode([0, 0]);

const padded = (size: number): number => Math.ceil(size / BLOCK) * BLOCK;
const oversized = (): PeerFailed => new PeerLied('sent an oversized message');

/** One direction of a session: its cipher, and the running hash that authenticates it. */
class Direction {
  readonly cipher: Cipher;
  readonly #scrambler: Cipher;

  constructor(
    { aes, mac }: Secrets,
    private readonly hash: IHasher,
  ) {
    this.cipher = createCipheriv('aes-256-ctr', aes, Buffer.alloc(BLOCK));
    this.#scrambler = createCipheriv('aes-256-ecb', mac, null);
  }

  headerMac(header: Uint8Array): Uint8Array {
    return this.#seed(header);
  }

  bodyMac(body: Uint8Array): Uint8Array {
    this.hash.update(body);
    return this.#seed(this.#digest());
  }

  #seed(block: Uint8Array): Uint8Array {
    this.hash.update(xor(block, this.#scrambler.update(this.#digest())));
    return this.#digest();
  }

  #digest(): Uint8Array {
    const state = this.hash.save();
    const digest = this.hash.digest('binary').subarray(0, BLOCK);
    this.hash.load(state);
    return digest;
  }
}

/** Turns messages into the bytes of a session, and back. */
export class Frames {
  readonly compress = snappyCompressor();
  readonly #uncompress = snappyUncompressor();
  /** The header or the body that is arriving, with its MAC. */
  #part = Buffer.alloc(2 * BLOCK);
  #filled = 0;
  #bodySize: number | undefined;

  private constructor(
    private readonly egress: Direction,
    private readonly ingress: Direction,
  ) {}

  static async open(secrets: Secrets): Promise<Frames> {
    const direction = async (start: Uint8Array) => new Direction(secrets, (await createKeccak(256)).update(start));
    return new Frames(await direction(secrets.egress), await direction(secrets.ingress));
  }

  encode(code: number, payload: Uint8Array): Buffer {
    const plain = Buffer.concat([RLP.encode(code), payload]);
    const plainHeader = Buffer.concat([Buffer.alloc(3), HEADER_DATA], BLOCK);
    plainHeader.writeUIntBE(plain.length, 0, 3);
    const { egress } = this;
    const header = egress.cipher.update(plainHeader);
    const body = egress.cipher.update(Buffer.concat([plain], padded(plain.length)));
    return Buffer.concat([header, egress.headerMac(header), body, egress.bodyMac(body)]);
  }

  /** The frames that these bytes complete. After a failure the session is over. */
  *decode(chunk: Buffer): Generator<Frame> {
    for (let taken = 0; taken < chunk.length; ) {
      const copied = chunk.copy(this.#part, this.#filled, taken);
      taken += copied;
      this.#filled += copied;
      if (this.#filled < this.#part.length) return;
      const size = this.#bodySize;
      const plain = this.#decrypt();
      this.#bodySize = size === undefined ? plain.readUIntBE(0, 3) : undefined;
      if ((this.#bodySize ?? 0) > MOST_FRAME_BYTES) throw oversized();
      this.#part = Buffer.allocUnsafe(padded(this.#bodySize ?? BLOCK) + BLOCK);
      this.#filled = 0;
      if (size === undefined) continue;
      const reader = new RlpReader(plain, 0, size);
      yield { code: reader.number(), payload: plain.subarray(reader.at, size) };
    }
  }

  /** A payload's content, which is refused unread if it has more than `most` bytes. */
  uncompress(payload: Buffer, most: number): Buffer {
    try {
      // Snappy begins with the size, as the varint that protobuf uses too.
      const size = new BinaryReader(payload).uint32();
      if (size > most) throw oversized();
      return asBuffer(this.#uncompress(payload, size));
    } catch (error) {
      throw error instanceof PeerFailed ? error : malformed(error);
    }
  }

  #decrypt(): Buffer {
    const { ingress } = this;
    const encrypted = this.#part.subarray(0, -BLOCK);
    const mac = this.#bodySize === undefined ? ingress.headerMac(encrypted) : ingress.bodyMac(encrypted);
    if (!timingSafeEqual(mac, this.#part.subarray(-BLOCK))) throw new PeerLost('sent a frame that arrived damaged');
    return ingress.cipher.update(encrypted);
  }
}
