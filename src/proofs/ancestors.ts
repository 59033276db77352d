// The headers before a block. Each is proven by the parent hash in the one after it.

import { VerificationError } from '../chain/errors.js';
import { decodeHeader, type Header } from '../chain/header.js';
import { type Hex, keccak, toBytes } from '../chain/hex.js';
import { headerFromBlock } from '../net/rpc/block-header.js';
import { type Rpc, requestBlock } from '../net/rpc/rpc.js';

/** The encoded headers, parent first, up to the first that is not the parent of the one before it. */
export function linkedAncestors(header: Header, encoded: readonly Hex[]): Header[] {
  const line: Header[] = [];
  for (const rlp of encoded) {
    if (keccak(toBytes(rlp)) !== (line.at(-1) ?? header).parentHash) break;
    line.push(decodeHeader(rlp));
  }
  return line;
}

/** Up to `count` ancestors, parent first. Those that are not `known` are all asked for at once. It ends where the node's history does. */
export async function* requestAncestors(
  rpc: Rpc,
  header: Header,
  count: number,
  known: readonly Header[],
): AsyncGenerator<Header> {
  const byNumber = new Map(known.map((one) => [one.number, one]));
  const request = async (number: number) => {
    const block = await requestBlock(rpc, number);
    return block === null ? undefined : headerFromBlock(block);
  };
  const numbers = Array.from({ length: Math.min(count, header.number) }, (_, back) => header.number - 1 - back);
  const answers = numbers.map((number) => byNumber.get(number) ?? request(number));
  // Those behind a failure are never awaited.
  void Promise.allSettled(answers);
  let child = header;
  for (const answer of answers) {
    let parent = await answer;
    // A known header may be of a branch that the chain has left.
    if (parent === answer && parent.hash !== child.parentHash) parent = await request(child.number - 1);
    if (!parent) return;
    if (parent.hash !== child.parentHash) {
      throw new VerificationError(
        'wrong_block',
        `The node's block ${child.number - 1} is not the parent of ${child.hash}. Use another node.`,
      );
    }
    yield parent;
    child = parent;
  }
}
