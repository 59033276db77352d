import { clearBytes } from './bytes';
import { exhausted } from './host';
import { CACHE, CACHE_BUCKETS, CODES, MEMORIES, SESSION, SESSION_BUCKETS } from './regions';
import { areEqual, copyWord } from './word';

/** Set by the host, so that code cannot choose keys that share a bucket. */
export const SEEDS = memory.data(40, 8);

/** What every record of a table begins with. Its key is an owner and a word. */
@unmanaged
export class Record {
  next: usize;
  owner: u32;
  key0: u64;
  key1: u64;
  key2: u64;
  key3: u64;

  get key(): usize {
    return changetype<usize>(this) + offsetof<Record>('key0');
  }
}

/** Memory that is handed out in order and freed all at once, with a hash table of the records in it. */
@unmanaged
export class Arena {
  start: usize;
  end: usize;
  top: usize;
  buckets: usize;
  bucketShift: u32;
  /** A bucket counts only if it carries this, so emptying the table touches none of them. */
  epoch: u32;

  clear(): void {
    this.top = this.start;
    if (++this.epoch) return;
    memory.fill(this.buckets, 0, 8 << (64 - this.bucketShift));
    this.epoch = 1;
  }

  /** The memory is not cleared. */
  allocate(bytes: usize): usize {
    const at = this.top;
    if (bytes + 8 > this.end - at) exhausted();
    this.top = (at + bytes + 7) & ~7;
    return at;
  }

  bucketOf(owner: u32, key: usize): usize {
    let mixed = (load<u64>(key) ^ load<u64>(SEEDS)) * 0x9e3779b97f4a7c15;
    mixed += (rotl<u64>(load<u64>(key, 8), 17) + <u64>owner) * load<u64>(SEEDS, 8);
    mixed += load<u64>(key, 16) * load<u64>(SEEDS, 16) + rotl<u64>(load<u64>(key, 24), 41) * load<u64>(SEEDS, 24);
    return this.buckets + ((<usize>(((mixed ^ (mixed >> 32)) * load<u64>(SEEDS, 32)) >> this.bucketShift)) << 3);
  }

  /** The record with this key. If there is none, one of `bytes` is added, all zeros, unless `bytes` is 0. */
  record(owner: u32, key: usize, bytes: u32): usize {
    const bucket = this.bucketOf(owner, key);
    const first: usize = load<u32>(bucket, 4) === this.epoch ? load<usize>(bucket) : 0;
    for (let at = first; at; at = changetype<Record>(at).next) {
      const found = changetype<Record>(at).key;
      if (changetype<Record>(at).owner === owner && inline.always(areEqual(found, key))) return at;
    }
    if (!bytes) return 0;
    const at = this.allocate(bytes);
    clearBytes(at + bytes, bytes - offsetof<Record>());
    const added = changetype<Record>(at);
    added.next = first;
    added.owner = owner;
    copyWord(added.key, key);
    store<usize>(bucket, at);
    store<u32>(bucket, this.epoch, 4);
    return at;
  }
}

/** What one session has read and written. */
export const session = changetype<Arena>(memory.data<u32>([SESSION, CACHE, SESSION, SESSION_BUCKETS, 64 - 16, 1]));
/** Proven state, which outlives sessions. */
export const cache = changetype<Arena>(memory.data<u32>([CACHE, CODES, CACHE, CACHE_BUCKETS, 64 - 19, 1]));
/** Code, which lasts as long as the engine. It has no table. */
export const codes = changetype<Arena>(memory.data<u32>([CODES, MEMORIES, CODES, 0, 0, 0]));
