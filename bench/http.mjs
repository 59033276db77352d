// Servers in processes of their own, and requests over raw sockets, so that the client is not the limit.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { median } from './harness.mjs';

/** Runs node on `args`, whose first line of output is JSON with a `url`. */
export async function startServer(args, env) {
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const kill = () => child.kill();
  process.once('exit', kill);
  child.once('exit', () => process.off('exit', kill));
  const [line] = await once(createInterface(child.stdout), 'line');
  return { url: new URL(JSON.parse(line).url), pid: child.pid, close: () => child.kill() && once(child, 'exit') };
}

/** A JSON-RPC request or batch, whose reply must hold the text `expected` once for each call. */
export function requestOf(json, expected) {
  const body = JSON.stringify(json);
  const head = `POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
  return { bytes: Buffer.from(`${head}\r\n\r\n${body}`), expected, calls: json.length ?? 1 };
}

function isWhole(reply) {
  const bodyAt = reply.indexOf('\r\n\r\n') + 4;
  const length = /content-length: (\d+)/i.exec(reply.slice(0, bodyAt))?.[1];
  return length ? reply.length >= bodyAt + Number(length) : reply.endsWith('\r\n0\r\n\r\n');
}

/** Sends `total` requests, taking `requests` in turn. */
export async function load(url, requests, total, connections = 32) {
  let next = 0;
  const [latencies, endedMs] = [[], []];
  const drive = () =>
    new Promise((resolve, reject) => {
      const socket = connect(url.port, url.hostname).setEncoding('latin1').on('error', reject);
      let [reply, request, sentAt] = [];
      const send = () => {
        if (next >= total) return socket.end(resolve);
        [reply, request, sentAt] = ['', requests[next++ % requests.length], performance.now()];
        socket.write(request.bytes);
      };
      socket.on('connect', send).on('data', (chunk) => {
        reply += chunk;
        if (!isWhole(reply)) return;
        const found = reply.replace(/\r\n[0-9a-f]+\r\n/g, '').split(request.expected).length - 1;
        if (found !== request.calls) return reject(new Error(`A wrong reply: ${reply.slice(0, 2000)}`));
        latencies.push(performance.now() - sentAt);
        endedMs.push(performance.now() - started);
        send();
      });
    });
  const started = performance.now();
  await Promise.all(Array.from({ length: connections }, drive));
  return {
    per_second: Math.round((total * 1000) / (performance.now() - started)),
    median_ms: +median(latencies).toFixed(2),
    worst_ms: Math.round(latencies.reduce((a, b) => Math.max(a, b))),
    endedMs,
  };
}
