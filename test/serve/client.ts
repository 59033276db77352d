import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { startServer } from '../../src/library/start-server.js';
import { envelope, eventsOf } from '../support/wire.mjs';

export { envelope, eventsOf };

export const quantity = (value) => `0x${value.toString(16)}`;

/** One HTTP request, with any headers. A body that is not a string is sent as JSON. */
export function send(url, { path = '/', body = undefined, headers = {}, method = body ? 'POST' : 'GET' } = {}) {
  return new Promise((resolve, reject) => {
    const options = { method, headers: { 'content-type': 'application/json', ...headers } };
    const outgoing = request(url + path, options, async (response) => {
      const reply = await text(response);
      const json = reply && /json/.test(response.headers['content-type']) ? JSON.parse(reply) : undefined;
      resolve({ status: response.statusCode, headers: response.headers, text: reply, json });
    });
    outgoing.on('error', reject).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
}

export function clientOf(url) {
  const reply = async (...call) => (await send(url, { body: envelope(call) })).json;
  return {
    reply,
    get: (path, headers = {}) => send(url, { path, headers }),
    async call(...call) {
      const { result, error } = await reply(...call);
      expect(error).toBeUndefined();
      return result;
    },
    async refusal(...call) {
      const answer = await reply(...call);
      expect(answer).not.toHaveProperty('result');
      return answer.error;
    },
  };
}

/** A server on a free port that is closed when the test ends. */
export async function testServer({ onTestFinished }, options) {
  const server = await startServer({ port: 0, token: '', ...options });
  onTestFinished(server.close);
  return { ...server, ...clientOf(server.url) };
}
