// A real geth in dev mode on loopback, for tests and benchmarks. `make geth` builds it; GETH_BIN names another.
import { execFile, spawn } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { callNode, callNodeMany } from '../../scripts/demo/chain.mjs';
import { quantity, word } from './hex.mjs';

export const GETH_BIN =
  process.env.GETH_BIN || fileURLToPath(new URL('../../localdata/toolchain/bin/geth', import.meta.url));
/** A GETH_BIN that does not exist fails the tests; only a geth that was never built skips them. */
export const hasGeth = Boolean(process.env.GETH_BIN) || existsSync(GETH_BIN);
/** The account that dev mode unlocks. It sends every transaction and receives the fees. */
export const DEV_ACCOUNT = '0x71562b71999873db5b286df957af199ec94617f7';

const FORKS = ['shanghai', 'cancun', 'prague', 'osaka', 'amsterdam'];
const EPOCH_BLOCKS = 32;
const GAS_LIMIT = 1_000_000_000;
const BATCH_CALLS = 500;
const MINING_TIMEOUT_MS = 60_000;
const ASK_AGAIN_MS = 20_000;

const runGeth = (...args) => promisify(execFile)(GETH_BIN, args);

/** Dev mode's own genesis, which has the system contracts, under our rules and with our accounts. */
export async function genesisOf({ fork, chainId, alloc }) {
  if (!FORKS.includes(fork)) throw new Error(`Unknown fork ${fork}. Use one of ${FORKS.join(', ')}.`);
  const genesis = JSON.parse((await runGeth('--dev', 'dumpgenesis')).stdout);
  const active = FORKS.slice(0, FORKS.indexOf(fork) + 1).map((name) => `${name}Time`);
  const rules = Object.entries(genesis.config).filter(([key]) => !key.endsWith('Time') || active.includes(key));
  const accounts = Object.entries({ [DEV_ACCOUNT]: { balance: 10n ** 30n }, ...alloc });
  for (const [address, { balance = 0, nonce = 0, code = '0x', storage = [] }] of accounts) {
    const slots = Symbol.iterator in storage ? [...storage] : Object.entries(storage);
    genesis.alloc[address.slice(2).toLowerCase()] = {
      balance: quantity(balance),
      nonce: quantity(nonce),
      code,
      storage: Object.fromEntries(slots.map((pair) => pair.map(word))),
    };
  }
  return { ...genesis, config: { ...Object.fromEntries(rules), chainId }, gasLimit: quantity(GAS_LIMIT) };
}

/**
 * Starts a node that mines on demand. Options:
 * - `fork`: `shanghai` (where SELFDESTRUCT deletes), `cancun`, `prague`, `osaka` or `amsterdam`
 * - `alloc`: genesis accounts, as `{ [address]: { balance, nonce, code, storage: [[slot, value]] } }`
 * - `archive`: keeps every block's state; without it geth proves only the last 128 blocks
 * - `imported`: the files `genesis` and `blocks` of a chain to serve as it is, with no mining
 * - `preimages`: debug_storageRangeAt gives raw slots. geth always records them in archive mode
 */
export async function startGeth(options = {}) {
  const { fork = 'prague', chainId = 1337, alloc = {}, archive = true, preimages = false, args = [] } = options;
  const directory = await mkdtemp(join(tmpdir(), 'evm-state-geth-'));
  const { imported } = options;
  const genesisFile = imported?.genesis ?? join(directory, 'genesis.json');
  if (!imported) await writeFile(genesisFile, JSON.stringify(await genesisOf({ fork, chainId, alloc })));
  const database = [
    `--datadir=${directory}`,
    `--state.scheme=${archive ? 'hash' : 'path'}`,
    `--cache.preimages=${archive || preimages}`,
  ];
  await runGeth('init', ...database, genesisFile);
  const config = join(directory, 'config.toml');
  if (imported) {
    await runGeth('import', ...database, '--cache=256', imported.blocks);
    // Only dev mode opens no port for peers by itself.
    await writeFile(config, '[Node.P2P]\nListenAddr = ""\n');
  }

  const flags = [
    ...database,
    ...(imported ? [`--config=${config}`, '--authrpc.port=0'] : ['--dev']),
    ...[`--gcmode=${archive ? 'archive' : 'full'}`, '--cache=256', '--history.logs.disable'],
    ...['--nodiscover', '--maxpeers=0', '--nat=none', '--ipcdisable'],
    ...['--http', '--http.addr=127.0.0.1', '--http.port=0', '--http.api=eth,net,web3,debug,dev'],
    ...[`--miner.gaslimit=${GAS_LIMIT}`, '--miner.recommit=30s', '--rpc.txfeecap=0'],
    ...['accountslots', 'globalslots', 'accountqueue', 'globalqueue'].map((limit) => `--txpool.${limit}=50000`),
    ...args,
  ];
  const child = spawn(GETH_BIN, flags, { stdio: ['ignore', 'ignore', 'pipe'] });
  const discard = () => {
    child.kill('SIGKILL');
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  };
  process.once('exit', discard);
  const exited = new Promise((resolve) => child.once('close', resolve));
  const log = [];
  const url = await new Promise((resolve, reject) => {
    child.once('error', reject);
    exited.then((code) => reject(new Error(`geth exited with code ${code} before it listened:\n${log.join('\n')}`)));
    createInterface(child.stderr).on('line', (line) => {
      if (log.push(line) > 20) log.shift();
      const address = /HTTP server started\s+endpoint=(\S+) auth=false/.exec(line)?.[1];
      if (address) resolve(`http://${address}`);
    });
  });

  const cancunTime = fork === 'shanghai' ? null : 0;
  return {
    url,
    pid: child.pid,
    fork,
    chain: { id: chainId, name: String(chainId), cancunTime, parlia: false },
    /** The CLI's options for this chain. */
    chainArgs: ['--chain', String(chainId), '--cancun-time', String(cancunTime ?? 'never')],
    ...minerOf(url, log),
    async close() {
      process.off('exit', discard);
      discard();
      await exited;
    },
  };
}

