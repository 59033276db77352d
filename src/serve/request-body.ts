import type { IncomingMessage } from 'node:http';
import { HttpError } from './problem.js';
import { busy, RequestMemory } from './request-memory.js';

export const MAX_BODY_BYTES = 5 * 2 ** 20;
/** A body is held as bytes, as text and as parsed values, which take several times its size. */
export const BODY_WEIGHT = 8;

const tooLarge = (): HttpError =>
  new HttpError(413, 'body_too_large', `A request may have up to ${MAX_BODY_BYTES} bytes. Send smaller ones.`);

export function readJsonText(request: IncomingMessage, memory: RequestMemory): Promise<string> {
  return new Promise((resolve, reject) => {
    // A web page can send this type only after a CORS preflight, which is never granted.
    if (!/^application\/json\b/i.test(request.headers['content-type'] ?? '')) {
      throw new HttpError(415, 'not_json', 'Send the request with "Content-Type: application/json".');
    }
    if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    const refuse = (error: HttpError): void => {
      // The rest is read and dropped, so that the client gets to see the refusal.
      request.off('data', keep);
      chunks.length = 0;
      reject(error);
    };
    const keep = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > MAX_BODY_BYTES) refuse(tooLarge());
      else if (memory.take(chunk.length * BODY_WEIGHT)) chunks.push(chunk);
      else refuse(busy());
    };
    request.on('data', keep);
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0)).toString()));
    request.on('error', (cause) =>
      reject(new HttpError(400, 'cut_short', `The request was cut short: ${cause.message}`)),
    );
  });
}

export async function readJson(request: IncomingMessage): Promise<unknown> {
  const memory = new RequestMemory(request.socket);
  const text = await readJsonText(request, memory).finally(memory.release);
  try {
    return JSON.parse(text);
  } catch {
    throw new HttpError(400, 'not_json', 'The body is not JSON.');
  }
}
