// Three Uniswap V3 pools in a row on geth or on BSC's client: a plain token, one behind an ERC-1967 proxy, a busy one with
// many holders, and another plain one. The node keeps the state of 128 blocks.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { concat, keccak256, maxUint256, toBytes } from 'viem';
import { callNode } from '../../scripts/demo/chain.mjs';
import { SENDER, startBsc } from './bsc.mjs';
import { DEV_ACCOUNT, startGeth } from './geth.mjs';
import { address, quantity, word } from './hex.mjs';
import { roundTrips } from './hosted-node.mjs';
import {
  COIN,
  contractAt,
  core,
  deployer,
  FEE,
  NEVER,
  openZeppelin,
  PRICE_OF_ONE,
  pathOf,
  periphery,
} from './uniswap.mjs';

const named = (name) => `0x${keccak256(toBytes(name)).slice(-40)}`;
export const ROW = ['first', 'proxy', 'busy', 'last'].map(named);
export const [, PROXY, BUSY] = ROW;
const [ADMIN, OLD_LOGIC] = ['admin', 'old logic'].map(named);
export const NEW_LOGIC = named('new logic');

/** Too many for a crawl. The proxy token has this many holders. */
const MANY_HOLDERS = 20_000;
const FEW_HOLDERS = 10;
const WIDTHS = [60, 120, 180, 240, 300, 360, 420, 600, 1200, 6000];
/** It crosses several ticks of each pool. */
const QUOTED = 6000n * COIN;
const TRANSFERS_PER_TRADE = 5;
const TRADES_PER_MINT = 50;

export const holder = (n) => address(0x10000000 + n);
const proxySlot = (name) => BigInt(keccak256(toBytes(`eip1967.proxy.${name}`))) - 1n;
const codeOf = (name) => openZeppelin(name).deployedBytecode;

function genesisOf(trader, holders) {
  const balanceSlot = (who) => keccak256(concat([word(who), word(0)]));
  const all = Array.from({ length: holders }, (_, n) => [balanceSlot(holder(n)), COIN]);
  const balances = (count) => [[balanceSlot(trader), 10n ** 12n * COIN], ...all.slice(0, count)];
  const token = (count) => ({ code: codeOf('ERC20'), storage: balances(count) });
  const pointers = [
    [proxySlot('implementation'), OLD_LOGIC],
    [proxySlot('admin'), ADMIN],
  ];
  return {
    [ROW[0]]: token(FEW_HOLDERS),
    [PROXY]: { code: codeOf('TransparentUpgradeableProxy'), storage: [...pointers, ...balances(MANY_HOLDERS)] },
    [BUSY]: token(holders),
    [ROW[3]]: token(FEW_HOLDERS),
    [ADMIN]: { code: codeOf('ProxyAdmin'), storage: [[0, trader]] },
    [OLD_LOGIC]: { code: codeOf('ERC20') },
    [NEW_LOGIC]: { code: codeOf('ERC20PresetFixedSupply') },
  };
}

/** BSC seals on its own clock, so trades come a little faster than its blocks. geth seals a block for each. */
const CLIENTS = {
  geth: { trader: DEV_ACCOUNT, tradeMs: 450, start: (own) => startGeth({ archive: false, ...own }) },
  bsc: { trader: SENDER, tradeMs: 350, start: (own) => startBsc({ kind: 'pruned', debug: false, ...own }) },
};

