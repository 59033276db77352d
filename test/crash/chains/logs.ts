// `sync --logs` and `prune-logs` on anvil, whose chain reorganizes under published checkpoints.
import { expect } from 'vitest';
import { callNode, mineBlock, startAnvil } from '../../../scripts/demo/chain.mjs';
import { readCoverage } from '../../../src/events/stored/log-tables.js';
import { readLogs } from '../../../src/index.js';
import { EMITTER, EMITTERS, traffic } from '../../support/emitter.mjs';
import { quantity } from '../../support/hex.mjs';
import { publications } from '../kill-chain.js';

const ACCOUNTS = EMITTERS.slice(0, 2);
const LOG_WRITES = '^write (logs |(INSERT INTO|ALTER TABLE) log)';
const spelled = ({ blockHash, logIndex, transactionHash, address, topics, data }) =>
  [blockHash, Number(logIndex), transactionHash, address, topics, data].join(' ');

async function begin(space, { below }) {
  const anvil = await startAnvil(['--hardfork', 'prague']);
  const call = (method, ...params) => callNode(anvil.url, method, ...params);
  for (const emitter of EMITTERS) await call('anvil_setCode', emitter, EMITTER);
  /** Every block that the node has ever had, by its hash. */
  const blocks = new Map();
  async function mine() {
    const calls = traffic(4, blocks.size).map(({ to, data }) => ({ to, data, gas: quantity(1_000_000) }));
    await mineBlock(anvil.url, calls);
    const { number, hash, parentHash } = await call('eth_getBlockByNumber', 'latest', false);
    const logs = await call('eth_getLogs', { address: ACCOUNTS, blockHash: hash });
    blocks.set(hash, { number: Number(number), parentHash, logs: logs.map(spelled) });
  }
  const logsUpTo = (hash, from) => {
    const block = blocks.get(hash);
    return block?.number >= from ? [...logsUpTo(block.parentHash, from), ...block.logs] : [];
  };
  async function stored({ snapshot_id }, range) {
    const logs = [];
    for await (const log of readLogs(space.store, snapshot_id, range)) logs.push(spelled(log));
    return logs;
  }

  const published = publications(space.store, ({ hash }) => blocks.has(hash), { mayGoBack: true });
  const flags = [`--rpc=${anvil.url}`, `--accounts=${ACCOUNTS}`, '--no-extras', '--confirmations=0'];
  const args = ['sync', '--logs', '--start-block=1', ...flags];
  for (let block = 0; block < 5; block++) await mine();
  await space.run(['sync', ...flags]);
  let fork;
  let [isWhole, mayBeOrphaned] = [false, false];

  async function next() {
    if (below(5) === 0) return { args: ['prune-logs', `--keep-blocks=${1 + below(4)}`], done: () => (isWhole = false) };
    if (fork && below(3) === 0) {
      const height = Number(await call('eth_blockNumber'));
      await call('evm_revert', fork);
      while (Number(await call('eth_blockNumber')) < height) await mine();
      [fork, mayBeOrphaned] = [undefined, true];
    } else fork ??= await call('evm_snapshot');
    await mine();
    const done = () => ([isWhole, mayBeOrphaned] = [true, false]);
    return { args, ends: mayBeOrphaned ? [0, 3] : [0], done };
  }

  /** Whatever is said to be covered is refused, or is the logs of the checkpoint's own branch. */
  async function check() {
    const latest = await published();
    const { header } = latest;
    if (isWhole) expect(await stored(latest, { fromBlock: 1 })).toEqual(logsUpTo(header.hash, 1));
    isWhole = false;
    for (const { from, to } of (await readCoverage(space.store))?.groups.flatMap(({ spans }) => spans) ?? []) {
      if (from > header.number) continue;
      const toBlock = Math.min(to, header.number);
      const logs = await stored(latest, { fromBlock: from, toBlock }).catch((error) => {
        expect(error.code, error.message).toBe('uncovered_logs');
      });
      const later = logsUpTo(header.hash, toBlock + 1);
      if (logs) expect([...logs, ...later]).toEqual(logsUpTo(header.hash, from));
    }
  }

  async function finish() {
    if (mayBeOrphaned) await space.start(args, {}).done;
    await space.run(args);
    const expected = (await call('eth_getLogs', { address: ACCOUNTS, fromBlock: '0x1' })).map(spelled);
    expect(await stored(await published(), { fromBlock: 1 })).toEqual(expected);
  }
  return { next, check, finish, close: anvil.close };
}

export const logs = {
  share: 0.15,
  open: () => ({
    begin,
    steps: 8,
    length: 40,
    among: ['^write', LOG_WRITES, LOG_WRITES, '.'],
  }),
};
