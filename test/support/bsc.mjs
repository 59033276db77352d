// BSC's own client on loopback, as a devnet with fast finality, for tests and benchmarks. `make bsc` builds it.
import { execFile } from 'node:child_process';
import { cp, mkdtemp, readdir, readFile, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { privateKeyToAccount } from 'viem/accounts';
import { callNode, callNodeMany } from '../../scripts/demo/chain.mjs';
import { bscGenesis } from './bsc-genesis.mjs';
import { word } from './hex.mjs';
import { has, toolPath } from './prerequisites.mjs';
import { startTool } from './tool-process.mjs';

export { BLOCK_HISTORY, SYSTEM_REWARD, VALIDATOR_SET } from './bsc-genesis.mjs';

export const hasBsc = has('bsc');

const SEALING_KEY = word(0x5ea1);
const sender = privateKeyToAccount(word(0x5e4d));
/** Seals every block, so it is the coinbase, and sends the system transactions. */
export const VALIDATOR = privateKeyToAccount(SEALING_KEY).address.toLowerCase();
/** Sends every other transaction. */
export const SENDER = sender.address.toLowerCase();

const BUILT_IN_IDS = [56, 97];
const GWEI = 10n ** 9n;

/** The flags of each kind of node. `database` also goes to `init`. */
const KINDS = {
  /** Proves and traces every block. */
  archive: { database: ['--state.scheme=hash', '--cache.preimages'], run: ['--gcmode=archive'] },
  /** Traces every block, but proves only the last 128. */
  'path-archive': { database: [], run: ['--gcmode=archive'] },
  /** The client's default: the last 128 blocks. */
  pruned: { database: [], run: [] },
  /** Keeps no trie, so it proves nothing and can only follow. */
  fast: { database: [], run: ['--tries-verify-mode=none'] },
};

export const newDirectory = () => mkdtemp(join(tmpdir(), 'evm-state-bsc-'));
const runIn = (cwd, ...args) => promisify(execFile)(toolPath('bsc'), args, { cwd });

/**
 * Starts a chain whose one validator seals a block every 450 ms and votes. It casts no vote for its first 40 blocks.
 * - `chainId`: any, 56 included, since the client knows mainnet by its genesis hash
 * - `kind`: `archive`, `path-archive` or `pruned`
 * - `debug`: whether the node has the debug API, which the client leaves off by default
 * - `alloc`: genesis accounts, as `{ [address]: { balance, nonce, code, storage: [[slot, value]] } }`
 * - `config`: replaces fields of the chain's config, such as a fork's time
 * - `gasLimit`: of the genesis
 * - `saved`: goes on with the chain that `closeInto` has left in this folder
 * - `args`: further flags
 */
export async function startBsc({ chainId = 56, alloc = {}, config = {}, gasLimit, saved, args = [], ...options } = {}) {
  const { directory, voteKey, flags } = await prepareValidator(SEALING_KEY, saved);
  const funded = { [SENDER]: { balance: 10n ** 30n }, ...alloc };
  const genesis = saved
    ? await genesisIn(saved)
    : await bscGenesis({ chainId, validator: VALIDATOR, voteKey, alloc: funded, config, gasLimit });
  const node = await startNode(directory, genesis, { ...options, args: [...flags, ...args] });

  const followers = [];
  return {
    ...node,
    genesis,
    /** The validator's BLS public key. */
    voteKey,
    send: senderOn(node, await signerOn(node, chainId)),
    /** Starts another node of this chain, and waits until it has a block. Takes `kind` (also `fast`), `debug` and `args`. */
    async follower(own = {}) {
      const follower = await startNode(await newDirectory(), genesis, { ...own, peers: [node.enode] });
      followers.push(follower);
      await follower.reach('latest', 1);
      return follower;
    },
    /** Also closes the followers. */
    close: () => Promise.all([node, ...followers].map((each) => each.close())),
  };
}

export const genesisIn = async (directory) => JSON.parse(await readFile(join(directory, 'genesis.json'), 'utf8'));

async function makeKeys(directory, sealingKey) {
  await writeFile(join(directory, 'password'), 'only for a devnet');
  await writeFile(join(directory, 'sealing-key'), sealingKey.slice(2));
  const datadir = `--datadir=${directory}`;
  await Promise.all([
    runIn(directory, 'account', 'import', datadir, '--lightkdf', '--password=password', 'sealing-key'),
    runIn(directory, 'bls', 'account', 'new', datadir, '--blspassword=password'),
  ]);
}

/** Makes a folder with this sealing key and a new vote key, or a copy of a `saved` one. With `flags`, a node there seals and votes. */
export async function prepareValidator(sealingKey, saved) {
  const directory = await newDirectory();
  await (saved ? cp(saved, directory, { recursive: true }) : makeKeys(directory, sealingKey));
  const keystore = join(directory, 'bls/keystore');
  const [file] = await readdir(keystore);
  const voteKey = `0x${JSON.parse(await readFile(join(keystore, file), 'utf8')).pubkey}`;
  const address = privateKeyToAccount(sealingKey).address.toLowerCase();
  const sealing = ['--mine', `--miner.etherbase=${address}`, `--unlock=${address}`, '--allow-insecure-unlock'];
  const voting = ['--vote', `--blswallet=${join(directory, 'bls/wallet')}`, `--vote-journal-path=${directory}/votes`];
  const passwords = ['--password=password', `--blspassword=${join(directory, 'password')}`];
  return { directory, address, voteKey, flags: [...sealing, ...voting, ...passwords] };
}

/** Starts a node that listens for peers on loopback. The `binary` may also be geth. */
export async function startNode(directory, genesis, options) {
  const { binary = toolPath('bsc'), kind = 'archive', debug = true, peers = [], args = [] } = options;
  if (!(kind in KINDS)) throw new Error(`Unknown kind of node ${kind}. Use one of ${Object.keys(KINDS).join(', ')}.`);
  const database = [`--datadir=${directory}`, ...KINDS[kind].database];
  await writeFile(join(directory, 'genesis.json'), JSON.stringify(genesis));
  await promisify(execFile)(binary, ['init', ...database, 'genesis.json'], { cwd: directory });

  // No flag sets the address on which the node listens for peers, and the default is every interface.
  const p2p = { ListenAddr: '127.0.0.1:0', NoDiscovery: true, BootstrapNodes: [], StaticNodes: peers };
  const settings = Object.entries(p2p).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
  await writeFile(join(directory, 'config.toml'), `[Node.P2P]\n${settings.join('')}`);
  const flags = [
    ...[...database, ...KINDS[kind].run, '--config=config.toml', '--syncmode=full', '--cache=256'],
    // With mainnet's network id, the client would take mainnet's defaults.
    ...['--networkid=714', '--nodiscover', '--nat=none', '--netrestrict=127.0.0.0/8', '--ipcdisable'],
    ...['--http', '--http.addr=127.0.0.1', '--http.port=0', `--http.api=eth,net,web3${debug ? ',debug' : ''}`],
    ...args,
  ];
  const announces = [/HTTP server started"?\s+endpoint=(\S+)/, /Started P2P networking"?\s+self="?(enode:[^\s"]+)/];
  const { announced, ...tool } = await startTool(binary, flags, { directory, announces });

  const url = `http://${announced[0]}`;
  const call = (method, ...params) => callNode(url, method, ...params);
  const numberOf = async (tag) => Number((await call('eth_getBlockByNumber', tag, false))?.number ?? 0);
  const { chainId, cancunTime } = genesis.config;
  return {
    ...tool,
    url,
    enode: announced[1],
    /** The CLI's options for this chain. */
    chainArgs: [
      '--chain',
      String(chainId),
      ...(BUILT_IN_IDS.includes(chainId) ? [] : ['--cancun-time', String(cancunTime)]),
    ],
    call,
    head: () => numberOf('latest'),
    /** Waits until the `latest` or the `finalized` block has at least this number. */
    reach: (tag, number, patienceMs) =>
      tool.until(`its ${tag} block was ${number}`, async () => (await numberOf(tag)) >= number, patienceMs),
  };
}