/** `options` are the node's, and its `alloc` is added to the genesis. */
export async function startRoute(client, holders = MANY_HOLDERS, options = {}) {
  const { trader, tradeMs, start } = CLIENTS[client];
  const node = await start({ ...options, alloc: { ...genesisOf(trader, holders), ...options.alloc } });
  async function send(transactions, gas = 3_000_000n) {
    const receipts = await (node.mine ?? node.send)(transactions.map((fields) => ({ gas, ...fields })));
    assert.ok(receipts.every(({ status }) => status === '0x1'));
    return receipts;
  }

  const { create, creations } = deployer(trader);
  const factory = create(core('UniswapV3Factory'));
  const unused = address(0);
  const router = create(periphery('SwapRouter'), [factory.address, unused]);
  const quoter = create(periphery('lens/QuoterV2'), [factory.address, unused]);
  const positions = create(periphery('NonfungiblePositionManager'), [factory.address, unused, unused]);
  const tokens = ROW.map((token) => contractAt(token, openZeppelin('ERC20'), trader));
  const pairs = [0, 1, 2].map((at) => ROW.slice(at, at + 2).sort());
  const mint = (pair, width) => {
    const amount = (width === WIDTHS.at(-1) ? 20_000n : 1000n) * COIN;
    return positions.mint([...pair, FEE, -width, width, amount, amount, 0, 0, trader, NEVER]);
  };
  await send(
    [...creations, ...pairs.map((pair) => positions.createAndInitializePoolIfNecessary(...pair, FEE, PRICE_OF_ONE))],
    8_000_000n,
  );
  const opened = await send([
    ...tokens.flatMap((token) => [router, positions].map((to) => token.approve(to.address, maxUint256))),
    ...pairs.flatMap((pair) => WIDTHS.map((width) => mint(pair, width))),
  ]);
  const poolOf = async (pair) =>
    `0x${(await node.call('eth_call', factory.getPool(...pair, FEE), 'latest')).slice(-40)}`;
  const pools = await Promise.all(pairs.map(poolOf));
  // It has no sender, so it is made by the zero address, which has no funds.
  const quote = { to: quoter.address, data: quoter.quoteExactInput(pathOf(ROW), QUOTED).data };

  let trades = 0;
  /** Takes a pool's price up to 330 ticks to one side of where it began. The side changes with each trade. */
  function swap(pair, at) {
    const isDown = (trades + at) % 2 === 0;
    const ticks = BigInt((isDown ? -1 : 1) * (70 + (((trades + at) * 37) % 260)));
    const limit = PRICE_OF_ONE + (PRICE_OF_ONE * ticks) / 20_000n;
    const [sold, bought] = isDown ? pair : pair.toReversed();
    return router.exactInputSingle([sold, bought, FEE, trader, NEVER, 10n ** 6n * COIN, 0, limit]);
  }

  /** A swap in each pool, and transfers of the busy token. */
  function trade() {
    trades++;
    const payees = Array.from({ length: TRANSFERS_PER_TRADE }, (_, at) => holder(((trades * 5 + at) * 7919) % holders));
    // A new position has ticks that no earlier quote has read.
    const minted = trades / TRADES_PER_MINT;
    return send([
      ...(Number.isInteger(minted) ? [mint(pairs[minted % 3], 420 + 60 * minted)] : []),
      ...pairs.map(swap),
      ...payees.map((payee) => ({ ...tokens[2].transfer(payee, 1n), gas: 100_000n })),
    ]);
  }

  return {
    node,
    pools,
    quote,
    trade,
    openedAt: Number(opened.at(-1).blockNumber),
    /** The arguments of `track` and `call`. */
    quoteArgs: [quote.to, 'quoteExactInput(bytes,uint256)(uint256,uint160[],uint32[],uint256)', pathOf(ROW), QUOTED],
    quoteAt: (block, url = node.url) => callNode(url, 'eth_call', quote, quantity(block)),

    /** Gives the proxy token other code. Returns the block. */
    async upgrade() {
      const [receipt] = await send([contractAt(ADMIN, openZeppelin('ProxyAdmin'), trader).upgrade(PROXY, NEW_LOGIC)]);
      return Number(receipt.blockNumber);
    },

    /** Trades until `stop`, which throws if a trade has failed. `blocks` are those with a swap. */
    keepTrading() {
      const blocks = new Set();
      const failures = [];
      let isOver = false;
      const trading = (async () => {
        let last;
        while (!isOver) {
          last = trade().then(
            (receipts) => blocks.add(Number(receipts.at(-1 - TRANSFERS_PER_TRADE).blockNumber)),
            (error) => failures.push(error),
          );
          await Promise.all([sleep(tradeMs), node.mine && last]);
        }
        await last;
        assert.ifError(failures[0]);
      })();
      const stop = () => {
        isOver = true;
        return trading;
      };
      return { blocks, stop };
    },

    /**
     * Counts the exchanges of a `track` that published this block. A call completes a pool if it asks for slots of one, and
     * for none that the quote reads.
     */
    async count(exchanges, block) {
      const { accessList } = await node.call('eth_createAccessList', { ...quote, from: trader }, quantity(block));
      const isRead = (pool, key) =>
        accessList.some((entry) => entry.address === pool && entry.storageKeys.includes(key));
      const completesPool = ({ method, params: [account, keys] }) =>
        method === 'eth_getProof' &&
        pools.includes(account) &&
        keys.length > 0 &&
        !keys.some((key) => isRead(account, key));
      return {
        roundTrips: roundTrips(exchanges.filter(({ calls }) => !calls.every(completesPool))),
        withPools: roundTrips(exchanges),
        requests: exchanges.length,
        calls: exchanges.flatMap(({ calls }) => calls).length,
      };
    },
  };
}
