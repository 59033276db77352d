// How RLPx agrees on a session's keys: "ECIES Encryption" and "Initial Handshake" in ethereum/devp2p, rlpx.md.
import { createCipheriv, createHash, createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { RLP } from '@ethereumjs/rlp';
import { secp256k1 } from '@noble/curves/secp256k1.js';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { idOf, publicKeyOf } from './enode.js';
import { PeerFailed } from './peer-failed.js';
import { RlpReader } from './rlp-reader.js';

/** What one side knows of the other, or of itself: the nonce, and the packet that carried it. */
export interface Side {
  nonce: Uint8Array;
  packet: Uint8Array;
}

export interface Secrets {
  aes: Uint8Array;
  mac: Uint8Array;
  /** The bytes with which each direction's running hash begins. */
  egress: Uint8Array;
  ingress: Uint8Array;
}

const AUTH_VERSION = 4;
const [PREFIX, POINT, IV, TAG] = [2, 65, 16, 32];
/** EIP-8 asks for at least this much, which tells the packet from one of the old format. */
const PADDING = 100;

export const xor = (a: Uint8Array, b: Uint8Array): Uint8Array => a.map((byte, at) => byte ^ (b[at] as number));
export const agree = (secretKey: Uint8Array, id: Uint8Array): Uint8Array =>
  secp256k1.getSharedSecret(secretKey, publicKeyOf(id)).subarray(1);
const sha256 = (...parts: Uint8Array[]): Buffer => createHash('sha256').update(Buffer.concat(parts)).digest();
const keccak = (...parts: Uint8Array[]): Uint8Array => keccak_256(Buffer.concat(parts));

/** One round of NIST's concatenation KDF gives both keys. Counter mode encrypts and decrypts alike. */
function eciesWith(shared: Uint8Array, iv: Uint8Array) {
  const keys = sha256(Uint8Array.of(0, 0, 0, 1), shared);
  return {
    crypt: (data: Uint8Array): Buffer => createCipheriv('aes-128-ctr', keys.subarray(0, 16), iv).update(data),
    tag: (encrypted: Uint8Array, prefix: Uint8Array): Buffer =>
      createHmac('sha256', sha256(keys.subarray(16)))
        .update(iv)
        .update(encrypted)
        .update(prefix)
        .digest(),
  };
}

/** A handshake packet that only the holder of `id` can open. */
export function sealPacket(id: Uint8Array, fields: (Uint8Array | number)[]): Buffer {
  const [once, iv] = [secp256k1.utils.randomSecretKey(), randomBytes(IV)];
  const { crypt, tag } = eciesWith(agree(once, id), iv);
  const encrypted = crypt(Buffer.concat([RLP.encode(fields), Buffer.alloc(PADDING)]));
  const prefix = Buffer.alloc(PREFIX);
  prefix.writeUInt16BE(POINT + IV + encrypted.length + TAG);
  return Buffer.concat([prefix, publicKeyOf(idOf(once)), iv, encrypted, tag(encrypted, prefix)]);
}

/** The size of the packet that begins with these bytes, as far as they tell. */
export const packetSize = (start: Buffer): number => PREFIX + (start.length < PREFIX ? 0 : start.readUInt16BE());

export function openPacket(secretKey: Uint8Array, packet: Buffer): RlpReader {
  const body = PREFIX + POINT + IV;
  const shared = secp256k1.getSharedSecret(secretKey, packet.subarray(PREFIX, PREFIX + POINT)).subarray(1);
  const { crypt, tag } = eciesWith(shared, packet.subarray(body - IV, body));
  const encrypted = packet.subarray(body, -TAG);
  if (!timingSafeEqual(tag(encrypted, packet.subarray(0, PREFIX)), packet.subarray(-TAG)))
    throw new Error('The tag is wrong.');
  return new RlpReader(crypt(encrypted)).list();
}

/** `shared` comes from the two ephemeral keys. These are the dialler's secrets; the listener's have the directions swapped. */
export function secretsOf(shared: Uint8Array, dialler: Side, listener: Side): Secrets {
  const aes = keccak(shared, keccak(shared, keccak(listener.nonce, dialler.nonce)));
  const mac = keccak(shared, aes);
  return {
    aes,
    mac,
    egress: Buffer.concat([xor(mac, listener.nonce), dialler.packet]),
    ingress: Buffer.concat([xor(mac, dialler.nonce), listener.packet]),
  };
}

/** The packet to send first, and what makes the session's secrets of the answer. */
export function beginHandshake(secretKey: Uint8Array, id: Uint8Array) {
  const [ephemeral, nonce] = [secp256k1.utils.randomSecretKey(), randomBytes(32)];
  const signed = secp256k1.sign(xor(agree(secretKey, id), nonce), ephemeral, { prehash: false, format: 'recovered' });
  // Ethereum puts the recovery bit last.
  const signature = Buffer.concat([signed.subarray(1), signed.subarray(0, 1)]);
  const packet = sealPacket(id, [signature, idOf(secretKey), nonce, AUTH_VERSION]);
  const finish = (answer: Buffer): Secrets => {
    try {
      const fields = openPacket(secretKey, answer);
      const shared = agree(ephemeral, fields.bytes(64));
      return secretsOf(shared, { nonce, packet }, { nonce: fields.bytes(32), packet: answer });
    } catch (cause) {
      throw new PeerFailed("does not speak Ethereum's peer protocol (check the port)", { cause });
    }
  };
  return { packet, finish };
}
