import { BinaryReader } from '@bufbuild/protobuf/wire';
import { pMapIterable } from 'p-map';
import { getOrAdd } from '../../chain/collections.js';
import { VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { CHANGE_BYTES, OWNER_BYTES, ownerOf } from '../../trie/changes.js';
import { LEAF } from '../../trie/leaves.js';
import type { Shares } from './layer.js';
import { writeLayer } from './layer-writer.js';
import { addNetChanges } from './net-changes.js';

/** A stored change: address (20), slot (32), value (32). */
const STORED = { slot: 20, value: 52, bytes: 84 };
const CHANGES_PER_READ = 100_000;
const REPLY_BYTES = 1.2 * CHANGES_PER_READ * STORED.bytes;

/** What an account's changes are folded onto. */
export interface FoldStart {
  /** Whether earlier layers lie beneath, so that a cleared slot must be kept as a zero. */
  inherits: boolean;
  /** The block of its last deletion, before which no change counts. */
  since: number;
}

interface Interval {
  first: number;
  last: number;
}

export interface Folding extends Interval {
  accounts: readonly Address[];
  onBlock?(number: number): void;
}

/** Writes the net storage changes of an interval of the blocks in `source` into a layer. */
export async function foldBlocks(
  store: Store,
  layer: string,
  source: Store,
  { first, last, accounts, onBlock }: Folding,
  startOf: (address: Address) => FoldStart,
): Promise<Shares> {
  const params = { first, last, most: CHANGES_PER_READ };
  const pieces = await source.rows<Interval>(statement('checkpoint/cut-interval'), params, { long: true });
  const owners = ownersAmong(accounts, startOf);
  // Memory is used for one read after another, which spares the garbage collector.
  const spare: Buffer[] = [];
  async function read(piece: Interval): Promise<{ piece: Interval; into?: Buffer; reply: Buffer }> {
    const into = pieces.length > 4 ? (spare.pop() ?? Buffer.allocUnsafeSlow(REPLY_BYTES)) : undefined;
    return { piece, into, reply: await source.bytes(statement('checkpoint/read-changes'), { ...piece }, { into }) };
  }
  async function* changes(): AsyncGenerator<Buffer> {
    let records = Buffer.alloc(0);
    for await (const { piece, into, reply } of pMapIterable(pieces, read, { concurrency: 2 })) {
      const most = Math.floor(reply.length / STORED.bytes) * CHANGE_BYTES;
      if (records.length < most) records = Buffer.allocUnsafeSlow(Math.ceil(1.2 * most));
      yield decodeChanges(reply, owners, records);
      if (into) spare.push(into);
      onBlock?.(piece.last);
    }
  }
  const netting = { home: store.home, accounts, fillsKeys: true };
  return writeLayer(store, layer, (add) => addNetChanges(netting, changes(), add), { claimsRoom: false });
}

type Owner = { owner: number; since: number } | null;
type Owners = (digits: string) => Owner;

/** Finds an account by the digits of its address. Most of a long list are never asked for. */
function ownersAmong(accounts: readonly Address[], startOf: (address: Address) => FoldStart): Owners {
  const places = new Map<string, number>();
  accounts.forEach((address, at) => void places.set(address, at));
  const find = (address: Address): Owner => {
    const [at, { inherits, since }] = [places.get(address), startOf(address)];
    return at === undefined ? null : { owner: ownerOf(at, inherits), since };
  };
  const found = new Map<string, Owner>();
  return (digits) => getOrAdd(found, digits, () => find(`0x${digits}` as Address));
}

/** Writes the changes that count as records, whose keys are left unset. */
function decodeChanges(reply: Buffer, wanted: Owners, records: Buffer): Buffer {
  const from = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const to = new DataView(records.buffer, records.byteOffset, records.length);
  let filled = 0;
  let account: Owner = null;
  let named = -1;
  // RowBinary gives an array's length as the varint that protobuf uses too.
  for (const reader = new BinaryReader(reply); reader.pos < reader.len; ) {
    const number = reader.fixed32() + 2 ** 32 * reader.fixed32();
    const end = reader.uint32() * STORED.bytes + reader.pos;
    if (end > reply.length)
      throw new VerificationError('damaged_layer', "The database's reply ends inside a row. Run the command again.");
    for (let change = reader.pos; change < end; change += STORED.bytes) {
      if (named < 0 || !sameAddress(from, named, change)) {
        account = wanted(reply.toString('hex', change, change + STORED.slot));
        named = change;
      }
      if (!account || number < account.since) continue;
      to.setUint32(filled, account.owner);
      const leaf = filled + OWNER_BYTES;
      for (let at = 0; at < 32; at += 4) {
        to.setInt32(leaf + LEAF.slot + at, from.getInt32(change + STORED.slot + at, true), true);
        to.setInt32(leaf + LEAF.value + at, from.getInt32(change + STORED.value + at, true), true);
      }
      to.setUint8(leaf + LEAF.known, 1);
      filled += CHANGE_BYTES;
    }
    reader.pos = end;
  }
  return records.subarray(0, filled);
}

function sameAddress(view: DataView, a: number, b: number): boolean {
  for (let at = 0; at < STORED.slot; at += 4) if (view.getInt32(a + at) !== view.getInt32(b + at)) return false;
  return true;
}
