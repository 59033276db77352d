import type { IncomingMessage } from 'node:http';
import { HttpError } from './problem.js';

export const MAX_BODY_BYTES = 5 * 2 ** 20;

const tooLarge = (): HttpError =>
  new HttpError(413, 'body_too_large', `A request may have up to ${MAX_BODY_BYTES} bytes. Send smaller ones.`);

export function readJsonText(request: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    // A web page can send this type only after a CORS preflight, which is never granted.
    if (!/^application\/json\b/i.test(request.headers['content-type'] ?? '')) {
      throw new HttpError(415, 'not_json', 'Send the request with "Content-Type: application/json".');
    }
    if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(tooLarge());
    });
    request.on('end', () => resolve(Buffer.concat(chunks).toString()));
    request.on('error', (cause) =>
      reject(new HttpError(400, 'cut_short', `The request was cut short: ${cause.message}`)),
    );
  });
}

export async function readJson(request: IncomingMessage): Promise<unknown> {
  const text = await readJsonText(request);
  try {
    return JSON.parse(text);
  } catch {
    throw new HttpError(400, 'not_json', 'The body is not JSON.');
  }
}
