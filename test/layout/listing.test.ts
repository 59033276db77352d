import { writeFileSync } from 'node:fs';
import { concat, keccak256, stringToHex } from 'viem';
import { expect, test } from 'vitest';
import { address, word } from '../support/hex.mjs';
import { ModelChain } from '../support/model-chain.js';
import { publishHead } from '../support/model-checkpoint.js';
import { compileSolidity } from '../support/solidity.mjs';
import { testWorkspace } from '../support/workspace.js';

const [PROXY, LOGIC] = [0xa1, 0xa2].map(address);
const entry = (key, slot) => keccak256(concat([word(key), word(slot)]));

/** A checkpoint of PROXY with this storage, and the artifact of a contract with these variables, which LOGIC runs. */
async function open(context, variables, storage) {
  const space = testWorkspace(context);
  const source = `// SPDX-License-Identifier: MIT\npragma solidity ^0.8.0;\ncontract C { ${variables} }`;
  const { C } = compileSolidity('C.sol', source, ['storageLayout', 'evm.deployedBytecode.object']).contracts['C.sol'];
  writeFileSync(space.path('C.json'), JSON.stringify(C));
  const chain = new ModelChain();
  await chain.mine(
    { address: PROXY, code: '0x6001', storage },
    { address: LOGIC, code: `0x${C.evm.deployedBytecode.object}`, storage: [[0, 255]] },
  );
  const publish = () => publishHead(space.store, chain, [PROXY, LOGIC]);
  const first = await publish();
  const list = (...args) => space.run(['storage', 'latest', PROXY, '--layout', 'C.json', ...args]);
  function keys(lines) {
    writeFileSync(space.path('keys'), lines.join('\n'));
    return ['--keys', 'keys'];
  }
  return { ...space, chain, publish, first, list, keys };
}

test("the changes of a proxy count as unnamed beside its implementation's code, until it is named", async (context) => {
  const { chain, publish, first, run } = await open(context, 'uint fee;', [[0, 1]]);
  await chain.mine({ address: PROXY, storage: [[0, 2]] });
  await publish();
  const changes = (...args) => run(['changes', first.snapshot_id, 'latest', '--layout', 'C.json', ...args]);
  const [unnamed, named] = [await changes(), await changes('--address', PROXY)];
  expect(JSON.parse(unnamed.stdout).unnamed_slot_count).toBe(1);
  expect(unnamed.stderr).toContain(`not applied to ${PROXY}`);
  expect(JSON.parse(named.stdout).changes.at(-1).variables).toMatchObject([{ path: 'fee', from: '1', to: '2' }]);
  expect(named.stderr).toContain('comes with other code');
});

test('long fixed arrays under many keys leave a later string whole', async (context) => {
  const text = 'a'.repeat(32);
  const content = Array.from({ length: 40 }, (_, at) => [BigInt(keccak256(word(1))) + BigInt(at), stringToHex(text)]);
  const variables = 'mapping(uint => uint[200000]) wide; string story;';
  const { list, keys } = await open(context, variables, [[1, 2 * 40 * 32 + 1], ...content]);
  const { stdout } = await list(...keys([1, 2, 3, 4, 5, 6, 7, 8]));
  expect(JSON.parse(stdout)).toMatchObject({ variables: [{ value: text.repeat(40) }], unnamed_slot_count: 0 });
});

test('a type with billions of values is not listed, but a path reads it', async (context) => {
  const mappings = Array.from({ length: 20 }, (_, at) => `mapping(address => Node) m${at};`).join(' ');
  const { list } = await open(context, `struct Node { uint weight; ${mappings} } Node root;`, [[0, 7]]);
  expect(await list()).toMatchObject({ code: 2, stderr: expect.stringContaining('more than 100,000 values') });
  expect(JSON.parse((await list('root.weight')).stdout).value).toBe('7');
});

test('where keys are too many to cross, the listing says what names the rest', async (context) => {
  const holders = Array.from({ length: 800 }, (_, at) => address(0x1000 + at));
  const [owner, spender] = holders;
  const { list, keys } = await open(context, 'mapping(address => mapping(address => uint)) allowed;', [
    [entry(spender, entry(owner, 0)), 5],
  ]);
  const missed = await list(...keys(holders));
  expect([JSON.parse(missed.stdout).unnamed_slot_count, missed.stderr]).toEqual([1, expect.stringMatching(/one line/)]);
  for (const args of [() => [`allowed[${owner}]`, ...keys(holders)], () => keys([...holders, `${owner},${spender}`])]) {
    const { stdout, stderr } = await list(...args());
    expect(JSON.parse(stdout).variables).toMatchObject([{ keys: [owner, spender], value: '5' }]);
    expect(stderr).not.toContain('one line');
  }
});

test('an export is read by name without a database', async (context) => {
  const { ok, run, path } = await open(context, 'uint fee;', [[0, 7]]);
  await ok('export', 'latest', '--output', 'out');
  const args = ['storage', path('out'), PROXY, '--layout', 'C.json'];
  const { stdout, stderr } = await run(args, { CH_HTTP_URL: 'http://127.0.0.1:1' });
  expect(stdout, stderr).toContain('"value":"7"');
});
