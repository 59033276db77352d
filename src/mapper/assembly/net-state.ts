import { Change, compareOrder, Kind } from './change';
import { emptyTable, mix, tableMask } from './table';

/** The last change of each key, less those that a deletion followed, in the order of `changes`. */
export function netChanges(changes: Change[]): Change[] {
  const latest = new Latest(changes.length);
  for (let index = 0; index < changes.length; index++) latest.offer(unchecked(changes[index]));
  const net: Change[] = [];
  for (let index = 0; index < changes.length; index++) {
    const change = unchecked(changes[index]);
    if (latest.get(change.kind, change.account, change.slot) !== change) continue;
    const deletion = latest.get(Kind.Deletion, change.account, 0);
    if (!deletion || compareOrder(change, deletion) >= 0) net.push(change);
  }
  return net;
}

function supersedes(change: Change, held: Change): bool {
  // A failed CREATE may lose its ordinals, but within a transaction a nonce only rises until its account is deleted.
  const lost = change.ordinal === 0 || held.ordinal === 0;
  if (lost && change.kind === Kind.Nonce && change.position === held.position) return change.newNonce > held.newNonce;
  return compareOrder(change, held) > 0;
}

/** An open-addressed table of changes by kind, account and slot. */
class Latest {
  private mask: u32;
  private table: usize;

  constructor(count: i32) {
    this.mask = tableMask(2 * count);
    this.table = emptyTable(this.mask);
  }

  offer(change: Change): void {
    const cell = this.cell(change.kind, change.account, change.slot);
    const held = load<Change | null>(cell);
    if (!held || supersedes(change, held)) store<Change>(cell, change);
  }

  get(kind: Kind, account: usize, slot: usize): Change | null {
    return load<Change | null>(this.cell(kind, account, slot));
  }

  private cell(kind: Kind, account: usize, slot: usize): usize {
    let key = ((<u64>account) << 5) | <u64>kind;
    if (slot !== 0) for (let at: usize = 0; at < 32; at += 8) key = rotl<u64>(key, 13) ^ load<u64>(slot + at);
    let index = mix(key);
    while (true) {
      const cell = this.table + <usize>(index++ & this.mask) * sizeof<usize>();
      const held = load<Change | null>(cell);
      if (!held) return cell;
      if (held.kind !== kind || held.account !== account) continue;
      if (held.slot === slot || memory.compare(held.slot, slot, 32) === 0) return cell;
    }
  }
}
