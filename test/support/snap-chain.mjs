// A chain with one large account, on a node of BSC's client or of geth that keeps the default 128 states and serves peers.
import { cp } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { genesisIn, newDirectory, SENDER, signerOn, startBsc, startNode } from './bsc.mjs';
import { GETH_BIN, genesisOf } from './geth.mjs';
import { FILL_CODE, fill } from './geth-contracts.mjs';
import { address, quantity, word } from './hex.mjs';

export const LARGE = address(0xb16);
/** Has the same code, and no storage until a test writes some. */
export const OTHER = address(0xb17);

const ALLOC = { [LARGE]: { code: FILL_CODE }, [OTHER]: { code: FILL_CODE } };
/** A transaction may have 2^24 gas. */
const SLOTS_PER_TRANSACTION = 700;
const SLOT_GAS = 23_000;
const GAS_LIMIT = 1_000_000_000;
const MINER_LIMIT = `--miner.gaslimit=${GAS_LIMIT}`;

export const writing = (first, count, factor = 1, to = LARGE) => ({
  to,
  data: fill(first, first + count, factor),
  gas: BigInt(50_000 + SLOT_GAS * count),
});

/** A geth outside dev mode, which has no peers. It has no consensus client either. */
export async function startGethNode(genesis, { saved, peers, args = [] } = {}) {
  const directory = await newDirectory();
  if (saved) await cp(saved, directory, { recursive: true });
  const own = [
    '--http.api=eth,net,debug,testing',
    '--authrpc.addr=127.0.0.1',
    '--authrpc.port=0',
    '--history.logs.disable',
  ];
  return startNode(directory, genesis, { binary: GETH_BIN, kind: 'pruned', peers, args: [...own, ...args] });
}

/** Each `send` makes one block, and none is ever final. */
async function startGethChain({ saved, args = [] }) {
  const alloc = { ...ALLOC, [SENDER]: { balance: 10n ** 30n } };
  const genesis = saved ? await genesisIn(saved) : await genesisOf({ fork: 'prague', chainId: 1337, alloc });
  const node = await startGethNode(genesis, { saved, args: [MINER_LIMIT, ...args] });
  const sign = await signerOn(node, 1337);
  let time = Number((await node.call('eth_getBlockByNumber', 'latest', false)).timestamp);
  const block = { prevRandao: word(0), suggestedFeeRecipient: SENDER, withdrawals: [], parentBeaconBlockRoot: word(0) };
  const send = async (transactions) =>
    node.call('testing_commitBlockV1', { ...block, timestamp: quantity(++time) }, await sign(transactions), null);
  return { ...node, genesis, send, perBlock: 30 };
}

async function startBscChain({ saved, args = [] }) {
  const options = { kind: 'pruned', debug: false, alloc: ALLOC, gasLimit: GAS_LIMIT, saved };
  return { ...(await startBsc({ ...options, args: [MINER_LIMIT, ...args] })), perBlock: 300 };
}

/** `client` is `bsc` or `geth`. LARGE gets the slots from 0 up to `slots`, unless the chain is a `saved` one that has them. */
export async function startSnapChain(client, slots, { saved, args } = {}) {
  const node = await (client === 'bsc' ? startBscChain : startGethChain)({ saved, args });
  for (let filled = saved ? slots : 0; filled < slots; ) {
    const transactions = [];
    for (; filled < slots && transactions.length < node.perBlock; ) {
      const count = Math.min(SLOTS_PER_TRANSACTION, slots - filled);
      transactions.push(writing(filled, count));
      filled += count;
    }
    await node.send(transactions);
  }

  let traded = 0;
  /** Clears `count` slots, adds as many and changes as many. So LARGE keeps its size. */
  function trade(count) {
    const first = traded;
    traded += count;
    return [writing(first, count, 0), writing(slots + first, count), writing(slots - traded, count, 2)];
  }

  return {
    ...node,
    trade,
    /**
     * Changes LARGE in a block every `blockMs`, with a trade of `count` slots in every `nth`, until the result is called.
     * Each round waits for `afterBlock`.
     */
    keepBusy({ blockMs, count, nth = 1, afterBlock }) {
      let isBusy = true;
      const busy = (async () => {
        for (let block = 1; isBusy; block++) {
          const hot = writing(Math.floor(slots / 2), 1, block + 2);
          const sent = node.send([hot, ...(block % nth === 0 ? trade(count) : [])]);
          await Promise.all([sent.then(afterBlock), sleep(blockMs)]);
        }
      })();
      busy.catch(() => {});
      return () => {
        isBusy = false;
        return busy;
      };
    },
  };
}
