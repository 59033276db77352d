import { nodeText } from '../rpc/rpc.js';
import { gateFor } from './gate.js';
import { type HttpReply, type HttpRequest, openHttp, type Protocol, readText } from './http.js';
import { type RetryOptions, retrier, Setback } from './retry.js';

const FIRST_CONTACT_TIMEOUT_MS = 10_000;
const MAX_ERROR_BYTES = 2 ** 16;

/** An HTTP endpoint behind its gate, for replies that are streamed. */
export function openEndpoint(url: string, protocol: Protocol, options: RetryOptions) {
  const http = openHttp(url, protocol);
  const { origin } = http;
  const { signal } = options;
  const gate = gateFor(origin);

  async function setbackOf(reply: HttpReply): Promise<Setback> {
    const { status, retryAfterMs } = reply;
    const said = await readText(reply, origin, MAX_ERROR_BYTES).catch(() => '');
    const throttled = status === 429 || status === 529;
    return new Setback(
      `${protocol}_${throttled ? 'throttled' : 'unavailable'}`,
      `${origin} answered with HTTP ${status} ("${nodeText(said)}"). ` +
        (throttled ? 'It is limiting requests: wait, or set --rate-limit.' : 'Try later, or use another endpoint.'),
      { throttled, retryAfterMs },
    );
  }

  /**
   * One attempt. No answer, a 408, a 429 and any 5xx are Setbacks; a reply of another status is the caller's to judge.
   * The place in the gate is given up once the headers arrive, so a body that waits for memory blocks nobody.
   */
  async function send(request: Omit<HttpRequest, 'signal'>): Promise<HttpReply> {
    const pass = await gate.enter(signal);
    try {
      const longest = gate.state.hasAnswered ? request.timeoutMs : FIRST_CONTACT_TIMEOUT_MS;
      const reply = await http.send({ ...request, signal, timeoutMs: Math.min(request.timeoutMs, longest) });
      if (reply.status === 408 || reply.status === 429 || reply.status >= 500) throw await setbackOf(reply);
      pass.leave(reply.status < 300 ? 'clean' : 'none');
      return reply;
    } catch (error) {
      if (error instanceof Setback) pass.leave(error.verdict, error.retryAfterMs);
      else pass.leave('none');
      throw error;
    }
  }

  return { origin, send, retrying: retrier(gate, options) };
}
