import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { keccak, toBytes, toHex } from '../../src/chain/hex.js';
import { SILENT } from '../../src/chain/progress.js';
import { publish } from '../../src/checkpoint/build/publish.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { RpcError } from '../../src/net/rpc/rpc.js';
import { crawlFetcher } from '../../src/onboard/crawl/crawl-fetcher.js';
import { CHAIN, word } from '../support/model-chain.js';

/** Slots that no guess finds. */
export const secretSlots = (count, name = 'secret') =>
  Array.from({ length: count }, (_, at) => [BigInt(keccak(Buffer.from(`${name} ${at}`))), at + 1]);
export const hashOfWords = (...words) => BigInt(keccak(Buffer.concat(words.map(word).map(toBytes))));
export const refusal = (text) => new RpcError('eth_getProof', -32000, text);

/** The storage proofs of a model chain, from @ethereumjs/trie. `alter(entries, call)` may change them or throw. */
export function modelNode(chain, alter = (entries, _call) => entries) {
  const calls = [];
  return {
    calls,
    keys: () => calls.flatMap(({ keys }) => keys),
    async request(method, params) {
      if (method !== 'eth_getProof') return { number: params[0], hash: chain.headers[Number(params[0])].hash };
      const [address, keys, block] = params;
      const call = { address, keys, number: Number(block) };
      calls.push(call);
      return { storageProof: alter(await chain.storageProofs(address, keys, call.number), call) };
    },
  };
}

/** Proofs from a trie that holds these values as they are, zeros too. */
export async function rawTrieNode(pairs) {
  const trie = new Trie({ useKeyHashing: true });
  for (const [slot, value] of pairs) await trie.put(toBytes(word(slot)), RLP.encode(value));
  const values = new Map(pairs.map(([slot, value]) => [word(slot), word(value)]));
  const entry = async (key) => ({
    key,
    value: values.get(key) ?? '0x0',
    proof: (await trie.createProof(toBytes(key))).map((node) => toHex(node)),
  });
  const request = async (_method, [, keys]) => ({ storageProof: await Promise.all(keys.map(entry)) });
  return { root: toHex(trie.root()), request };
}

export const contextOf = (space, rpc, accounts, rest = {}) => ({
  listed: accounts,
  chain: CHAIN,
  rpc,
  workDir: space.path('work'),
  signal: new AbortController().signal,
  progress: SILENT,
  ...rest,
});

export const publishFetched = (store, fetcher, bundle, base = undefined) =>
  publish(store, { bundle, base: base?.snapshot_id }, (build) => fetcher.stage(build));

/** Crawls the bundle's accounts, or refetches them if there is a base, and publishes. */
export async function crawl(space, rpc, bundle, base = undefined) {
  const accounts = bundle.accounts.map(({ address }) => address);
  const view = base && (await openCheckpointView(space.store, base));
  const fetcher = crawlFetcher(contextOf(space, rpc, accounts), accounts, view);
  await fetcher.reach(bundle);
  const checkpoint = await publishFetched(space.store, fetcher, bundle, base);
  await fetcher.close(true);
  return checkpoint;
}
