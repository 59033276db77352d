import { privateKeyToAccount } from 'viem/accounts';
import { getContractAddress } from 'viem/utils';
import { DEV_ACCOUNT } from './geth.mjs';
import { create, FACTORY_CODE, initCode, RELAY_CODE, relay, STORE_INIT, write } from './geth-contracts.mjs';
import { quantity } from './hex.mjs';

const ZERO_ADDRESS = `0x${'0'.repeat(40)}`;

/** Pairs from an object of slots and values. */
const set = (slots, ending) => write(Object.entries(slots), ending);

/**
 * Drives a node from `startGeth` through every kind of state change that its fork has. Returns
 * `{ accounts, named, firstBlock, lastBlock }`, where `named` gives each of the sorted accounts by its part:
 * - `store`, `other`: slot writes and clears, reverted calls, and a SELFDESTRUCT that is reverted
 * - `doomed`: an old contract that runs SELFDESTRUCT, which deletes it only on shanghai
 * - `reborn`: runs SELFDESTRUCT with storage left, then CREATE2 aims at it again, which succeeds only on shanghai
 * - `flash`: made and destroyed in one transaction, then made again for good
 * - `prefunded`: holds a balance, then is made and destroyed in one transaction
 * - `delegated`, `undelegated`: from prague on, EIP-7702 delegations that are set, changed and, for the second, cleared
 * - `absent`: never touched
 */
export async function runScenario(geth) {
  /** Mines one block. Exactly the transactions marked `fails` must revert. */
  async function block(...transactions) {
    const receipts = await geth.mine(transactions.map(({ fails: _, ...fields }) => fields));
    const wrong = receipts.findIndex(({ status }, at) => (status !== '0x1') !== Boolean(transactions[at].fails));
    if (wrong >= 0) throw new Error(`Transaction ${wrong} of block ${Number(receipts[0].blockNumber)} ended wrongly.`);
    return receipts;
  }

  const firstBlock = (await geth.head()) + 1;
  const codes = [STORE_INIT, STORE_INIT, STORE_INIT, initCode(FACTORY_CODE), initCode(RELAY_CODE)];
  const receipts = await block(...codes.map((data) => ({ data })));
  const [store, other, doomed, factory, relayer] = receipts.map((receipt) => receipt.contractAddress);
  const [reborn, flash, prefunded] = ['0x01', '0x02', '0x03'].map((salt) =>
    getContractAddress({ opcode: 'CREATE2', from: factory, salt, bytecode: STORE_INIT }).toLowerCase(),
  );
  const named = { store, other, doomed, reborn, flash, prefunded, absent: `0x${'ab'.repeat(20)}` };

  await block(
    { to: store, data: set({ 100: 1, 101: 2, 102: 3, 103: 4, [2n ** 256n - 1n]: 2n ** 256n - 1n }), value: 5 },
    { to: other, data: set({ 100: 7 }) },
    { to: doomed, data: set({ 100: 8, 101: 9 }), value: 1000 },
    { to: factory, data: create(1, set({ 100: 10, 101: 11 })), value: 7 },
    { to: prefunded, value: 99 },
  );
  await block(
    { to: store, data: set({ 100: 0 }) },
    { to: store, data: set({ 101: 20, 104: 21 }) },
    { to: store, data: set({ 101: 2, 104: 0, 102: 0 }) },
    { to: store, data: set({ 102: 22 }) },
  );
  await geth.mineEmpty();
  await block(
    { to: store, data: set({ 103: 0, 105: 30 }, 'revert'), fails: true },
    { to: relayer, data: relay(store, set({ 106: 31 }, 'revert')) },
    { to: relayer, data: relay(other, set({ 101: 32 })) },
    { to: relayer, data: relay(other, set({}, 'destroy'), 'revert'), fails: true },
  );
  await block(
    { to: doomed, data: set({ 102: 40 }, 'destroy') },
    { to: reborn, data: set({}, 'destroy') },
    { to: factory, data: create(2, set({ 100: 41 }, 'destroy')), value: 3 },
    { to: factory, data: create(3, set({ 100: 42 }, 'destroy')) },
  );
  await block(
    { to: factory, data: create(1, set({ 101: 50, 102: 51 })), gas: 5_000_000 },
    { to: factory, data: create(2, set({ 101: 52 })) },
  );

  if (['prague', 'osaka'].includes(geth.fork)) {
    const [kept, cleared] = ['11', '22'].map((byte) => privateKeyToAccount(`0x${byte.repeat(32)}`));
    Object.assign(named, { delegated: kept.address.toLowerCase(), undelegated: cleared.address.toLowerCase() });
    const delegate = async (signer, address, fields) => {
      const nonce = Number(await geth.call('eth_getTransactionCount', signer.address, 'latest'));
      const { r, s, yParity } = await signer.signAuthorization({ address, chainId: geth.chain.id, nonce });
      const numbers = Object.entries({ chainId: geth.chain.id, nonce, yParity, r, s });
      const authorization = { address, ...Object.fromEntries(numbers.map(([key, value]) => [key, quantity(value)])) };
      return { to: signer.address, authorizationList: [authorization], ...fields };
    };
    await block(
      await delegate(kept, store, { data: set({ 100: 60 }) }),
      await delegate(cleared, store, { data: set({ 100: 61, 101: 62 }) }),
    );
    await block(
      await delegate(kept, other, { data: set({ 100: 63 }, 'revert'), fails: true }),
      await delegate(cleared, other, { data: set({ 101: 0, 102: 64 }) }),
    );
    await block(await delegate(cleared, ZERO_ADDRESS, { to: DEV_ACCOUNT }));
  }
  await block({ to: store, data: set({ 107: 70 }) }, { to: other, data: set({ 100: 0 }) });
  return { accounts: Object.values(named).sort(), named, firstBlock, lastBlock: await geth.head() };
}
