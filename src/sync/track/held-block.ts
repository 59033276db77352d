import type { Rpc } from '../../net/rpc/rpc.js';

/** Well within the shortest usual proof window, which is a minute. */
const HELD_MS = 15_000;
const HELD_METHODS = new Set(['eth_chainId', 'eth_blockNumber', 'eth_getBlockByNumber']);

/**
 * A client for a short job of several captures. It repeats what the node has said of its chain and its blocks, so that
 * all captures are of one block and share their proofs. It asks anew after a while, or once a call has failed.
 */
export function holdingBlock(rpc: Rpc): Rpc {
  const held = new Map<string, { at: number; answer: Promise<unknown> }>();
  return {
    request(method, params, unneeded) {
      const key = `${method} ${params[0]} ${params[1]}`;
      const known = held.get(key);
      if (known && performance.now() - known.at < HELD_MS) return known.answer;
      const isHeld = HELD_METHODS.has(method) && params[1] !== true;
      const answer = rpc.request(method, params, isHeld ? undefined : unneeded);
      if (isHeld) held.set(key, { at: performance.now(), answer });
      answer.then(
        (result) => result === null && held.delete(key),
        () => (method === 'eth_getProof' ? held.clear() : held.delete(key)),
      );
      return answer;
    },
  };
}
