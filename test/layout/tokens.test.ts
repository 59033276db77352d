import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { parquetReadObjects } from 'hyparquet';
import { encodeAbiParameters, encodeFunctionData, keccak256 } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hasGeth, startGeth } from '../support/geth.js';
import { address, word } from '../support/hex.mjs';
import { ModelChain } from '../support/model-chain.js';
import { publishHead } from '../support/model-checkpoint.js';
import { compileSolidity } from '../support/solidity.mjs';
import { CLI, testWorkspace, workspace } from '../support/workspace.js';

const source = readFileSync(new URL('Tokens.sol', import.meta.url), 'utf8');
const compiled = compileSolidity('Tokens.sol', source, ['abi', 'evm.deployedBytecode.object']).contracts['Tokens.sol'];
const codeOf = (name) => `0x${compiled[name].evm.deployedBytecode.object}`;
const NAMES = ['Plain', 'LikeVyper', 'LikeSolady', 'Namespaced', 'Packed', 'Proxy', 'Rebasing', 'Favouring'];
const AT = Object.fromEntries(NAMES.map((name, at) => [name, address(0x70c00 + at)]));
const HOLDERS = Array.from({ length: 300 }, (_, at) => address(0x1000 + at));
const holdersOf = (name) => HOLDERS.slice(0, name === 'Plain' ? undefined : 3);
const calling = (functionName, ...args) => encodeFunctionData({ abi: compiled.Plain.abi, functionName, args });

describe.skipIf(!hasGeth)('tokens without a layout', () => {
  const space = workspace();
  let geth;
  const ask = async (name, ...call) =>
    `${BigInt(await geth.call('eth_call', { to: AT[name], data: calling(...call) }, 'latest'))}`;
  const balancesOf = async (name) =>
    Object.fromEntries(
      await Promise.all(holdersOf(name).map(async (holder) => [holder, await ask(name, 'balanceOf', holder)])),
    );

  beforeAll(async () => {
    const alloc = Object.fromEntries(NAMES.map((name) => [AT[name], { code: codeOf(name) }]));
    alloc[AT.Proxy].storage = [[0x1967, AT.Namespaced]];
    geth = await startGeth({ alloc });
    await geth.mine(NAMES.map((name) => ({ to: AT[name], data: calling('mint', holdersOf(name)), gas: 15_000_000 })));
    await geth.finalize();
    writeFileSync(space.path('holders.txt'), HOLDERS.join('\n'));
    await space.ok('sync', '--accounts', Object.values(AT).join(), '--rpc', geth.url, ...geth.chainArgs);
  });
  afterAll(() => Promise.all([geth?.close(), space.close()]));

  test.for(NAMES.slice(0, -2))('the holders of %s have the balances that balanceOf returns', async (name) => {
    const { variables, total, total_supply } = await space.ok('storage', 'latest', AT[name], '--keys', 'holders.txt');
    expect(Object.fromEntries(variables.map(({ keys, value }) => [keys[0], value]))).toEqual(await balancesOf(name));
    expect([total, total_supply]).toEqual(Array(2).fill(await ask(name, 'totalSupply')));
  });

  test('they come out as CSV and Parquet that other readers open, with the right total', async () => {
    const written = (format) =>
      execFileSync(
        process.execPath,
        [CLI, 'storage', 'latest', AT.Plain, 'balanceOf', '--keys', space.path('holders.txt'), '--format', format],
        {
          env: { ...process.env, ...space.env },
          stdio: 'pipe',
        },
      );
    const parquet = await parquetReadObjects({ file: new Uint8Array(written('parquet')).buffer });
    for (const rows of [parse(written('csv'), { columns: true }), parquet]) {
      expect(Object.fromEntries(rows.map(({ key, value }) => [key, value]))).toEqual(await balancesOf('Plain'));
      expect(`${rows.reduce((sum, { value }) => sum + BigInt(value), 0n)}`).toBe(await ask('Plain', 'totalSupply'));
    }
  });

  test('holders without a key are counted, and the shortfall is said', async () => {
    const { stdout, stderr } = await space.run(['storage', 'latest', AT.Plain]);
    expect(JSON.parse(stdout)).toMatchObject({ variables: [], unnamed_slot_count: 301, total: '0' });
    expect(stderr).toMatch(/come to 0, and the total supply is \d+.*--keys/);
  });

  test('stored logs give every holder, with no file of keys', async (context) => {
    const { ok } = testWorkspace(context);
    await ok('sync', '--accounts', AT.Plain, '--logs', '--start-block', 1, '--rpc', geth.url, ...geth.chainArgs);
    const total = await ask('Plain', 'totalSupply');
    expect(await ok('storage', 'latest', AT.Plain)).toMatchObject({
      variable_count: 300,
      unnamed_slot_count: 1,
      total,
    });
  });

  test('one balance needs no key, and a token that works balances out is refused', async () => {
    const balance = (name, holder) => ['storage', 'latest', AT[name], `balanceOf[${holder}]`];
    expect(await space.ok(...balance('Packed', HOLDERS[1]))).toMatchObject({
      type: 'uint256',
      value: await ask('Packed', 'balanceOf', HOLDERS[1]),
    });
    expect(await space.fails(2, ...balance('Rebasing', HOLDERS[1]))).toContain('works its balances out');
    expect(await space.fails(2, ...balance('Favouring', HOLDERS[1]))).toContain('its balanceOf returns 5');
    expect(await space.fails(2, 'storage', 'latest', AT.Favouring, '--keys', 'holders.txt')).toContain(
      'its balanceOf returns 5',
    );
    expect(await space.fails(2, 'storage', 'latest', AT.Plain, 'totalSupply')).toContain('--layout');
    expect(await space.fails(2, 'storage', 'latest', address(0xabc))).toContain('track');
  });
});

test('a partial token lists what is proven, zeros too, and any other balance is unknown', async (context) => {
  const space = testWorkspace(context);
  const slotOf = (holder) => keccak256(encodeAbiParameters([{ type: 'address' }, { type: 'uint256' }], [holder, 51n]));
  const [rich, poor, unproven] = HOLDERS;
  const chain = new ModelChain();
  await chain.mine({
    address: AT.Plain,
    code: codeOf('Plain'),
    storage: [
      [0, 9],
      [slotOf(rich), 7],
      [slotOf(unproven), 2],
    ],
  });
  await publishHead(space.store, chain, [], { partial: { [AT.Plain]: [slotOf(rich), slotOf(poor), word(77)] } });
  writeFileSync(space.path('holders.txt'), HOLDERS.join('\n'));
  const args = ['storage', 'latest', AT.Plain, '--fork', 'cancun'];
  expect(await space.ok(...args, '--keys', 'holders.txt')).toMatchObject({
    storage: 'partial',
    variables: [
      { keys: [rich], value: '7' },
      { keys: [poor], value: '0' },
    ],
    unnamed_slot_count: 1,
    total_supply: null,
  });
  expect(await space.fails(2, ...args, `balanceOf[${unproven}]`)).toContain('is unknown');
});
