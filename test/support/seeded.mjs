import { createHash } from 'node:crypto';

/** Random choices that repeat for a seed. */
export function seeded(seed) {
  let draws = 0;
  const below = (limit) => createHash('sha256').update(`${seed}/${draws++}`).digest().readUIntBE(0, 6) % limit;
  return { below, pick: (list) => list[below(list.length)] };
}
