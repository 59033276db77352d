import { callNode } from '../../scripts/demo/chain.mjs';
import { startRpcServer } from './rpc-server.js';

export { callNode, callNodeMany, mineBlock, startAnvil } from '../../scripts/demo/chain.mjs';

/** A proxy to a node. `faults[method](realReply, params)` gives the reply to send in place of the real one. */
export function startFaultyProxy(url, faults) {
  const forward =
    (method) =>
    async (...params) => {
      const reply = await callNode(url, method, ...params);
      return faults[method] ? faults[method](reply, params) : reply;
    };
  return startRpcServer(new Proxy({}, { get: (_, method) => forward(method) }));
}
