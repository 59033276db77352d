// The soak's clients. Each is one visit, which is repeated. All compare what they get with the node's own answer.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { keccak256 } from 'viem';
import WebSocket from 'ws';
import { requestOf } from '../../bench/http.mjs';
import { post } from '../support/geth-proxy.mjs';
import { quantity, word } from '../support/hex.mjs';
import { BUSY, holder } from '../support/route.mjs';
import { envelope, eventsOf } from '../support/wire.mjs';

export const STORE_SLOTS = 12;
/** What the server may say in place of an answer, while its provider fails. */
const REFUSALS = [
  'unknown_block',
  'uncovered_logs',
  'missing_receipts',
  'bad_receipts',
  'lease_ended',
  'busy',
  /^rpc_/,
];

export function clientsOf({ url, route, stores, holders, random: { below, pick }, count }) {
  const { node, quote, pools } = route;
  const batch = async (to, calls) => (await post(to, calls.map(envelope))).sort((a, b) => a.id - b.id);
  const some = (length, make) => Array.from({ length }, make);
  const watched = [BUSY, ...pools];

  /** Both refuse, or both agree, or the server says why it has no answer. `same` picks what must be equal. */
  async function compare(calls, same = (result) => result) {
    const [own, truth] = await Promise.all([batch(url, calls), batch(node.url, calls)]);
    assert.equal(own.length, calls.length);
    for (const [at, { result, error }] of own.entries()) {
      const [call, reason] = [calls[at], error?.data?.reason];
      const isRefusal = REFUSALS.some((known) => reason?.match(known));
      assert.ok(!error || isRefusal, `${JSON.stringify(call)} gave ${JSON.stringify(error)}`);
      if (error) count(`refused: ${reason}`);
      else if (truth[at].error) count('too old for the node');
      else {
        assert.deepEqual(same(result), same(truth[at].result), JSON.stringify(call));
        count(`compared: ${call[0]}`);
      }
    }
  }

  async function blockOf(tag) {
    const [{ result, error }] = await batch(url, [['eth_getBlockByNumber', tag, false]]);
    assert.ifError(error);
    assert.equal(result.hash, (await node.call('eth_getBlockByNumber', result.number, false)).hash);
    if (tag === 'finalized') {
      const final = await node.call('eth_getBlockByNumber', tag, false);
      assert.ok(Number(result.number) <= Number(final.number), `Block ${result.number} is not final yet.`);
    }
    return result;
  }

  const balanceSlot = () => keccak256(word(holder(below(holders + 200))) + word(0).slice(2));
  const read = (block) =>
    below(2) === 0
      ? ['eth_getStorageAt', BUSY, balanceSlot(), block]
      : ['eth_getStorageAt', pick(stores), word(below(STORE_SLOTS)), block];

  async function reader() {
    const { number, hash } = await blockOf(pick(['latest', 'latest', 'finalized']));
    const block = pick([number, { blockHash: hash }, quantity(number - below(8))]);
    await compare([
      ['eth_call', quote, block],
      ['eth_getProof', BUSY, [balanceSlot()], block],
      ['eth_getBalance', pick(stores), block],
      ['eth_getLogs', { address: watched, fromBlock: quantity(number - below(12)), toBlock: number }],
      ...some(4, () => read(block)),
    ]);
    if (below(10) === 0) await compare([['eth_getBlockByHash', hash, false]], (one) => [one.hash, one.stateRoot]);
    await sleep(1000);
  }

  /** Large batches at once, among clients that leave midway or never read. */
  async function glutton() {
    const { number } = await blockOf('latest');
    const logs = ['eth_getLogs', { address: watched, fromBlock: quantity(number - 20), toBlock: number }];
    const proofs = some(20, () => ['eth_getProof', BUSY, some(20, balanceSlot), number]);
    const { bytes } = requestOf([logs, ...proofs, ...some(20, () => ['eth_call', quote, 'latest'])].map(envelope));
    const leavers = some(8, async () => {
      const socket = connect(new URL(url).port, '127.0.0.1').on('error', () => {});
      socket.pause().write(pick([bytes, bytes.subarray(0, below(bytes.length))]));
      await sleep(pick([0, 5, 50, 20_000]));
      socket.destroy();
      count('aborted requests');
    });
    await Promise.all([compare(some(1000, () => read(number))), compare([logs, ...proofs.slice(0, 3)]), ...leavers]);
    await sleep(15_000 + below(30_000));
  }

  /** Stops reading now and then. What it is told must be the chain's, with no log left out. */
  async function subscriber() {
    const socket = new WebSocket(url.replace('http', 'ws')).on('error', () => {});
    const [heads, logs] = [[], []];
    socket.on('message', (data) => {
      const { params, error } = JSON.parse(data);
      if (error) count(`refused: ${error.data?.reason}`);
      if (params) (params.result.topics ? logs : heads).push(params.result);
    });
    await once(socket, 'open');
    for (const params of [['newHeads'], ['logs', { address: watched }]])
      socket.send(JSON.stringify(envelope(['eth_subscribe', ...params])));
    for (const turn of ['pause', 'resume', 'terminate']) await sleep(below(25_000)).then(() => socket[turn]());

    for (const [at, { number, hash }] of heads.entries()) {
      assert.equal(hash, (await node.call('eth_getBlockByNumber', number, false)).hash);
      assert.ok(at === 0 || Number(number) > Number(heads[at - 1].number), `Block ${number} was announced late.`);
    }
    count('compared: announced heads', heads.length);
    if (logs.length === 0) return;
    const range = { address: watched, fromBlock: logs[0].blockNumber, toBlock: logs.at(-1).blockNumber };
    assert.deepEqual(logs, (await node.call('eth_getLogs', range)).slice(0, logs.length));
    count('compared: announced logs', logs.length);
  }

  /** Keeps a copy of a store by the stream of changes, which it reads slowly. */
  async function copier() {
    const store = pick(stores);
    const slots = some(STORE_SLOTS, (_, slot) => word(slot));
    async function storageAt({ number }) {
      const calls = slots.map((slot) => ['eth_getStorageAt', store, slot, quantity(number)]);
      const replies = await batch(node.url, calls);
      if (replies.some(({ error }) => error)) return void count('too old for the node');
      return new Map(replies.map(({ result }, at) => [keccak256(slots[at]), result]));
    }
    const signal = AbortSignal.timeout(10_000 + below(50_000));
    let copy;
    try {
      for await (const { event, data } of eventsOf(await fetch(`${url}/v1/changes`, { signal }))) {
        assert.ok(event !== 'failure' || data.error.code === 'lease_ended', JSON.stringify(data));
        if (event === 'start') copy = await storageAt(data.header);
        for (const { address, kind, hashed_slot, to } of event === 'changes' ? data.changes : [])
          if (address === store && kind === 'slot') copy?.set(hashed_slot, to ?? word(0));
        if (event !== 'checkpoint' || below(8) > 0) continue;
        const truth = await storageAt(data.header);
        if (copy && truth) assert.deepEqual(copy, truth, `The copy of ${store} at block ${data.header.number}`);
        if (copy && truth) count('compared: copies from the stream');
        if (below(6) === 0) await sleep(below(15_000));
      }
    } catch (error) {
      if (!signal.aborted || error instanceof assert.AssertionError) throw error;
    }
  }

  return { reader, glutton, subscriber, copier };
}
