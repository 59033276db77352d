// Loopback stand-ins between the CLI and a real node's p2p port.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { RLP } from '@ethereumjs/rlp';
import { secp256k1 } from '@noble/curves/secp256k1.js';
import { idOf, parseEnode } from '../../src/net/p2p/enode.js';
import { Frames } from '../../src/net/p2p/frames.js';
import {
  agree,
  beginHandshake,
  openPacket,
  packetSize,
  sealPacket,
  secretsOf,
  xor,
} from '../../src/net/p2p/handshake.js';

/** The codes of geth's messages, beside eth/69. */
export const CODES = { hello: 0, headers: 0x14, storage: 0x25, nodes: 0x29 };

export const enodeAt = (id, port) => `enode://${id.toString('hex')}@127.0.0.1:${port}`;

/** Gives each connection to `serve`, with one to the node. Both end when it does. */
async function startBetween(enode, id, serve) {
  const sockets = new Set();
  const server = createServer((client) => {
    const pair = [client, connect(parseEnode(enode))];
    for (const socket of pair) sockets.add(socket.setNoDelay().on('error', () => {}));
    const end = () => {
      for (const socket of pair) socket.destroySoon();
    };
    serve(...pair).then(end, end);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    enode: enodeAt(id, server.address().port),
    /** Ends the open connections. */
    cut,
    close() {
      cut();
      server.close();
    },
  };
}

/** A link on which the node's bytes come at `bytesPerSecond`. `counts.bytes` has how many have come. */
export async function startSlowLink(enode, bytesPerSecond) {
  const counts = { bytes: 0 };
  async function* slowly(chunks) {
    for await (const chunk of chunks) {
      await sleep((1000 * chunk.length) / bytesPerSecond);
      counts.bytes += chunk.length;
      yield chunk;
    }
  }
  const serve = (client, node) => Promise.race([pipeline(node, slowly, client), pipeline(client, node)]);
  return { ...(await startBetween(enode, parseEnode(enode).id, serve)), counts };
}

async function readPacket(socket) {
  const read = async (size) => {
    for (let bytes = socket.read(size); ; bytes = socket.read(size)) {
      if (bytes) return bytes;
      await once(socket, 'readable');
    }
  };
  const prefix = await read(2);
  return Buffer.concat([prefix, await read(packetSize(prefix) - 2)]);
}

/** The listening side of the handshake. It also gives the dialler's id. */
async function accept(socket, secretKey) {
  const packet = await readPacket(socket);
  const fields = openPacket(secretKey, packet);
  const [signature, id, nonce] = [fields.bytes(), fields.bytes(), fields.bytes()];
  const recovered = Buffer.concat([signature.subarray(64), signature.subarray(0, 64)]);
  const theirs = secp256k1.Signature.fromBytes(recovered, 'recovered').recoverPublicKey(
    xor(agree(secretKey, id), nonce),
  );
  const [ephemeral, own] = [secp256k1.utils.randomSecretKey(), randomBytes(32)];
  const answer = sealPacket(id, [idOf(ephemeral), own, 4]);
  socket.write(answer);
  const shared = agree(ephemeral, theirs.toBytes(false).subarray(1));
  const { egress, ingress, ...keys } = secretsOf(shared, { nonce, packet }, { nonce: own, packet: answer });
  return { id, frames: await Frames.open({ ...keys, egress: ingress, ingress: egress }) };
}

/**
 * A peer with a key of its own that repeats what the node says. `alter(code, fields)` may first change a message's decoded
 * fields, and withholds it by giving `false`. `seen` has the ids that dialled, and the codes of the messages each way.
 */
export async function startRelay(enode, alter = (_code, _fields) => {}) {
  const secretKey = secp256k1.utils.randomSecretKey();
  const seen = { ids: [], sent: [], received: [] };

  async function pass([from, reading], [to, writing], change) {
    for await (const chunk of from) {
      for (const { code, payload } of reading.decode(chunk)) {
        // A goodbye before the greeting is not compressed either.
        const isPlain = code === CODES.hello || (code === 1 && payload.length <= 2);
        const fields = RLP.decode(isPlain ? payload : reading.uncompress(payload, 1 << 24));
        if ((await change(code, fields)) === false) continue;
        const encoded = RLP.encode(fields);
        to.write(writing.encode(code, isPlain ? encoded : writing.compress(encoded)));
      }
    }
  }

  async function serve(client, node) {
    const { id, frames } = await accept(client, secretKey);
    seen.ids.push(id.toString('hex'));
    const ownKey = secp256k1.utils.randomSecretKey();
    const handshake = beginHandshake(ownKey, parseEnode(enode).id);
    node.write(handshake.packet);
    const sides = [
      [client, frames],
      [node, await Frames.open(handshake.finish(await readPacket(node)))],
    ];
    await Promise.race([
      pass(sides[0], sides[1], (code, fields) => {
        seen.received.push(code);
        if (code === CODES.hello) fields[4] = idOf(ownKey);
      }),
      pass(sides[1], sides[0], (code, fields) => {
        seen.sent.push(code);
        return alter(code, fields);
      }),
    ]);
  }
  return { ...(await startBetween(enode, idOf(secretKey), serve)), seen };
}
