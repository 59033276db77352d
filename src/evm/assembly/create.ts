// The addresses of new contracts. Each is a word that is good until the next is asked for.
import { Account, nonceOf } from './account';
import { reverse } from './bytes';
import { hashBytes, hashPlain } from './hash';
import { PLAIN } from './regions';

const RESULT = memory.data(32, 8);

/** The hash of the RLP list of the creator and its nonce. */
export function addressOfCreate(creator: Account): usize {
  const nonce = nonceOf(creator);
  const digits = nonce < 0x80 ? 0 : <u32>(71 - clz(nonce)) >> 3;
  store<u8>(PLAIN, 0xc0 + 22 + digits);
  store<u8>(PLAIN, 0x80 + 20, 1);
  reverse(PLAIN + 2, creator.key, 20);
  store<u8>(PLAIN, digits || nonce === 0 ? 0x80 + digits : <u32>nonce, 22);
  store<u64>(RESULT, nonce);
  reverse(PLAIN + 23, RESULT, digits);
  hashPlain(RESULT, 23 + digits);
  return RESULT;
}

/** EIP-1014. */
export function addressOfCreate2(creator: Account, salt: usize, initCode: usize, length: u32): usize {
  hashBytes(RESULT, initCode, length);
  store<u8>(PLAIN, 0xff);
  reverse(PLAIN + 1, creator.key, 20);
  reverse(PLAIN + 21, salt, 32);
  reverse(PLAIN + 53, RESULT, 32);
  hashPlain(RESULT, 85);
  return RESULT;
}
