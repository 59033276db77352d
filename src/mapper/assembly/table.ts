// What the open-addressed tables of pointers share.

/** One less than the smallest power of two above `cells`. */
export function tableMask(cells: u32): u32 {
  return u32.MAX_VALUE >> clz(cells | 1);
}

export function emptyTable(mask: u32): usize {
  const bytes = <usize>(mask + 1) * sizeof<usize>();
  const table = heap.alloc(bytes);
  memory.fill(table, 0, bytes);
  return table;
}

/** Spreads keys that differ in a few bits only, such as system contracts and low slots. */
export function mix(key: u64): u32 {
  const product = (key ^ (key >> 32)) * 0x9e3779b1;
  return <u32>(((product ^ (product >> 29)) * 0x85ebca6b) >> 24);
}
