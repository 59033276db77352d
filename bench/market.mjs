// Uniswap V2 and V3 from their npm packages on a geth, with four tokens in a row of pools, and the calls that are timed.
import assert from 'node:assert/strict';
import { maxUint256 } from 'viem';
import { DEV_ACCOUNT } from '../test/support/geth.mjs';
import { address } from '../test/support/hex.mjs';
import {
  artifact,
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
} from '../test/support/uniswap.mjs';

const HOLDERS = Array.from({ length: 100 }, (_, n) => address(0xa000 + n));
const POOLS_PER_BLOCK = 100;

async function mine(geth, transactions) {
  const receipts = await geth.mine(transactions.map((fields) => ({ gas: 8_000_000, ...fields })));
  assert.ok(receipts.every(({ status }) => status === '0x1'));
  return receipts;
}

async function deploy(geth) {
  const { create, creations } = deployer(DEV_ACCOUNT);
  const erc20 = openZeppelin('ERC20PresetFixedSupply');
  const tokens = [...'ABCD'].map((name) => create(erc20, [name, name, 10n ** 12n * COIN, DEV_ACCOUNT]));
  const weth = create(artifact('@uniswap/v2-periphery/build/WETH9')).address;
  const v2Factory = create(artifact('@uniswap/v2-core/build/UniswapV2Factory'), [DEV_ACCOUNT]);
  const v3Factory = create(core('UniswapV3Factory'));
  const v3 = [v3Factory.address, weth];
  const drawing = create(periphery('libraries/NFTDescriptor'));
  const descriptor = create(periphery('NonfungibleTokenPositionDescriptor'), [weth, `0x45${'00'.repeat(31)}`], drawing);
  const contracts = {
    tokens,
    v3Factory,
    v2Router: create(artifact('@uniswap/v2-periphery/build/UniswapV2Router02'), [v2Factory.address, weth]),
    v3Router: create(periphery('SwapRouter'), v3),
    quoter: create(periphery('lens/QuoterV2'), v3),
    positions: create(periphery('NonfungiblePositionManager'), [...v3, descriptor.address]),
    tickLens: create(periphery('lens/TickLens')),
    multicall: create(periphery('lens/UniswapInterfaceMulticall')),
  };
  await mine(geth, creations);
  return contracts;
}

/** Opens the market on a new geth. Gives the calls by name; those in `untuned` were not looked at while tuning. */
export async function openMarket(geth) {
  const { tokens, v3Factory, v2Router, v3Router, quoter, positions, tickLens, multicall } = await deploy(geth);
  const row = tokens.map((token) => token.address);
  const pairs = [0, 1, 2].map((at) => row.slice(at, at + 2).sort());
  const addLiquidity = (pair) =>
    v2Router.addLiquidity(...pair, 10n ** 6n * COIN, 10n ** 6n * COIN, 0, 0, DEV_ACCOUNT, NEVER);
  const mint = (pair, width) =>
    positions.mint([...pair, FEE, -width, width, 1000n * COIN, 1000n * COIN, 0, 0, DEV_ACCOUNT, NEVER]);
  await mine(geth, [
    ...tokens.flatMap((token) => [v2Router, v3Router, positions].map((to) => token.approve(to.address, maxUint256))),
    ...pairs.map(addLiquidity),
    ...pairs.map((pair) => positions.createAndInitializePoolIfNecessary(...pair, FEE, PRICE_OF_ONE)),
    ...pairs.flatMap((pair) => [60, 120, 180, 240, 300, 600, 6000].map((width) => mint(pair, width))),
  ]);
  await mine(
    geth,
    HOLDERS.map((holder, at) => tokens[0].transfer(holder, BigInt(at + 1) * COIN)),
  );

  // This much crosses four ticks of the first pool.
  const amount = 5500n * COIN;
  const route = (hops) => pathOf(row.slice(0, hops + 1));
  const byHops = (name, call) => [1, 2, 3].map((hops) => [`${name}, ${hops} hop${hops > 1 ? 's' : ''}`, call(hops)]);
  const pool = `0x${(await geth.call('eth_call', v3Factory.getPool(...pairs[0], FEE), 'latest')).slice(-40)}`;
  const tuned = Object.fromEntries([
    ['balanceOf', tokens[0].balanceOf(HOLDERS[0])],
    ...byHops('V2 quote', (hops) => v2Router.getAmountsOut(amount, row.slice(0, hops + 1))),
    ...byHops('V3 quote', (hops) => quoter.quoteExactInput(route(hops), amount)),
    ['V3 swap', v3Router.exactInput([route(2), DEV_ACCOUNT, NEVER, amount, 0])],
    [
      'Multicall of 100 balances',
      multicall.multicall(HOLDERS.map((who) => [row[0], 1e5, tokens[0].balanceOf(who).data])),
    ],
  ]);
  const untuned = {
    'V2 swap': v2Router.swapExactTokensForTokens(amount, 0, row, DEV_ACCOUNT, NEVER),
    'V2 addLiquidity': addLiquidity(pairs[0]),
    'V3 mint': mint(pairs[0], 1200),
    TickLens: tickLens.getPopulatedTicksInWord(pool, 0),
    'Position as SVG': positions.tokenURI(1),
  };
  return { calls: { ...tuned, ...untuned }, untuned: Object.keys(untuned), v3Factory };
}

/** Makes more pools of the V3 factory, and gives a call that reads each one's oracle. */
export async function addPools(geth, v3Factory, count) {
  const pools = [];
  while (pools.length < count) {
    const others = Array.from({ length: POOLS_PER_BLOCK }, (_, at) => address(0xc0000 + pools.length + at));
    const receipts = await mine(
      geth,
      others.map((other) => v3Factory.createPool(HOLDERS[0], other, FEE)),
    );
    pools.push(
      ...receipts.map(({ logs }) => contractAt(`0x${logs[0].data.slice(-40)}`, core('UniswapV3Pool'), DEV_ACCOUNT)),
    );
  }
  await mine(
    geth,
    pools.map((pool) => ({ ...pool.initialize(PRICE_OF_ONE), gas: 200_000 })),
  );
  return pools.map((pool) => pool.observe([0]));
}

/** The head's accounts, for the peers. geth gives up to 256. */
export async function dumpAccounts(geth) {
  const { accounts } = await geth.call('debug_dumpBlock', 'latest');
  const plain = ([key, { balance, nonce, code = '0x', storage = {} }]) => {
    const slots = Object.entries(storage).map(([slot, value]) => [slot, `0x${value.padStart(64, '0')}`]);
    return [key.toLowerCase(), { balance, nonce, code, storage: Object.fromEntries(slots) }];
  };
  return Object.fromEntries(Object.entries(accounts).map(plain));
}
