import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { parse } from 'csv-parse/sync';
import { decodeAbiParameters, encodeFunctionData } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findCheckpoint } from '../../src/catalog/catalog.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { readLayout } from '../../src/layout/layout-file.js';
import { findPlace, nameOf, parsePath, readValue, slotReader } from '../../src/layout/path.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { address } from '../support/hex.mjs';
import { compileSolidity } from '../support/solidity.mjs';
import { workspace } from '../support/workspace.js';

const [ALICE, BOB, DEAD] = [0xa11ce, 0xb0b, 0xdead].map(address);
const TEXT_KEY = 'a "b", c]';
const KEYS = [ALICE, BOB, '-300', '0x0000beef', TEXT_KEY, '0xc0ffee', `${2n ** 255n}`, '-887272'];
const OUTPUTS = ['abi', 'storageLayout', 'evm.bytecode.object', 'evm.deployedBytecode.object'];
const output = compileSolidity('src/Kinds.sol', readFileSync(new URL('Kinds.sol', import.meta.url), 'utf8'), OUTPUTS);
const { Kinds, Base } = output.contracts['src/Kinds.sol'];
const { abi, storageLayout, evm } = Kinds;
const ARTIFACT = {
  abi,
  storageLayout,
  deployedBytecode: { object: `0x${evm.deployedBytecode.object}` },
  ast: output.sources['src/Kinds.sol'].ast,
};

const space = workspace();
afterAll(() => space.close());

function save(name, content) {
  mkdirSync(dirname(space.path(name)), { recursive: true });
  writeFileSync(space.path(name), typeof content === 'string' ? content : JSON.stringify(content));
  return space.path(name);
}
save('Kinds.json', ARTIFACT);
save('keys.json', KEYS);

