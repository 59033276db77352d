import { headerFields } from '../../src/chain/header.js';
import { CHAIN } from './model-chain.js';
import { rpcFault, startRpcServer } from './rpc-server.js';

/**
 * Serves a model chain over JSON-RPC, with its `finalized` block, or else its head, as that. It proves only `accounts`, which spares
 * a capture its extras. With `traces` it traces every block as having changed nothing.
 * While `state.down` is set it refuses every call, and `state.chainId` can be changed too.
 */
export async function startModelNode(chain, { accounts, traces = false }) {
  const state = { down: false, chainId: CHAIN.id };
  const numberOf = (tag) =>
    /^0x/.test(tag) ? Number(tag) : ((tag === 'finalized' ? chain.finalized : undefined) ?? chain.head);
  const blockOf = (header) =>
    header ? { ...headerFields(header.rlp), hash: header.hash, transactions: [], uncles: [] } : null;
  // The model has one trie for mining and for proofs.
  let queue = Promise.resolve();
  const inTurn = (work) => {
    queue = queue.then(work, work);
    return queue;
  };
  const methods = {
    eth_chainId: () => `0x${state.chainId.toString(16)}`,
    eth_blockNumber: () => `0x${chain.head.toString(16)}`,
    eth_getBlockByNumber: (tag) => blockOf(chain.headers[numberOf(tag)]),
    eth_getBlockByHash: (hash) => blockOf(chain.headers.find((header) => header.hash === hash)),
    eth_getCode: () => '0x',
    eth_getProof: (account, keys, tag) =>
      !accounts.includes(account)
        ? Promise.reject(rpcFault(-32000, 'not served'))
        : inTurn(async () => ({
            accountProof: (await chain.bundle([account], numberOf(tag))).accounts[0].proof,
            storageProof: await chain.storageProofs(account, keys, numberOf(tag)),
          })),
    ...(traces && { debug_traceBlockByHash: () => [] }),
  };
  const whileUp =
    (method) =>
    (...params) =>
      state.down ? Promise.reject(rpcFault(-32000, 'starting')) : method(...params);
  const server = await startRpcServer(
    Object.fromEntries(Object.entries(methods).map(([name, method]) => [name, whileUp(method)])),
  );
  return { ...server, state, inTurn, mine: (...changes) => inTurn(() => chain.mine(...changes)) };
}
