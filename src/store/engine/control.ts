import { connect, type Socket } from 'node:net';
import { type EngineRecord, readRecord } from './record.js';

/**
 * A client sends the supervisor one line, `<greeting> <request>`, and gets one back, `<answer> <live clients>`.
 * - `use` makes the connection a live client for as long as it is open, so a dead process frees its own claim.
 * - `keep` turns the idle stop off.
 * - `stop` is obeyed if there is no live client; the connection then closes when the engine is gone.
 */
export type Request = 'use' | 'keep' | 'status' | 'stop';

export interface Reply {
  record: EngineRecord;
  clients: number;
  socket: Socket;
  closed: Promise<void>;
}

export const LOOPBACK = '127.0.0.1';
const LONGEST_LINE = 256;
const LINE_TIMEOUT_MS = 10_000;

/** The first line from a peer. One that closes, stalls or rambles gives an empty line. */
export function firstLine(socket: Socket): Promise<string> {
  return new Promise((resolve) => {
    let text = '';
    const drop = () => socket.destroy();
    socket.setTimeout(LINE_TIMEOUT_MS, drop).on('error', drop);
    socket.on('close', () => resolve(''));
    socket.on('data', (chunk) => {
      text += chunk;
      if (text.length > LONGEST_LINE) drop();
      else if (text.endsWith('\n')) {
        socket.setTimeout(0);
        resolve(text.trimEnd());
      }
    });
  });
}

/** Sends a request to the directory's supervisor. There is no reply if none runs, or if it is stopping. */
export async function ask(directory: string, request: Request): Promise<Reply | undefined> {
  const record = readRecord(directory);
  if (!record) return undefined;
  const socket = connect(record.controlPort, LOOPBACK);
  const closed = new Promise<void>((resolve) => socket.on('close', () => resolve()));
  socket.write(`${record.greeting} ${request}\n`);
  const [answer, clients] = (await firstLine(socket)).split(' ');
  if (answer === record.answer) return { record, clients: Number(clients), socket, closed };
  socket.destroy();
  return undefined;
}
