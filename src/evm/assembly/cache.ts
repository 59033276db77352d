// Proven state, as the host has supplied it. It outlives sessions, and only the host's own calls change it.
import { Code } from './code';
import { cache, Record } from './table';
import { copyWord } from './word';

/** An address in one view of the chain. Its balance follows it. */
@unmanaged
export class Fact extends Record {
  nonce: u64;
  /** The rules that `role` was worked out for. */
  rules: u32;
  role: u32;
  /** 0 until the account has been supplied. */
  code: usize;
  /** The owner of its slots in the cache, which accounts with one storage root share. 0 for an empty storage. */
  storage: u32;

  get balance(): usize {
    return changetype<usize>(this) + offsetof<Fact>();
  }
}

export function factOf(view: u32, address: usize): Fact {
  return changetype<Fact>(cache.record(view, address, offsetof<Fact>() + 32));
}

export function supplyAccount(view: u32, address: usize, balance: usize, nonce: u64, code: Code, storage: u32): void {
  const fact = factOf(view, address);
  copyWord(fact.balance, balance);
  fact.nonce = nonce;
  fact.code = changetype<usize>(code);
  fact.storage = storage;
}

export function supplySlot(storage: u32, slot: usize, value: usize): void {
  copyWord(cache.record(storage, slot, offsetof<Record>() + 32) + offsetof<Record>(), value);
}

/** The address of a slot's value, or 0 if it has not been supplied. */
export function cachedSlot(storage: u32, slot: usize): usize {
  const found = cache.record(storage, slot, 0);
  return found ? found + offsetof<Record>() : 0;
}
