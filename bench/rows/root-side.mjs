// Our side of the storage root, run and timed as the peers are: node bench/rows/root-side.mjs pool|thread LEAVES
// The time includes compiling the kernel and starting the workers. Like the peers, it takes the keys as already hashed.
import { readFileSync } from 'node:fs';
import { resultOf } from '../../dist/trie/faults.js';
import { threadKernel } from '../../dist/trie/kernel.js';
import { bucketOf, LEAF_BYTES, subtreeDepth } from '../../dist/trie/leaves.js';
import { JOB_BYTES } from '../../dist/trie/pool.js';
import { hashSubtrees, summarizeSubtrees } from '../../dist/trie/storage-root.js';

/** The pool's jobs, each of whole buckets, run one after another on this thread. */
function hashOnThread(leaves, options) {
  const bucketAt = (offset) => bucketOf(leaves, offset, options.depth);
  const subtrees = [];
  for (let start = 0, end; start < leaves.length; start = end) {
    end = Math.min(start + JOB_BYTES, leaves.length);
    while (end < leaves.length && bucketAt(end) === bucketAt(end - LEAF_BYTES)) end += LEAF_BYTES;
    subtrees.push(
      resultOf(threadKernel().run({ entry: 'hashBuckets', ...options }, leaves.subarray(start, end))).slice(),
    );
  }
  return Buffer.concat(subtrees);
}

const [mode, path] = process.argv.slice(2);
const leaves = readFileSync(path);
const options = { depth: subtreeDepth(leaves.length / LEAF_BYTES), checkSlots: false };
const started = performance.now();
const { root } = summarizeSubtrees(
  mode === 'pool' ? await hashSubtrees([leaves], options) : hashOnThread(leaves, options),
);
console.log(JSON.stringify({ seconds: (performance.now() - started) / 1000, root }));
