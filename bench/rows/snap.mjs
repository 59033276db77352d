// Onboarding over snap from BSC's client on loopback.
// It is set beside our own first checkpoint of that size, and beside geth's snap sync of the same storage from another geth.
// The two chains are made once for each size, and kept in localdata/bench.
import assert from 'node:assert/strict';
import { createHmac, randomBytes } from 'node:crypto';
import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { assetPath } from '../../dist/disk/assets.js';
import { quantity, word } from '../../test/support/hex.mjs';
import { freePorts } from '../../test/support/loopback.mjs';
import { LARGE, startGethNode, startSnapChain } from '../../test/support/snap-chain.mjs';
import { median, openBench, secondsOf } from '../harness.mjs';
import { measureLifecycle } from './lifecycle.mjs';

/** So many blocks push the writes out of the node's layers in memory, and put geth's pivot after them. */
const QUIET_BLOCKS = 140;
/** Each block clears five slots, adds five and changes six. */
const BUSY = { blockMs: 400, count: 5 };

async function savedChain(client, { size, note }) {
  const saved = assetPath(`localdata/bench/snap-${client}-${size}`);
  if (existsSync(saved)) return saved;
  note(`Filling ${client} with ${size} slots`);
  const chain = await startSnapChain(client, size);
  if (client === 'bsc') await chain.reach('latest', (await chain.head()) + QUIET_BLOCKS);
  else for (let block = 0; block < QUIET_BLOCKS; block++) await chain.send([]);
  rmSync(`${saved}.partial`, { recursive: true, force: true });
  await chain.closeInto(`${saved}.partial`);
  renameSync(`${saved}.partial`, saved);
  return saved;
}

async function onChain(client, plan, measure) {
  const chain = await startSnapChain(client, plan.size, { saved: await savedChain(client, plan) });
  return measure(chain).finally(chain.close);
}

const storageRootOn = async (node, block) => (await node.call('eth_getProof', LARGE, [], block)).storageHash;

/** Each run is the whole command, into a new database. */
async function timeOurs(chain, { size, runs }, ...flags) {
  const bench = await openBench('snap');
  const rounds = [];
  try {
    for (let run = 1; run <= runs; run++) {
      await bench.settle();
      const args = ['--accounts', LARGE, '--rpc', chain.url, '--peer', chain.enode, '--database', `snap_${run}`];
      const { result, ...figures } = await bench.cli('sync', ...args, ...flags);
      rounds.push(figures);
      assert.equal(result.sources[0].kind, 'snap');
      assert.ok(Math.abs(result.slot_count - size) <= BUSY.count);
    }
    const all = (name) => rounds.map((round) => round[name]);
    return { seconds: median(all('seconds')), megabytes: Math.max(...all('megabytes')) };
  } finally {
    await bench.close();
  }
}

async function fromBsc(chain, plan) {
  await chain.reach('finalized', (await chain.head()) + 1);
  const stop = chain.keepBusy(BUSY);
  return timeOurs(chain, plan).finally(stop);
}

/** Names a block as the head, as a consensus client would. The node fetches it from its peer. */
function tellHead(port, secret, hash) {
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString('base64url');
  const claims = `${encode({ alg: 'HS256', typ: 'JWT' })}.${encode({ iat: Math.floor(Date.now() / 1000) })}`;
  const authorization = `Bearer ${claims}.${createHmac('sha256', secret).update(claims).digest('base64url')}`;
  const params = [{ headBlockHash: hash, safeBlockHash: word(0), finalizedBlockHash: word(0) }, null];
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'engine_forkchoiceUpdatedV3', params });
  const headers = { 'content-type': 'application/json', authorization };
  return fetch(`http://127.0.0.1:${port}`, { method: 'POST', headers, body }).then((reply) => reply.json());
}

/** From the moment that a new node has its peer and its target, until it has the other's newest block. */
async function timeGeth(chain) {
  const { hash, number } = await chain.call('eth_getBlockByNumber', 'latest', false);
  const [[port], secret, secretFile] = [await freePorts(1), randomBytes(32), assetPath('localdata/bench/snap-jwt')];
  writeFileSync(secretFile, secret.toString('hex'));
  const engine = [`--authrpc.port=${port}`, `--authrpc.jwtsecret=${secretFile}`];
  const args = ['--syncmode=snap', '--cache=1024', ...engine];
  const node = await startGethNode(chain.genesis, { peers: [chain.enode], args });
  try {
    await node.until('it had its peer', async () => Number(await node.call('net_peerCount')));
    const seconds = await secondsOf(async () => {
      assert.equal((await tellHead(port, secret, hash)).result?.payloadStatus.status, 'SYNCING');
      await node.reach('latest', Number(number), 3600_000);
    });
    assert.equal(await storageRootOn(node, number), await storageRootOn(chain, number));
    // A node that had run every block would also have the state of this one.
    await assert.rejects(storageRootOn(node, quantity(Number(number) - 100)));
    return seconds;
  } finally {
    await node.close();
  }
}

export async function measureSnap(whole) {
  const plan = { ...whole, size: whole.size / 10 };
  plan.note('Onboarding from a peer');
  const { seconds, megabytes } = await onChain('bsc', plan, (chain) => fromBsc(chain, plan));
  const geth = await onChain('geth', plan, async (chain) => ({
    sync_s: (await timeOurs(chain, plan, '--confirmations', 0)).seconds,
    geth_s: await timeGeth(chain),
  }));
  const { checkpoint_s } = await measureLifecycle({ ...plan, steps: new Set(['checkpoint']) });
  return {
    snap: { ratio: seconds / checkpoint_s, sync_s: seconds, checkpoint_s, megabytes },
    'snap-geth': { ratio: geth.geth_s / geth.sync_s, ...geth },
  };
}
