import type { Hash, Hex } from '../chain/hex.js';
import type { NodeSet } from './node-set.js';

/** A trie, as far as some nodes show it. */
export interface KnownTrie {
  root: Hash;
  nodes: NodeSet;
}

/**
 * Ascending paths, as hex digits, outside which two tries have the same leaves. It descends only where both have a known
 * branch and the hashes differ, so its cost is that of the changed nodes.
 */
export function changedPaths(from: KnownTrie, to: KnownTrie): string[] {
  const paths: string[] = [];
  function compare(path: string, old: Hex | undefined, fresh: Hex | undefined): void {
    const [before, after] = [old && from.nodes.childrenOf(old), fresh && to.nodes.childrenOf(fresh)];
    if (!before || !after) return void paths.push(path);
    for (const [nibble, child] of after.entries()) {
      if (child !== before[nibble]) compare(path + nibble.toString(16), before[nibble], child);
    }
  }
  if (from.root !== to.root) compare('', from.root, to.root);
  return paths;
}
