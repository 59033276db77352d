// What clients send to the server.
import { afterAll, expect, test } from 'vitest';
import { openTarget } from '../../src/library/target.js';
import { answer } from '../../src/serve/json-rpc.js';
import { METHODS } from '../../src/serve/methods/methods.js';
import { RequestScope } from '../../src/serve/methods/scope.js';
import { read, STORE_CODE, write } from '../support/geth-contracts.mjs';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { envelope } from '../support/wire.mjs';
import { workspace } from '../support/workspace.js';
import { damagedJson, damagedText, fuzz } from './fuzz.js';

const [STORE, SENDER, NOBODY] = [0x570e, 0x5e4d, 0].map(address);
const space = workspace();
afterAll(() => space.close());

function requestsAt(hash) {
  const fees = { gas: '0x30d40', gasPrice: '0x1', value: '0x0', nonce: '0x0' };
  const call = {
    from: SENDER,
    to: STORE,
    data: read(1),
    ...fees,
    accessList: [{ address: STORE, storageKeys: [word(1)] }],
  };
  const state = { [STORE]: { balance: '0x1', nonce: '0x1', code: STORE_CODE, stateDiff: { [word(1)]: word(7) } } };
  const block = { number: '0x5', time: '0x7fffffff', gasLimit: '0x989680', feeRecipient: SENDER, baseFeePerGas: '0x0' };
  const calls = [call, { from: SENDER, to: STORE, input: write(slots(1)), gas: '0x30d40' }];
  const tracing = (tracer, tracerConfig) => ({ tracer, tracerConfig, stateOverrides: state, blockOverrides: block });
  return [
    ...['web3_clientVersion', 'net_version', 'eth_chainId', 'eth_blockNumber', 'eth_gasPrice'].map((name) => [name]),
    ...['eth_getBalance', 'eth_getTransactionCount', 'eth_getCode'].map((name) => [name, STORE, 'latest']),
    ...['eth_getTransactionReceipt', 'eth_getTransactionByHash', 'eth_unsubscribe'].map((name) => [name, hash]),
    ['eth_getStorageAt', STORE, '0x3', { blockHash: hash, requireCanonical: true }],
    ['eth_getStorageAt', STORE, word(4), '0x0'],
    ['eth_getProof', STORE, ['0x1', word(99)], { blockNumber: '0x0' }],
    ['eth_getBlockByNumber', 'finalized', true],
    ['eth_getBlockByHash', hash, false],
    ['eth_feeHistory', '0x2', 'latest', [25, 75]],
    ['debug_storageRangeAt', '0x1', 0, STORE, '0x80', 5],
    ['eth_call', call, 'latest', state],
    ['eth_call', call, 'latest', state, block],
    ['eth_estimateGas', call, 'latest', state],
    ['eth_createAccessList', call, 'latest'],
    [
      'eth_simulateV1',
      { blockStateCalls: [{ blockOverrides: block, stateOverrides: state, calls }], traceTransfers: true },
    ],
    ['debug_traceCall', call, 'latest', tracing('callTracer', { withLog: true })],
    ['debug_traceCall', call, 'latest', tracing('prestateTracer', { diffMode: true })],
    ['eth_getLogs', { address: [STORE], fromBlock: '0x0', toBlock: 'latest', topics: [null, [hash]] }],
    ['eth_subscribe', 'logs', { address: STORE }],
  ].map(envelope);
}

test('a damaged request gets a reply with a true slot, or an error that was foreseen', async ({ onTestFinished }) => {
  const chain = new ModelChain();
  await chain.mine({ address: STORE, code: STORE_CODE, storage: slots(20) }, { address: SENDER, balance: 10n ** 20n });
  const { snapshot_id: id, header } = await chain.checkpoint(space.store, [STORE, SENDER, NOBODY]);
  const { provider, close } = await openTarget({ checkpoints: space.store, id, purpose: 'test' }, { fork: 'istanbul' });
  onTestFinished(close);
  const requests = requestsAt(header.hash);
  expect(new Set(requests.map(({ method }) => method))).toEqual(new Set(METHODS.keys()));
  const storage = new Map(chain.entries(STORE).map(({ slot, value }) => [BigInt(slot), value]));
  const answered = new Set();

  const outcomes = await fuzz('JSON-RPC requests', 2000, async (random) => {
    const { below, pick } = random;
    const request = pick(requests.slice(pick([0, 11])));
    const body = pick([
      () => JSON.stringify({ ...request, params: damagedJson(random, request.params) }),
      () => JSON.stringify({ ...request, params: damagedJson(random, request.params) }),
      () => JSON.stringify(damagedJson(random, below(2) ? request : [request])),
      () => damagedText(random, JSON.stringify(request)),
    ])();
    const pieces = await answer(new RequestScope(provider), body, { take: () => true }, () => {});
    if (pieces.length === 0) return { refusal: 'notification' };
    const replies = [JSON.parse(pieces.join(''))].flat();
    for (const { error } of replies)
      expect(error?.code, `${body.slice(0, 3000)} gave ${error?.message}`).not.toBe(-32603);
    const [{ result, error }] = replies;
    if (error) return { refusal: error.data?.reason ?? `${error.code}` };
    const [{ method, params }] = [JSON.parse(body)].flat();
    answered.add(method);
    if (method !== 'eth_getStorageAt' || params[0].trim().toLowerCase() !== STORE) return;
    expect(result, body).toBe(storage.get(BigInt(params[1].trim().replace(/^(0x)?/i, '0x0'))) ?? word(0));
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_input', 'unknown_block', '-32700', '-32600']));
  expect([...answered]).toEqual(expect.arrayContaining(['eth_call', 'eth_simulateV1', 'debug_traceCall']));
});
