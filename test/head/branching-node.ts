import { once } from 'node:events';
import PQueue from 'p-queue';
import { WebSocketServer } from 'ws';
import { headerFields } from '../../src/chain/header.js';
import { ZERO_HASH } from '../../src/chain/hex.js';
import { CHAIN, ModelChain, word } from '../support/model-chain.js';
import { rpcFault, startRpcServer } from '../support/rpc-server.js';

const quantity = (value) => `0x${value.toString(16)}`;

/** A change of the model as the diffs of one or two transactions. */
function diffsOf({ address, deleted, storage = [], balance }, before) {
  const pre = { balance: '0x1' };
  const old = deleted ? new Map() : before;
  const writes = [...new Map(storage.map(([slot, value]) => [word(slot), word(value)]))];
  const slots = (pairs) => Object.fromEntries(pairs.filter(([, value]) => value && value !== ZERO_HASH));
  const written = {
    pre: { [address]: { ...pre, storage: slots(writes.map(([slot]) => [slot, old.get(slot)])) } },
    post: { [address]: { storage: slots(writes), ...(balance !== undefined && { balance: quantity(balance) }) } },
  };
  const lives = !deleted || writes.length > 0 || balance !== undefined;
  return [...(deleted ? [{ pre: { [address]: pre }, post: {} }] : []), ...(lives ? [written] : [])];
}

/**
 * A node of a model chain that can reorganize, over HTTP and WebSocket. It remembers the accounts' state at every block that
 * it ever had. All of `state` may be changed: `final` is the finalized block, `window` how many blocks it proves and traces,
 * and `intercept` may answer a call in its place.
 */
export async function startBranchingNode(accounts, { traces = true } = {}) {
  const chain = new ModelChain();
  const state = { final: 0, window: Number.POSITIVE_INFINITY, isDown: false, traces, intercept: undefined };
  const byHash = new Map();
  const turns = new PQueue({ concurrency: 1 });
  const numberOf = (tag) => {
    if (tag.blockHash) return byHash.get(tag.blockHash).header.number;
    return { latest: chain.head, finalized: state.final }[tag] ?? Number(tag);
  };
  const withState = (number) => {
    if (number > chain.head) throw rpcFault(-32000, 'header not found');
    if (chain.head - number > state.window) throw rpcFault(-32000, 'historical state not available');
    return number;
  };
  const blockOf = (hash) => {
    const block = byHash.get(hash);
    return block ? { ...headerFields(block.header.rlp), transactions: block.diffs.map((_, at) => word(at)) } : null;
  };
  const methods = {
    eth_chainId: () => quantity(CHAIN.id),
    eth_blockNumber: () => quantity(chain.head),
    eth_getBlockByNumber: (tag) => blockOf(chain.headers[numberOf(tag)]?.hash),
    eth_getBlockByHash: blockOf,
    eth_getCode: async (account, tag) => (await chain.bundle([account], numberOf(tag))).accounts[0].code,
    eth_getProof: async (account, keys, tag) => ({
      accountProof: (await chain.bundle([account], withState(numberOf(tag)))).accounts[0].proof,
      storageProof: await chain.storageProofs(account, keys, numberOf(tag)),
    }),
    debug_traceBlockByHash(hash) {
      if (!state.traces) throw rpcFault(-32601, 'no such method');
      withState(Math.min(byHash.get(hash).header.number, chain.head));
      return byHash.get(hash).diffs.map((result) => ({ result }));
    },
  };
  const guarded = ([name, method]) => [
    name,
    async (...params) => {
      if (state.isDown) throw rpcFault(-32000, 'starting');
      const answer = () => turns.add(() => method(...params));
      return (await state.intercept?.(name, params, answer)) ?? answer();
    },
  ];
  const http = await startRpcServer(Object.fromEntries(Object.entries(methods).map(guarded)));

  const sockets = new WebSocketServer({ host: '127.0.0.1', port: 0, verifyClient: () => !state.isDown });
  const subscribers = new Set();
  sockets.on('connection', (socket) => {
    socket.on('error', () => {}).on('close', () => subscribers.delete(socket));
    socket.on('message', async (data) => {
      const call = JSON.parse(data);
      if (call.method === 'eth_subscribe') subscribers.add(socket);
      const reply = call.method === 'eth_subscribe' ? { id: call.id, result: '0x5b' } : await http.answer(call);
      socket.send(JSON.stringify(reply));
    });
  });
  await once(sockets, 'listening');

  const storageAt = (account, number) =>
    new Map(number < 0 ? [] : chain.entries(account, number).map(({ slot, value }) => [slot, value]));
  let mined = 0;
  async function mine(changes) {
    const diffs = changes.flatMap((change) => diffsOf(change, storageAt(change.address, chain.head)));
    diffs.push({ pre: {}, post: {} });
    // Siblings differ even if they change nothing.
    chain.transactionsRoot = word(++mined);
    const number = await chain.mine(...changes);
    const { header, accounts: proven } = await chain.bundle(accounts);
    const own = proven.map(({ address, balance }) => [address, { balance, storage: storageAt(address, number) }]);
    byHash.set(header.hash, { header, diffs, accounts: new Map(own) });
    return header;
  }
  function announce(header) {
    const params = { subscription: '0x5b', result: headerFields(header.rlp) };
    for (const socket of subscribers) socket.send(JSON.stringify({ method: 'eth_subscription', params }));
    return header;
  }

  return {
    chain,
    state,
    byHash,
    calls: http.calls,
    answer: http.answer,
    url: http.url,
    socketUrl: `ws://127.0.0.1:${sockets.address().port}`,
    get head() {
      return chain.headers.at(-1);
    },
    mine: (...changes) => turns.add(() => mine(changes)).then(announce),
    /** Replaces the blocks above `number` with one for each list of changes. Only the last is announced. */
    reorganize: (number, ...blocks) =>
      turns
        .add(async () => {
          chain.reorganize(number);
          for (const changes of blocks) await mine(changes);
          return chain.headers.at(-1);
        })
        .then(announce),
    setDown(isDown) {
      state.isDown = isDown;
      if (isDown) for (const socket of sockets.clients) socket.terminate();
    },
    async close() {
      for (const socket of sockets.clients) socket.terminate();
      sockets.close();
      await http.close();
    },
  };
}
