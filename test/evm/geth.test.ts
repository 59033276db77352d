import { createHash, generateKeyPairSync, sign } from 'node:crypto';
import { getContractAddress } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findCheckpoint } from '../../src/catalog/catalog.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { ethCall } from '../../src/evm/eth-call.js';
import { DEV_ACCOUNT, hasGeth, startGeth } from '../support/geth.js';
import { address, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { returning } from './blocks.js';
import { CHILD_INIT, KZG_OF_ZERO, PROBE_CODE, probe } from './contracts.js';
import { checkpointByReplay } from './replayed.js';

const [PROBE, TWIN, DELEGATOR, ABSENT, STRANGER, OTHER, RICH] = [1, 2, 3, 4, 5, 6, 7].map((n) => address(0xaa0000 + n));
const HISTORY = '0x0000f90827f1c53a10cb7a02335b175320002935';
const CHILDREN = [
  getContractAddress({ from: PROBE, nonce: 1n }),
  getContractAddress({ opcode: 'CREATE2', from: PROBE, salt: word(0), bytecode: CHILD_INIT + word(5).slice(2) }),
].map((child) => child.toLowerCase());
const EOF_CHILD = getContractAddress({ opcode: 'CREATE2', from: PROBE, salt: word(0), bytecode: '0xef00' });
/** From Amsterdam on, a creation's gas depends on whether its address has a balance. */
const MORE_CHILDREN = [
  EOF_CHILD,
  getContractAddress({ from: DEV_ACCOUNT, nonce: 2n }),
  getContractAddress({ from: TWIN, nonce: 0n }),
];
const UNUSED = { nonce: '0x0', code: '0x', state: {} };
const words = (...values) => `0x${values.map((value) => word(value).slice(2)).join('')}`;

function p256Input() {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signature = sign('sha256', Buffer.from('text'), { key: privateKey, dsaEncoding: 'ieee-p1363' });
  const point = publicKey.export({ format: 'der', type: 'spki' }).subarray(-64);
  return `0x${Buffer.concat([createHash('sha256').update('text').digest(), signature, point]).toString('hex')}`;
}

const paid = { from: DEV_ACCOUNT, value: '0x7' };
const relay = (to, data, value = 0n) => ({ data: probe('relay', to, value, data) });
const precompile = (number, data) => [relay(address(number), data)];
const someState = { [word(1)]: word(2) };

const CASES = {
  'the block context': [{ data: probe('context') }],
  'a legacy gas price': [{ ...paid, gasPrice: '0x77359400', data: probe('context') }],
  'a fee cap and tip': [{ ...paid, maxFeePerGas: '0x77359400', maxPriorityFeePerGas: '0x5', input: probe('context') }],
  "the sender's balance after buying gas": [{ ...paid, gasPrice: '0x77359400', data: probe('look', DEV_ACCOUNT) }],
  'a stored value': [{ data: probe('values', 1n) }],
  'an unset slot': [{ data: probe('values', 77n) }],
  "the parent's hash": [{ data: probe('hashOf', 1n) }],
  "the block's own hash": [{ data: probe('hashOf', 0n) }],
  'an account that does not exist': [{ data: probe('look', ABSENT) }],
  'a sender that does not exist': [{ from: ABSENT, data: probe('look', ABSENT) }],
  'a delegating account': [{ data: probe('look', DELEGATOR) }],
  'a revert with a reason': [{ data: probe('fail', 0n) }],
  'a custom error': [{ data: probe('fail', 1n) }],
  'an invalid opcode': [{ data: probe('fail', 2n) }],
  'a panic': [{ data: probe('fail', 3n) }],
  'the gas of rewriting a slot': [{ data: probe('rewrite', 1n, [0n, 5n, 11n, 11n, 6n]) }],
  'an access list': [{ data: probe('look', TWIN), accessList: [{ address: TWIN, storageKeys: [word(0)] }] }],
  'a reverted inner write': [{ ...paid, data: probe('undone', 1n) }],
  'a delegatecall': [{ data: probe('borrow', TWIN, probe('values', 1n)) }],
  'a payment to a new account': [relay(ABSENT, '0x', 3n)],
  'a payment above the balance': [relay(TWIN, '0x', 10n ** 20n)],
  CREATE: [{ ...paid, data: probe('spawn', false) }],
  CREATE2: [{ ...paid, data: probe('spawn', true) }],
  'a collision': [{ data: probe('spawn', true) }, { [CHILDREN[1]]: { nonce: '0x1' } }],
  'a creation with no target': [{ ...paid, to: null, data: returning('305a01') }],
  'a call to a delegating account': [{ to: DELEGATOR, data: probe('rewrite', 1n, [3n]) }],
  'an inner call to a delegating account': [relay(DELEGATOR, probe('look', TWIN))],
  ecrecover: precompile(1, words(1, 27, 1, 2)),
  sha256: precompile(2, '0x1234'),
  ripemd160: precompile(3, '0x1234'),
  identity: [{ to: address(4), data: '0x1234' }],
  modexp: precompile(5, words(32, 32, 32, 3, 2n ** 200n, 1000003)),
  'bn254 addition': precompile(6, words(1, 2, 1, 2)),
  'bn254 multiplication off the curve': precompile(7, words(1, 3, 5)),
  'an empty pairing': precompile(8, '0x'),
  blake2f: precompile(9, `0x0000000c${'ab'.repeat(208)}01`),
  'overridden code on an untracked account': [{ to: STRANGER }, { [STRANGER]: { code: returning('5a') } }],
  'an overridden precompile': [relay(address(2), '0x'), { [address(2)]: { code: returning('5a') } }],
  'a funded untracked sender': [
    { from: STRANGER, value: '0x9', data: probe('context') },
    { [STRANGER]: { balance: '0xff' } },
  ],
  'a replaced storage': [{ data: probe('rewrite', 1n, [4n]) }, { [PROBE]: { state: someState } }],
  'a storage diff that keeps other slots': [{ data: probe('values', 1n) }, { [PROBE]: { stateDiff: someState } }],
  'an overridden slot': [{}, { [PROBE]: { code: returning('600154'), stateDiff: someState } }],
  'transient storage': [{}, { [PROBE]: { code: returning('600760015d60015c') } }],
  'the blob base fee': [{}, { [PROBE]: { code: returning('4a') } }],
  CLZ: [{}, { [PROBE]: { code: returning('60ff1e') } }],
  ...Object.fromEntries(
    Object.entries({
      size: `73${TWIN.slice(2)}3b`,
      hash: `73${TWIN.slice(2)}3f`,
      copy: `60001960005260086001600073${TWIN.slice(2)}3c600051`,
    }).map(([what, opcodes]) => [
      `the ${what} of code that begins with 0xef00`,
      [{}, { [PROBE]: { code: returning(`${opcodes}5a18`) }, [TWIN]: { code: '0xef00aabb' } }],
    ]),
  ),
  'CREATE from code that begins with 0xef00': [{}, { [PROBE]: { code: returning('61ef006000526002601e6000f05a01') } }],
  'CREATE2 from code that begins with 0xef00': [
    {},
    { [PROBE]: { code: returning('61ef0060005260006002601e6000f55a01') }, [EOF_CHILD]: UNUSED },
  ],
  'a copy from past the end of code': [{}, { [PROBE]: { code: returning('60001960005260086000196000303c600051') } }],
  'too much code for an inner CREATE': [relay(TWIN, '0x'), { [TWIN]: { code: '0x61c00160006000f0' } }],
  'CREATE in a static frame': [
    {},
    { [PROBE]: { code: returning(`600080808073${TWIN.slice(2)}61fffffa5a01`) }, [TWIN]: { code: '0x60008080f0' } },
  ],
  'running out of gas': [{ gas: '0x5900', data: probe('values', 1n) }],
  'too little intrinsic gas': [{ gas: '0x5208', data: probe('values', 1n) }],
  'a value above the balance': [{ from: ABSENT, value: '0x1' }],
  'a price below the base fee': [{ ...paid, gasPrice: '0x1' }],
};

const OSAKA_CASES = {
  'BLS12-381 mapping': precompile(0x10, words(0, 5)),
  'a KZG proof': precompile(0x0a, KZG_OF_ZERO),
  'a wrong KZG proof': precompile(0x0a, `${KZG_OF_ZERO.slice(0, 192)}01${KZG_OF_ZERO.slice(194)}`),
  P256VERIFY: precompile(0x100, p256Input()),
  'an older hash from EIP-2935': [{ data: probe('hashOf', 3n) }],
  'the floor price of data': [{ gas: '0x6000', data: `0x${'11'.repeat(200)}` }],
};

describe.skipIf(!hasGeth).each(['amsterdam', 'osaka', 'shanghai'])('a checkpoint of geth on %s', (fork) => {
  let geth;
  let space;
  let view;

  beforeAll(async () => {
    const alloc = {
      [PROBE]: { code: PROBE_CODE, nonce: 1, balance: 1000 },
      [RICH]: { balance: 234 },
      [TWIN]: { code: PROBE_CODE },
      [DELEGATOR]: { code: `0xef0100${TWIN.slice(2)}`, nonce: 1 },
    };
    geth = await startGeth({ fork, alloc });
    await geth.mine([
      { to: PROBE, data: probe('put', 1n, 11n) },
      { to: TWIN, data: probe('put', 1n, 22n) },
    ]);
    const block = await geth.finalize();
    const accounts = [PROBE, TWIN, DELEGATOR, ABSENT, DEV_ACCOUNT, ...CHILDREN];
    if (fork !== 'shanghai') accounts.push(HISTORY);
    if (fork === 'amsterdam') accounts.push(...MORE_CHILDREN);
    space = workspace();
    await checkpointByReplay(space, geth, accounts, block);
    view = await openCheckpointView(space.store, await findCheckpoint(space.store, 'latest'));
  });
  afterAll(() => Promise.all([geth?.close(), space?.close()]));

  async function gethAnswer(call, overrides = {}) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'eth_call', params: [call, 'latest', overrides] });
    const response = await fetch(geth.url, { method: 'POST', headers: { 'content-type': 'application/json' }, body });
    return response.json();
  }

  test.each(Object.entries({ ...CASES, ...(fork !== 'shanghai' && OSAKA_CASES) }))(
    'answers as geth does for %s',
    async (_, [fields, overrides = {}]) => {
      const call = { to: PROBE, gas: '0x200000', ...fields };
      const { result, error } = await gethAnswer(call, overrides);
      const ours = await ethCall(view, call, overrides).catch((failure) => failure);
      if (!error) return expect(ours).toBe(result);
      if (error.message.startsWith('execution reverted')) {
        return expect(ours).toMatchObject({ name: 'RevertError', message: error.message, data: error.data ?? '0x' });
      }
      expect(ours.code).toMatch(/^(invalid_call|execution_failed)$/);
      expect(error.message).toContain(/^[^:(]+/.exec(ours.message)[0].trim());
    },
  );

  test('lists every untracked account that the result depends on, and not the sender', async () => {
    const call = { from: address(0xbeef), to: PROBE, data: probe('balances', [OTHER, PROBE, STRANGER, OTHER]) };
    await expect(ethCall(view, call)).rejects.toThrow(new RegExp(`--accounts: ${STRANGER},${OTHER}$`));
  });

  const stranger = STRANGER.slice(2);
  test.each([
    ['the target', { to: STRANGER }, {}],
    ['a sender who pays', { from: STRANGER, to: PROBE, value: '0x1' }, {}],
    ['the sender of a creation', { from: STRANGER, data: '0x00' }, {}],
    ['the target of a caught inner call', { to: PROBE, ...relay(STRANGER, '0x') }, {}],
    ['the storage under overridden code', { to: STRANGER }, { [STRANGER]: { code: returning('600154') } }],
    ['the balance under overridden code', { to: STRANGER }, { [STRANGER]: { code: returning('47') } }],
    ['the heir of a balance', { to: PROBE }, { [PROBE]: { code: `0x73${stranger}ff` } }],
    [
      'the code hash of a funded account',
      { to: PROBE },
      { [PROBE]: { code: returning(`73${stranger}3f`) }, [STRANGER]: { balance: '0x1' } },
    ],
    ['a code hash', { to: PROBE }, { [PROBE]: { code: returning(`73${stranger}3f`) } }],
    ...(fork !== 'shanghai' ? [['a delegate', { to: PROBE }, { [PROBE]: { code: `0xef0100${stranger}` } }]] : []),
  ])('never reads %s as empty', async (_, call, overrides) => {
    const addresses = expect.arrayContaining([STRANGER]);
    await expect(ethCall(view, call, overrides)).rejects.toMatchObject({ addresses });
  });

  if (fork === 'osaka') {
    test('`call` encodes and decodes tuples and arrays, on a checkpoint and on its export', async () => {
      const types = '(string,int64[]),bool,bytes2[2]';
      const args = [PROBE, `echo(${types})(${types})`, '("a, b",[-1,0x10])', 'true', '[0xabcd,0x0001]'];
      await space.ok('export', 'latest', '--output', 'export');
      const { result: data } = await gethAnswer({
        to: PROBE,
        data: probe('echo', { name: 'a, b', numbers: [-1n, 16n] }, true, ['0xabcd', '0x0001']),
      });
      for (const answer of await Promise.all(['latest', 'export'].map((id) => space.ok('call', id, ...args)))) {
        expect(answer).toMatchObject({ result: [['a, b', ['-1', '16']], true, ['0xabcd', '0x0001']], data });
      }
    });

    test('`call` takes a sender and a value, shows reverts, and fetches untracked state from an upstream', async () => {
      const untracked = ['call', 'latest', PROBE, 'balances(address[])(uint256)', `[${PROBE},${RICH}]`];
      const [context, reason, custom, refused, fetched] = await Promise.all([
        space.ok('call', 'latest', PROBE, 'context()(uint256[11])', '--from', DEV_ACCOUNT, '--value', 12),
        space.fails(2, 'call', 'latest', PROBE, 'fail(uint256)', 0),
        space.fails(2, 'call', 'latest', PROBE, probe('fail', 1n)),
        space.fails(2, ...untracked),
        space.ok(...untracked, '--upstream', geth.url),
      ]);
      expect(context.result.slice(8, 10)).toEqual([String(BigInt(DEV_ACCOUNT)), '12']);
      expect(reason).toBe('error: execution reverted: nö way\n');
      expect(custom).toMatch(/reverted with the data 0x[0-9a-f]{8}0{63}7\n/);
      expect(refused).toContain(`--accounts: ${RICH}\n`);
      expect(fetched.result).toBe('1234');
    });
  } else if (fork === 'shanghai') {
    test('takes block hashes from the kept headers, and refuses one that nothing proves', async () => {
      for (const back of [2n, 17n]) {
        const kept = { to: PROBE, data: probe('hashOf', back) };
        expect(await ethCall(view, kept)).toBe(await geth.call('eth_call', kept, view.header.hash));
      }
      const call = { to: PROBE, data: probe('hashOf', 18n) };
      await expect(ethCall(view, call)).rejects.toMatchObject({ code: 'unproven_block_hash' });
    });
  }
});
