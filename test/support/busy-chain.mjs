// A real geth with contracts that can be written to, seen through a node whose abilities a test can take away.
import { createHash } from 'node:crypto';
import { startGeth } from './geth.mjs';
import { STORE_INIT, write } from './geth-contracts.mjs';
import { startFinalProxy } from './geth-proxy.mjs';

/** A slot as a mapping has it, which nobody could guess. */
export const mappingSlot = (n) => BigInt(`0x${createHash('sha256').update(`holder ${n}`).digest('hex')}`);

export async function startBusyChain(options) {
  const geth = await startGeth(options);
  return {
    geth,
    /** Deploys contracts with these numbers of slots, and returns their addresses. */
    async deploy(...sizes) {
      const addresses = (await geth.mine(sizes.map(() => ({ data: STORE_INIT })))).map(
        (receipt) => receipt.contractAddress,
      );
      const filled = (size) => write(Array.from({ length: size }, (_, n) => [mappingSlot(n), n + 1]));
      await geth.mine(addresses.map((to, at) => ({ to, data: filled(sizes[at]), gas: 200_000 + 25_000 * sizes[at] })));
      return addresses;
    },
    /** Mines one block in which each account gets these `[holder, value]` writes. */
    transfer: (accounts, writes) =>
      geth.mine(
        accounts.map((to) => ({ to, data: write(writes.map(([holder, value]) => [mappingSlot(holder), value])) })),
      ),
    /**
     * A node on which each block is final at once. Its `limits` may be changed at any time: `debug: false` allows only
     * eth_ methods, `window` is how many blocks it keeps state for, and `down` fails every call.
     */
    async node(limits = {}) {
      const calls = [];
      const intercept = async ({ method, params }) => {
        calls.push(method);
        if (limits.down) throw new Error('down');
        if (limits.debug === false && !method.startsWith('eth_'))
          return { error: { code: -32601, message: 'no such method' } };
        if (limits.window !== undefined && /getProof|getCode|getStorageAt|traceBlock/.test(method)) {
          const block = method.startsWith('debug_')
            ? (await geth.call('eth_getBlockByHash', params[0], false)).number
            : params.at(-1);
          if ((await geth.head()) - Number(block) > limits.window)
            return { error: { code: -32000, message: 'historical state not available' } };
        }
        return limits.intercept?.({ method, params });
      };
      return { ...(await startFinalProxy(geth.url, { intercept })), limits, calls };
    },
  };
}
