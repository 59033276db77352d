// A bundle in two parts, so that checkpoints can share the second: what is particular to its block, and what is known by hash.

import * as z from 'zod';
import { topmost } from '../chain/collections.js';
import { type Address, EMPTY_CODE_HASH, type Hash, type Hex } from '../chain/hex.js';
import { addressSchema, hashSchema, listOf, parseInput } from '../chain/schemas.js';
import { nodesOfSlots, type ProvenAccount, proveAccount, proveSlots, withCode } from './account-proof.js';
import { alteredBundle } from './altered.js';
import { blockSchema, encodeBundle, type ProofBundle, verifyBlock } from './bundle.js';
import { NodeSet, type ProofSource } from './node-set.js';
import type { SparseTrie } from './sparse-trie.js';

const headSchema = blockSchema.extend({
  extras: listOf(z.object({ address: addressSchema, slots: listOf(hashSchema) })),
  /** The hashes of the headers. */
  ancestors: listOf(hashSchema),
});

/** Code and headers under their hashes, a partial account's slots under its address, and trie nodes under themselves. */
type Pieces = Map<string, Hex>;

/** An account as a manifest lists it. */
interface Listed {
  address: Address;
  storage?: 'complete' | 'partial';
}

export function splitBundle(bundle: ProofBundle): { head: z.output<typeof headSchema>; pieces: Pieces } {
  const { accounts, extras = [], ancestors = [], ...block } = bundle;
  const pieces: Pieces = new Map(ancestors.map(({ hash, rlp }) => [hash, rlp]));
  for (const { codeHash, code, proof } of accounts.concat(extras.map(({ account }) => account))) {
    if (codeHash !== EMPTY_CODE_HASH) pieces.set(codeHash, code);
    for (const node of proof) pieces.set(node, node);
  }
  const partial = accounts.flatMap(({ address, slots }) => (slots ? { address, slots } : []));
  for (const { address, slots } of partial)
    pieces.set(`slots ${address}`, `0x${[...slots.keys()].join('').replaceAll('0x', '')}`);
  for (const { slots } of [...extras, ...partial]) for (const node of nodesOfSlots(slots)) pieces.set(node, node);
  const { accounts: _none, ...encoded } = encodeBundle({ ...block, accounts: [] });
  const head = {
    ...encoded,
    extras: extras.map(({ account, slots }) => ({ address: account.address, slots: [...slots.keys()] })),
    ancestors: ancestors.map(({ hash }) => hash),
  };
  return { head, pieces };
}

/**
 * Proves the accounts from pieces, of which any number may be spare. The transactions are left to the caller.
 * `watcher` keeps each account's path, which saves it finding them again.
 */
export function joinBundle(
  json: unknown,
  stack: readonly Pieces[],
  accounts: readonly Listed[],
  what: string,
  watcher?: SparseTrie<Address>,
): ProofBundle {
  const { block, nodes, proveFrom } = openPieces(json, stack, what);
  return { ...block, accounts: accounts.map(proveFrom(watcher?.learningFrom(nodes) ?? nodes)) };
}

/** As `joinBundle`, for a caller that proves the accounts as it needs them. */
export function openPieces(json: unknown, stack: readonly Pieces[], what: string) {
  const head = parseInput(headSchema, json, what);
  const piece = (hash: string): Hex => {
    const found = hash === EMPTY_CODE_HASH ? '0x' : topmost(stack, hash);
    if (!found) throw alteredBundle(what, `it lacks the piece ${hash}`);
    return found;
  };
  const block = verifyBlock(head, head.ancestors.map(piece), what);
  const nodes = stack.reduce<NodeSet | undefined>(withNodesOf, undefined) ?? new NodeSet();
  const proveFrom =
    (source: ProofSource) =>
    ({ address, storage }: Listed): ProvenAccount => {
      const leaf = proveAccount(block.header.stateRoot, address, source);
      const account = withCode(leaf, piece(leaf.codeHash));
      if (storage !== 'partial') return account;
      const words = piece(`slots ${address}`).slice(2).match(/.{64}/g) ?? [];
      const slots = words.map((digits) => `0x${digits}` as Hash);
      return { ...account, slots: proveSlots(leaf, slots, nodes) };
    };
  const prove = proveFrom(nodes);
  const extras = head.extras.map(({ address, slots }) => {
    const account = prove({ address });
    return { account, slots: proveSlots(account, slots, nodes) };
  });
  return { block: { ...block, ...(extras.length > 0 && { extras }) }, nodes, prove, proveFrom };
}

/** Consecutive checkpoints share the lower part of their stacks, and so its sets of nodes. */
const nodeSets = new WeakMap<Pieces, { beneath: NodeSet | undefined; nodes: NodeSet }>();

function withNodesOf(beneath: NodeSet | undefined, pieces: Pieces): NodeSet {
  const known = nodeSets.get(pieces);
  if (known && known.beneath === beneath) return known.nodes;
  const nodes = new NodeSet([], beneath);
  pieces.forEach((value, key) => void (key === value && nodes.hold(value)));
  nodeSets.set(pieces, { beneath, nodes });
  return nodes;
}