function minerOf(url, log) {
  const call = (method, ...params) => callNode(url, method, ...params);
  const head = async () => Number(await call('eth_blockNumber'));
  const numberOf = async (tag) => Number((await call('eth_getBlockByNumber', tag, false)).number);

  async function reach(tag, number) {
    for (const deadline = Date.now() + MINING_TIMEOUT_MS; (await numberOf(tag)) < number; await sleep(2)) {
      if (Date.now() > deadline) throw new Error(`geth's ${tag} block did not reach ${number}:\n${log.join('\n')}`);
    }
  }

  async function mineTransactions(transactions) {
    const number = (await head()) + 1;
    const first = Number(await call('eth_getTransactionCount', DEV_ACCOUNT, 'latest'));
    const defaults = { from: DEV_ACCOUNT, gas: 1_000_000, maxFeePerGas: 10n ** 12n, maxPriorityFeePerGas: 1 };
    const sends = transactions.map((fields, at) => {
      const entries = Object.entries({ ...defaults, nonce: first + at, ...fields });
      const encoded = entries.map(([key, value]) => [
        key,
        /number|bigint/.test(typeof value) ? quantity(value) : value,
      ]);
      return ['eth_sendTransaction', Object.fromEntries(encoded)];
    });
    // Dev mode seals as soon as one transaction can run, so the one that unblocks the others goes last.
    sends.reverse();
    while (sends.length > 0) await callNodeMany(url, sends.splice(0, BATCH_CALLS));
    await reach('latest', number);
    const receipts = await call('eth_getBlockReceipts', quantity(number));
    if (receipts.length !== transactions.length) {
      throw new Error(`Block ${number} took ${receipts.length} of ${transactions.length} transactions.`);
    }
    return receipts;
  }

  async function mineEmptyBlocks(count) {
    const last = (await head()) + count;
    for (let number = last - count + 1; number <= last; number++) {
      // A withdrawal of nothing makes dev mode seal a block and changes no account.
      const ask = () =>
        call('dev_addWithdrawal', { index: '0x0', validatorIndex: '0x0', address: DEV_ACCOUNT, amount: '0x0' });
      await ask();
      // A geth that has just started can miss the first one.
      const again = setTimeout(() => ask().catch(() => {}), ASK_AGAIN_MS);
      await reach('latest', number).finally(() => clearTimeout(again));
    }
    return last;
  }

  let turn = Promise.resolve();
  const inTurn = (work) => {
    const result = turn.then(work);
    turn = result.catch(() => {});
    return result;
  };
  return {
    call,
    head,
    /** Mines eth_sendTransaction objects from DEV_ACCOUNT, in order, as one block. Returns the receipts. */
    mine: (transactions) => inTurn(() => mineTransactions(transactions)),
    /** Returns the new head. */
    mineEmpty: (count = 1) => inTurn(() => mineEmptyBlocks(count)),
    /** Mines up to the next multiple of 32, where dev mode finalizes its head. Returns that block's number. */
    finalize: () =>
      inTurn(async () => {
        const number = await mineEmptyBlocks((EPOCH_BLOCKS - ((await head()) % EPOCH_BLOCKS)) % EPOCH_BLOCKS);
        await reach('finalized', number);
        return number;
      }),
  };
}
