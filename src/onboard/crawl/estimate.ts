import type { Header } from '../../chain/header.js';
import { EMPTY_ROOT, type Hash, toWord } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { trieKey } from '../../proofs/node-set.js';
import type { ChainNode } from '../context.js';
import { Prober } from './prober.js';
import type { StorageSamples } from './samples.js';
import { TrieWalk } from './trie-walk.js';

/** Their hashes are as good as random places in the trie. */
export const SAMPLE = Array.from({ length: 32 }, (_, slot) => toWord(BigInt(slot)));
/** So far below the size at which the method changes that a rough estimate will do. */
const SMALL_SLOTS = 100;
const MOST_SLOTS = 2 ** 40;

/**
 * The likeliest number of leaves, given how many were seen and the paths of the unseen nodes. Keys fall evenly, so of n
 * a share s of the key space holds none with probability e^(-ns). What was seen holds just `leaves`, and each unseen
 * node at least one. The slope of that log-likelihood falls as n grows, and bisection finds its zero.
 */
export function likeliestSize(leaves: number, unseen: readonly string[]): number {
  const shares = unseen.map((path) => 16 ** -path.length);
  const seen = shares.reduce((rest, share) => rest - share, 1);
  const slope = (n: number): number => shares.reduce((sum, s) => sum + s / Math.expm1(n * s), leaves / n - seen);
  let [low, high] = [Math.max(leaves + unseen.length, 1), MOST_SLOTS];
  while (high > low * 1.0001) {
    const middle = Math.sqrt(low * high);
    if (slope(middle) > 0) low = middle;
    else high = middle;
  }
  return Math.round(low);
}

/**
 * The size of an account's storage, and the median search if none of its slots is guessed. It takes one batch of proofs,
 * whose nodes join `samples`, or none where those already hold them or show that the account is small.
 */
export async function estimateCrawl(
  context: Pick<ChainNode, 'rpc'>,
  header: Header,
  account: ProvenAccount,
  samples?: StorageSamples,
) {
  const { address, storageRoot } = account;
  if (storageRoot === EMPTY_ROOT) return { slots: 0, hashes: 0 };
  const prober = new Prober(context.rpc);
  const walk = new TrieWalk(address);
  const size = () => (walk.open.size > 0 ? likeliestSize(walk.leaves, [...walk.open.keys()]) : walk.leaves);
  await walk.moveTo(storageRoot, samples?.of(address));
  const isUnseen = (slot: Hash): boolean => {
    const key = trieKey(slot).slice(2);
    return [...walk.open.keys()].some((path) => key.startsWith(path));
  };
  const isRough = walk.open.has('') || size() > SMALL_SLOTS;
  for (let rest = isRough ? SAMPLE.filter(isUnseen) : []; rest.length > 0 && walk.open.size > 0; ) {
    const { proven, nodes } = await prober.prove(header, account, rest.slice(0, prober.keysPerRequest));
    await walk.absorb([...walk.open.keys()], nodes);
    samples?.add(address, nodes);
    rest = rest.filter((slot) => !proven.has(slot));
  }
  const slots = size();
  // The closest of n²/2 pairs of keys sets the cost, and its leaves lie one nibble below what they share.
  return { slots, hashes: 8 * slots ** 2 };
}
