// The engine's memory. It has its full size from the start, and the system gives it pages only as they are touched.
const MIB: usize = 1 << 20;

/** 1,025 frames of 1,024 words. */
export const STACKS: usize = 1 * MIB;
export const FRAMES: usize = STACKS + 33 * MIB;
export const HASH_MEMO: usize = FRAMES + 1 * MIB;
export const SESSION_BUCKETS: usize = HASH_MEMO + 3 * MIB;
export const CACHE_BUCKETS: usize = SESSION_BUCKETS + 1 * MIB;

/** The longest byte string that the engine moves. Memory of this size would cost 500 million gas. */
export const MAX_BYTES: usize = 16 * MIB;
/** Bytes in their usual order, on their way to or from the host or Keccak. */
export const PLAIN: usize = CACHE_BUCKETS + 5 * MIB;
/** The ends of two byte strings: see bytes.ts. */
export const TX_INPUT: usize = PLAIN + 2 * MAX_BYTES + 1 * MIB;
export const RETURN_DATA: usize = TX_INPUT + MAX_BYTES + 1 * MIB;

export const JOURNAL: usize = RETURN_DATA + 1 * MIB;
export const SESSION: usize = JOURNAL + 64 * MIB;
export const CACHE: usize = SESSION + 192 * MIB;
export const CODES: usize = CACHE + 64 * MIB;
/** The frames' memories grow down from the end to here. */
export const MEMORIES: usize = CODES + 96 * MIB;
export const END: usize = MEMORIES + 640 * MIB;