/** A function that signs `{ to, data, value, gas }` transactions from SENDER, with the nonces that come next. */
export async function signerOn({ call }, chainId) {
  const defaults = { chainId, gas: 1_000_000n, maxFeePerGas: GWEI, maxPriorityFeePerGas: GWEI };
  let nonce = Number(await call('eth_getTransactionCount', SENDER, 'pending'));
  return (transactions) =>
    Promise.all(transactions.map((fields) => sender.signTransaction({ ...defaults, nonce: nonce++, ...fields })));
}

/**
 * A function that sends `{ to, data, value, gas }` transactions from SENDER, in order, and returns their receipts.
 * They may fall into several blocks. A transaction may have at most 2^24 gas, which is about 700 new slots.
 */
function senderOn({ url, call, until }, sign) {
  const receiptOf = (hash) =>
    call('eth_getTransactionReceipt', hash).catch((error) => {
      if (!/indexing is in progress/.test(error.message)) throw error;
    });
  return async (transactions) => {
    const sends = (await sign(transactions)).map((bytes) => ['eth_sendRawTransaction', bytes]);
    const receipts = [];
    for (const hash of await callNodeMany(url, sends))
      receipts.push(await until(`it mined ${hash}`, () => receiptOf(hash)));
    return receipts;
  };
}