describe.skipIf(!hasGeth)('a contract with every kind of variable', () => {
  let geth;
  let contract;
  let second;
  let first;
  let listed;
  const flags = ['--layout', 'Kinds.json', '--keys', 'keys.json'];

  async function sync() {
    await geth.finalize();
    return space.ok('sync', '--accounts', `${contract},${second}`, '--rpc', geth.url, ...geth.chainArgs);
  }

  beforeAll(async () => {
    geth = await startGeth();
    const deployed = await geth.mine(
      [Kinds, Base].map(({ evm }) => ({ data: `0x${evm.bytecode.object}`, gas: 15_000_000 })),
    );
    [contract, second] = deployed.map(({ contractAddress }) => contractAddress);
    first = await sync();
    listed = await space.ok('storage', 'latest', contract, ...flags);
  });
  afterAll(() => geth?.close());

  /** What geth's run of the getter returns. Only the path says which getter that is. */
  async function fromGetter(path: string, block = first.header.number) {
    const keys = [...path.matchAll(/\[("(?:[^"\\]|\\.)*"|[^\]]*)\]/g)].map(([, key]) =>
      /^("|true)/.test(key) ? JSON.parse(key) : key,
    );
    const names = path.replace(/\[".*"\]|\[.*?\]|#/g, '').split('.');
    const find = (name) => abi.find((item) => item.name === name && item.inputs.length === keys.length);
    const getter = find(names.join('_')) ?? find(names[0]);
    const args = keys.map((key, at) => (getter.inputs[at].type.includes('int') ? BigInt(key) : key));
    const data = await geth.call(
      'eth_call',
      { to: contract, data: encodeFunctionData({ abi: [getter], args }) },
      `0x${block.toString(16)}`,
    );
    const outputs = getter.outputs.map(({ type }) => ({ type: type.replace('function', 'bytes24') }));
    const at = outputs.length === 1 ? 0 : getter.outputs.findIndex(({ name }) => name === names[1]);
    const value = decodeAbiParameters(outputs, data)[at];
    return typeof value === 'boolean' ? value : outputs[at].type === 'address' ? value.toLowerCase() : String(value);
  }

  test('the listing names every slot, and each value is what its getter returns', async () => {
    const account = await space.ok('show', 'latest', '--address', contract);
    expect(listed).toMatchObject({ storage: 'complete', slot_count: account.slot_count, unnamed_slot_count: 0 });
    const paths = listed.variables.map(({ path }) => path);
    expect(new Set(paths).size).toBe(listed.variable_count);
    const variables = storageLayout.storage.map(({ label }) => label);
    expect([...new Set(paths.map((path) => /^\w+/.exec(path)[0]))]).toEqual([...new Set(variables)]);
    expect(paths).toEqual(
      expect.arrayContaining([
        ...['hidden#2', 'unset', 'packed[2]', 'sparse[777]', 'shorts[16]', 'jagged[0].length', 'points[0].note'],
        ...[`pools[1].shares[${ALICE}]`, 'tree.children[3].children[200].weight', 'deep[-300][true][0x0000beef]'],
        ...[`byText[${JSON.stringify(TEXT_KEY)}]`, `lists[${2n ** 255n}][0]`, 'byTick[-887272]', 'byMode[1][2]'],
      ]),
    );
    for (const { path, value } of listed.variables) expect([path, value]).toEqual([path, await fromGetter(path)]);
  });

  test('each path reads alone what the listing has, and an entry that was never written reads as its getter does', async () => {
    const read = slotReader(
      await openCheckpointView(space.store, await findCheckpoint(space.store, first.snapshot_id)),
      contract,
    );
    const { layout } = await readLayout(space.path('Kinds.json'));
    const byPath = async (path) => {
      const place = await findPlace(layout, parsePath(path), read);
      return { ...nameOf(place), value: await readValue(place, read) };
    };
    for (const row of listed.variables) expect(await byPath(row.path)).toEqual(row);
    for (const path of [`balances[${BOB}]`, 'byText[""]', 'sparse[999]', 'byBytes[0x].note', 'lists[1].length'])
      expect([path, (await byPath(path)).value]).toEqual([path, await fromGetter(path)]);
    expect((await byPath(` byText [ '${TEXT_KEY}' ] `)).value).toBe(
      await fromGetter(`byText[${JSON.stringify(TEXT_KEY)}]`),
    );

    for (const [path, cause] of [
      ['shorts[17]', 'its length is 17'],
      ['packed[5]', 'its length is 5'],
      ['shorts[-1]', 'not an index'],
      ['deep[32768]', 'takes int16'],
      ['deep[1][true][0xbeef]', 'takes bytes4'],
      ['balances[0x12]', 'not an address'],
      ['hidden', 'hidden#1, hidden#2'],
      ['point.z', 'It has x, y, note'],
      ['most[0]', 'has the type uint256'],
      ['balances[', 'not a path'],
      ['byText["\\q"]', 'not a path'],
      ['', 'not a path'],
    ]) {
      await expect(byPath(path), path).rejects.toMatchObject({ exitCode: 2, message: expect.stringContaining(cause) });
    }
  });

  test('the command gives one value, or what lies under a path, and counts what it has no key for', async () => {
    const storage = (...args) => space.ok('storage', first.snapshot_id, contract, ...args, '--layout', 'Kinds.json');
    const { slot } = listed.variables.find(({ path }) => path === `allowed[${ALICE}][${BOB}]`);
    expect(await storage(`allowed[${ALICE}][${BOB}]`)).toMatchObject({ slot, type: 'uint256', value: '5' });
    const under = await storage(`allowed[${ALICE}]`, '--keys', 'keys.json');
    expect(under).toMatchObject({ variables: [{ keys: [ALICE, BOB], value: '5' }], unnamed_slot_count: 0 });
    // Three entries of one slot, 1 + 3 of byText, 3 of byBytes, 2 of lists, and one each of deep and byTick.
    expect(await storage()).toMatchObject({ unnamed_slot_count: 14 });
  });

  test("a contract's text is exact in JSON, and harmless in CSV", async () => {
    const { stdout, stderr } = await space.run(['storage', first.snapshot_id, contract, ...flags, '--format', 'csv']);
    expect(listed.variables.find(({ path }) => path === 'formula').value).toBe('=1+1\u001b[2J');
    expect(parse(stdout, { columns: true })).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ path: 'formula', value: "'=1+1\\u001b[2J" }),
        expect.objectContaining({ key: ALICE, second_key: BOB, value: '5' }),
        expect.objectContaining({ path: 'small', value: '-5' }),
      ]),
    );
    expect(stderr).toContain(`0 of ${listed.slot_count} slots are left unnamed`);
  });

  test("another contract's layout ends soon, and a string that is none is null or an error", async () => {
    const slotOf = (name) => storageLayout.storage.find(({ label }) => label === name).slot;
    const misplaced = storageLayout.storage.filter(({ label }) => ['story', 'jagged'].includes(label));
    save('wrong.json', {
      ...storageLayout,
      storage: misplaced.map((variable) => ({ ...variable, slot: slotOf('most') })),
    });
    const args = ['storage', first.snapshot_id, contract, '--layout', 'wrong.json'];
    expect((await space.ok(...args)).variables).toMatchObject([
      { path: 'story', value: null },
      { path: 'jagged.length' },
    ]);
    expect((await space.run(['storage', 'latest', second, ...flags])).stderr).toContain('comes with other code');
    expect(await space.fails(2, ...args, 'story')).toContain('holds no string');
  });

  test('changes names the variables that differ, in the account that has the code of the layout', async () => {
    const before = (path) => fromGetter(path);
    await geth.mine([{ to: contract, data: encodeFunctionData({ abi, functionName: 'change' }) }]);
    const { header } = await sync();
    const { changes, unnamed_slot_count } = await space.ok('changes', first.snapshot_id, 'latest', ...flags);
    const slots = changes.filter(({ kind }) => kind === 'slot');
    const expected = [{ path: 'shorts[16]', from: '16', to: '0' }];
    for (const path of ['small', 'shorts.length', 'story', `allowed[${ALICE}][${BOB}]`])
      expected.push({ path, from: await before(path), to: await fromGetter(path, header.number) });
    const named = slots.flatMap(({ variables }) => variables);
    const byPath = (a, b) => (a.path < b.path ? -1 : 1);
    expect(named.filter((variable) => 'from' in variable).sort(byPath)).toMatchObject(expected.sort(byPath));
    expect(named.filter(({ path }) => path === 'story')).toHaveLength(4);
    expect([unnamed_slot_count, slots.filter(({ variables }) => variables.length === 0).length]).toEqual([1, 1]);

    const bare = [
      'changes',
      'latest',
      first.snapshot_id,
      '--layout',
      save('bare.json', storageLayout),
      '--keys',
      save('dead.txt', DEAD),
    ];
    expect(await space.fails(2, ...bare)).toContain('--address');
    const back = await space.ok(...bare, '--address', contract);
    expect(back.changes.flatMap(({ variables = [] }) => variables)).toContainEqual({
      path: `balances[${DEAD}]`,
      type: 'uint256',
      from: '1',
      to: '0',
    });
  });
});

