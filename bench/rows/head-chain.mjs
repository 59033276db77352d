// BSC's client with 64 accounts to follow: a three-hop route with a busy token, and small contracts that change at random.
import { setTimeout as sleep } from 'node:timers/promises';
import { privateKeyToAccount } from 'viem/accounts';
import { callNodeMany } from '../../scripts/demo/chain.mjs';
import { SENDER } from '../../test/support/bsc.mjs';
import { STORE_CODE, write } from '../../test/support/geth-contracts.mjs';
import { address, word } from '../../test/support/hex.mjs';
import { BUSY, holder, startRoute } from '../../test/support/route.mjs';
import { COIN, contractAt, openZeppelin } from '../../test/support/uniswap.mjs';

export const BLOCK_MS = 450;
/** In each block, besides the route's own swaps. One transfer in ten is to a new holder. */
const TRAFFIC = { transfers: 50, stores: 8, writes: 3, strangers: 5 };
/** With what the route's quote reads, they make 64. */
const STORES = Array.from({ length: 55 }, (_, n) => address(0x570e00 + n));
const STORE_SLOTS = 12;

const below = (limit) => Math.floor(Math.random() * limit);

export async function startHeadChain(holders) {
  const payer = privateKeyToAccount(word(0xbe7c));
  const storage = Array.from({ length: STORE_SLOTS }, (_, slot) => [slot, 1]);
  const alloc = Object.fromEntries(STORES.map((store) => [store, { code: STORE_CODE, storage }]));
  alloc[payer.address.toLowerCase()] = { balance: 10n ** 30n };
  const args = [
    '--ws',
    '--ws.addr=127.0.0.1',
    '--ws.port=0',
    '--ws.api=eth,net,web3,debug',
    '--txpool.accountslots=1000',
  ];
  const route = await startRoute('bsc', holders, { alloc, debug: true, args });
  const token = contractAt(BUSY, openZeppelin('ERC20'), SENDER);
  await route.node.send([token.transfer(payer.address, 10n ** 9n * COIN)]);

  let nonce = 0;
  async function sendTraffic() {
    const some = (count, make) => Array.from({ length: count }, make);
    const calls = [
      ...some(TRAFFIC.transfers, () => token.transfer(holder(below(holders * 1.1)), BigInt(1 + below(1e9)))),
      ...some(TRAFFIC.stores, () => ({
        to: STORES[below(STORES.length)],
        data: write(some(TRAFFIC.writes, () => [below(STORE_SLOTS), below(1e9)])),
      })),
      ...some(TRAFFIC.strangers, () => ({ to: address(0x57a00000 + below(1e5)), value: 1n })),
    ];
    const fees = { chainId: 56, gas: 150_000n, maxFeePerGas: 10n ** 9n, maxPriorityFeePerGas: 10n ** 9n };
    const signed = await Promise.all(calls.map((call) => payer.signTransaction({ ...call, ...fees, nonce: nonce++ })));
    await callNodeMany(
      route.node.url,
      signed.map((bytes) => ['eth_sendRawTransaction', bytes]),
    );
  }

  return {
    ...route,
    stores: STORES,
    socketUrl: route.node.url.replace('http', 'ws'),
    /** Gives the function that stops it. */
    keepBusy() {
      const trading = route.keepTrading();
      let isOver = false;
      const sending = (async () => {
        while (!isOver) await Promise.all([sendTraffic(), sleep(BLOCK_MS)]);
      })();
      return () => {
        isOver = true;
        return Promise.all([sending, trading.stop()]);
      };
    },
  };
}
