import { secp256k1 } from '@noble/curves/secp256k1.js';
import { InputError } from '../../chain/errors.js';
import { asBuffer, quote } from '../../chain/hex.js';

/** Where a node listens for peers, and who it is. */
export interface Enode {
  /** A public key as RLPx sends it: both coordinates, without the format byte. */
  id: Buffer;
  host: string;
  port: number;
  /** The host and port, for messages. */
  name: string;
}

export const idOf = (secretKey: Uint8Array): Buffer => asBuffer(secp256k1.getPublicKey(secretKey, false)).subarray(1);

export const publicKeyOf = (id: Uint8Array): Buffer => Buffer.concat([Uint8Array.of(4), id]);

export function parseEnode(text: string): Enode {
  const url = URL.parse(text.trim());
  const refuse = (problem: string): never => {
    const shown = quote(text.replace(/([0-9a-f]{8})[0-9a-f]{40,}/i, '$1...'));
    throw new InputError(
      'bad_peer',
      `The peer ${shown} ${problem}. A node prints its enode as it starts, and \`admin_nodeInfo\` gives it.`,
    );
  };
  if (url?.protocol !== 'enode:' || !Number(url.port)) return refuse('does not have the form enode://KEY@HOST:PORT');
  if (!/^[0-9a-f]{128}$/i.test(url.username)) return refuse('does not have a key of 128 hex digits');
  const id = Buffer.from(url.username, 'hex');
  if (!secp256k1.utils.isValidPublicKey(publicKeyOf(id))) return refuse('has a mistyped key');
  return { id, host: url.hostname.replace(/^\[(.*)\]$/, '$1'), port: Number(url.port), name: url.host };
}