describe('the layout file', () => {
  const variables = async (path, contract?) => (await readLayout(path, contract)).layout.type.members;
  const hardhat = { abi, contractName: 'Kinds', sourceName: 'src/Kinds.sol' };

  test('is read from whatever solc, Foundry and Hardhat write', async () => {
    const expected = await variables(space.path('Kinds.json'));
    expect(expected.find(({ name }) => name === 'tick').type.abi).toBe('int24');
    save('v2/build-info/1.json', { input: {}, output });
    save('v2/src/Kinds.sol/Kinds.dbg.json', { buildInfo: '../../build-info/1.json' });
    save('v3/build-info/2.output.json', { output: { contracts: { 'project/src/Kinds.sol': { Kinds, Base } } } });
    const deep = JSON.parse(`${'{"body":'.repeat(100)}1${'}'.repeat(100)}`);
    for (const [path, contract] of [
      [save('standard.json', output), 'Kinds'],
      [
        save('combined.json', {
          contracts: { 'Kinds.sol:Kinds': { abi, 'storage-layout': JSON.stringify(storageLayout) } },
        }),
      ],
      [space.path('v2/build-info/1.json'), 'Kinds.sol:Kinds'],
      [save('v2/src/Kinds.sol/Kinds.json', { ...hardhat, _format: 'hh-sol-artifact-1' })],
      [save('v3/src/Kinds.sol/Kinds.json', { ...hardhat, buildInfoId: '2', inputSourceName: 'project/src/Kinds.sol' })],
      [save('saved.json', `\ufeff${JSON.stringify({ ast: deep, ...Kinds }, null, 2).replaceAll('\n', '\r\n')}`)],
    ]) {
      expect(await variables(path, contract), path).toEqual(expected);
    }
  });

  test('without an ABI, a user-defined type is shown as its bytes, and the padding of its key is never guessed', async () => {
    const { layout } = await readLayout(save('alone.json', storageLayout));
    const read = async () => 2n ** 256n - 1n;
    expect(await readValue(await findPlace(layout, parsePath('tick'), read), read)).toBe('0xffffff');
    await expect(findPlace(layout, parsePath('byTick[0x000005]'), read)).rejects.toThrow('whole word');
    const slotIn = async (layout) => (await findPlace(layout, parsePath('byTick[-887272]'), read)).slot;
    expect(await slotIn(layout)).toBe(await slotIn((await readLayout(space.path('Kinds.json'))).layout));
  });

  const variable = { label: 'a', slot: '0', offset: 0, type: 't' };
  const type = { encoding: 'inplace', label: 'uint256', numberOfBytes: '32' };
  test.for([
    [output, /Choose one with --contract: src\/Kinds.sol:Base, src\/Kinds.sol:Kinds/],
    [{ abi }, /has no storage layout.*forge inspect/],
    ['| Name | Type |', /is a table.*--json/],
    ['{"storage": [', /is not JSON/],
    [`{"ast": ${'{"a":'.repeat(100_000)}`, /nested/],
    [{ storage: [variable], types: {} }, /lacks the type "t"/],
    [{ storage: [{ ...variable, slot: 'x' }] }, /storage\[0\]\.slot/],
    [{ storage: [{ ...variable, offset: 1 }], types: { t: type } }, /across two slots/],
    [{ storage: [variable], types: { t: { ...type, members: [variable] } } }, /inside itself/],
    [{ storage: [variable], types: { t: { ...type, label: 'uint256[2]', base: 'u' }, u: type } }, /fewer bytes/],
    [
      {
        storage: Array.from({ length: 1001 }, (_, at) => ({ ...variable, type: `${at}` })),
        types: { ...Array(1001).fill(type) },
      },
      /1,000 types/,
    ],
  ])('is refused with its cause: case %#', async ([content, cause]) => {
    await expect(readLayout(save('bad.json', content))).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(cause),
    });
  });
});
