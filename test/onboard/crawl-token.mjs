// A token on a real geth that answers only eth_ methods, and only for its last blocks. For tests and bench/crawl.mjs.
import { keccak_256 } from '@noble/hashes/sha3.js';
import { startGeth } from '../support/geth.mjs';
import { STORE_CODE, write } from '../support/geth-contracts.mjs';
import { startFinalProxy } from '../support/geth-proxy.mjs';

export const TOKEN = `0x${'70'.repeat(20)}`;

const hash = (bytes) => Buffer.from(keccak_256(bytes));

/** The slot of a holder's balance, in a Solidity mapping at slot 0. */
function balanceSlot(holder) {
  const address = hash(Buffer.from(`holder ${holder}`)).fill(0, 0, 12);
  return BigInt(`0x${hash(Buffer.concat([address, Buffer.alloc(32)])).toString('hex')}`);
}

/** `window` is how many blocks stay provable. `onProof(keys)` runs before each eth_getProof of the token's slots is answered. */
export async function startToken(holders, { window, onProof = async (_keys) => {} }) {
  const balances = new Map(Array.from({ length: holders }, (_, at) => [balanceSlot(at), 10n ** 18n + BigInt(at)]));
  const geth = await startGeth({ archive: false, alloc: { [TOKEN]: { code: STORE_CODE, storage: balances } } });
  await geth.mineEmpty();
  let head = 1;
  let transfers = 0;
  const counts = { keys: 0, refused: 0 };
  const proxy = await startFinalProxy(geth.url, {
    async intercept({ method, params }) {
      if (!method.startsWith('eth_'))
        return { error: { code: -32601, message: `the method ${method} does not exist` } };
      if (method !== 'eth_getProof') return undefined;
      const keys = params[0] === TOKEN ? params[1] : [];
      if (keys.length > 0) await onProof(keys);
      counts.keys += keys.length;
      if (!(head - Number(params[2]) >= window)) return undefined;
      counts.refused++;
      return { error: { code: -32000, message: 'block is out of range' } };
    },
  });

  /** Every fourth transfer moves a whole balance to a new holder, so keys come and go while the size stays. */
  function transfer() {
    const slots = [...balances.keys()];
    const pick = (step) => slots[(transfers * 7919 + step) % slots.length];
    const isWhole = ++transfers % 4 === 0;
    const [from, to] = [pick(0), isWhole ? balanceSlot(holders + transfers) : pick(1)];
    const amount = isWhole ? balances.get(from) : 1000n;
    const writes = [
      [from, balances.get(from) - amount],
      [to, (balances.get(to) ?? 0n) + amount],
    ];
    for (const [slot, value] of writes) value === 0n ? balances.delete(slot) : balances.set(slot, value);
    return { to: TOKEN, data: write(writes) };
  }

  return {
    geth,
    url: proxy.url,
    counts,
    /** Mines one block of transfers. */
    async trade(count) {
      const [receipt] = await geth.mine(Array.from({ length: count }, transfer));
      head = Number(receipt.blockNumber);
    },
    async close() {
      await proxy.close();
      await geth.close();
    },
  };
}
