import { rpcFault, startRpcServer } from './rpc-server.js';

/** Serves a parsed answers-N.json as a node whose only block, N, is final. `overrides` replaces methods. */
export function startAnswersNode(answers, overrides = {}) {
  const block = answers.eth_getBlockByNumber;
  const isServed = (tag) => ['finalized', 'safe', 'latest', block.number].includes(tag);
  const account = (address, tag) => {
    const known = answers.accounts[address.toLowerCase()];
    if (!known || !isServed(tag)) throw rpcFault(-32000, 'missing trie node');
    return known;
  };
  return startRpcServer({
    eth_chainId: () => answers.eth_chainId,
    eth_getBlockByNumber: (tag) => (isServed(tag) ? block : null),
    eth_getProof: (address, _slots, tag) => account(address, tag).eth_getProof,
    eth_getCode: (address, tag) => account(address, tag).eth_getCode,
    ...overrides,
  });
}
