// Apache ZooKeeper on loopback, alone and without its admin server.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePorts } from './loopback.mjs';
import { has, ZOOKEEPER_JARS } from './prerequisites.mjs';
import { startTool } from './tool-process.mjs';

export const hasZooKeeper = has('zookeeper');

export async function startZooKeeper() {
  const directory = await mkdtemp(join(tmpdir(), 'evm-state-zookeeper-'));
  const [port] = await freePorts(1);
  const config = [
    'dataDir=./data',
    'clientPortAddress=127.0.0.1',
    `clientPort=${port}`,
    'admin.enableServer=false',
    'forceSync=no',
  ];
  await writeFile(join(directory, 'zoo.cfg'), config.join('\n'));
  const light = ['-Xmx128m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];
  const args = [
    ...light,
    '-cp',
    ZOOKEEPER_JARS.join(':'),
    'org.apache.zookeeper.server.ZooKeeperServerMain',
    './zoo.cfg',
  ];
  const { close } = await startTool('java', args, { directory, announces: [/(ContainerManager)/] });
  const [CREATE, SET_DATA, ANY_VERSION, OPEN_TO_ALL] = [1, 5, -1, [1, 31, 'world', 'anyone']];
  return {
    port,
    close,
    create: (path, value) => request(port, CREATE, path, value, ...OPEN_TO_ALL, 0),
    set: (path, value) => request(port, SET_DATA, path, value, ANY_VERSION),
  };
}

/** ZooKeeper's wire format: a number takes four bytes, and anything else follows its length. */
function encode(field) {
  if (typeof field === 'number') return Buffer.from(Int32Array.of(field).buffer).swap32();
  const bytes = Array.isArray(field) ? Buffer.concat(field.map(encode)) : Buffer.from(field);
  return Buffer.concat([encode(bytes.length), bytes]);
}

/** Sends one request in a session of its own, and fails unless it succeeds. */
async function request(port, ...fields) {
  const socket = connect(port, '127.0.0.1');
  socket.write(encode([0, 0, 0, 30_000, 0, 0, Buffer.alloc(16)]));
  let [received, sent] = [Buffer.alloc(0), false];
  for await (const chunk of socket) {
    received = Buffer.concat([received, chunk]);
    if (!sent) socket.write(encode([1, ...fields]));
    sent = true;
    // After the session's own reply come a length, the request's number and a transaction's id.
    const status = received.length < 4 ? Number.POSITIVE_INFINITY : 4 + received.readInt32BE() + 16;
    if (received.length < status + 4) continue;
    if (received.readInt32BE(status) === 0) return;
    throw new Error(`ZooKeeper answered ${received.readInt32BE(status)} for ${fields[1]}`);
  }
  throw new Error('ZooKeeper closed the connection');
}
