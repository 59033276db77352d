import { keccak, toBytes } from '../../chain/hex.js';
import { LEAF_BYTES, SUBTREE_BYTES } from '../../trie/leaves.js';
import { seek } from '../../trie/trie-node.js';
import type { Download, Span } from './download.js';
import { drain } from './drain.js';
import type { Peers, Target } from './peers.js';
import { BUCKETS, checkRange, firstKeyOf, originOf, type Proven } from './range.js';

/** A gap is shared once it is this many replies long. */
const SHARED_REPLIES = 4;

const keyOf = (bucket: number): Buffer => Buffer.from(firstKeyOf(bucket), 'hex');

/** Fills a download's gaps with the account's slots at one block. It keeps only whole buckets, each of them proven. */
export function fetchRanges(peers: Peers, target: Target, account: Proven, download: Download, onPiece: () => void) {
  const id = { stateRoot: target.header.stateRoot, accountHash: keccak(toBytes(account.address)) };
  const gaps = download.gaps();
  let open = gaps.length;

  async function fetch(gap: Span): Promise<void> {
    const { first } = gap;
    const range = await peers.ask(
      target,
      (peer, bytes) => peer.storageRange(id, Buffer.from(originOf(first), 'hex'), keyOf(gap.end), bytes),
      (reply) => checkRange(account, first, reply).then((checked) => (checked.end > first ? checked : undefined)),
    );
    const end = Math.min(range.end, gap.end);
    const whole = (records: Buffer, size: number): Buffer =>
      end === BUCKETS ? records : records.subarray(0, seek(records, size, keyOf(end)));

    const rest = gap.end - end;
    const isShared = open < peers.lanes && rest > SHARED_REPLIES * (end - first);
    const middle = isShared ? end + Math.floor(rest / 2) : gap.end;
    const left = [
      { first: end, end: middle },
      { first: middle, end: gap.end },
    ].filter((span) => span.first < span.end);
    gaps.push(...left);
    open += left.length - 1;
    const { number } = target.header;
    await download.add({ first, end }, number, whole(range.leaves, LEAF_BYTES), whole(range.table, SUBTREE_BYTES));
    onPiece();
  }

  return drain(() => gaps.shift(), fetch, peers.lanes);
}
