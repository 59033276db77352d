import * as z from 'zod';
import { type ErrorCode, UnreachableError } from '../../chain/errors.js';
import { Setback } from '../gate/retry.js';
import { nodeText, RpcError } from './rpc.js';

export interface Call {
  id: number;
  method: string;
  params: readonly unknown[];
  unneeded?: AbortSignal;
}

/** An error that is a Setback is worth another try. */
export type Settled = { result: unknown } | { error: unknown };
export type Outcome = Settled | { batchRefused: true };

export const MAX_REPLY_BYTES = 256 * 2 ** 20;

export interface Reply {
  status: number;
  text: string;
  /** The text, if it has been parsed already. */
  json?: unknown;
  retryAfterMs: number;
}

const errorSchema = z.union([
  z.object({ code: z.number().optional().catch(undefined), message: z.string().catch('no message') }),
  z.string().transform((message) => ({ code: undefined, message })),
]);
const itemSchema = z.object({
  id: z.union([z.number(), z.string()]).nullish(),
  result: z.unknown().optional(),
  error: errorSchema.nullish(),
});
const itemsSchema = z.array(itemSchema);
type Item = z.output<typeof itemSchema>;

/** Alchemy, Infura, QuickNode and others. Vendors reuse each other's numbers, so the text counts too. */
const THROTTLE_CODES = [429, -32005, -32007, -32012, -32016, -32055];
const THROTTLE_TEXT = /rate.?limit|too many requests|request limit|credits/i;
/** Infura also uses its code for a query that is too wide, which waiting does not cure. */
const TOO_WIDE_TEXT = /more than \d+ results|block range|response size/i;
/** BSC's nodes say no more than this of a log query that is too wide, or that they do not offer. */
const LOGS_LIMIT_TEXT = /^limit exceeded\.?$/i;
/** geth: too many calls in a batch, and too much output from one. */
const BATCH_CODES = [-32600, -32003];
/** geth's timeout. BSC's public nodes use the same code for a method that they do not offer. */
export const TIMEOUT = { code: -32002, text: /time[ds]?[ -]?out/i };
/** A proxy answers 404 while its node is being replaced. For a call about state, 404 may mean that the state is gone. */
const STREAM_METHODS = /^(eth_chainId|eth_blockNumber|eth_getBlockBy|debug_traceBlock)/;
/** Far more than a message shows, so that no secret is cut in two before it is redacted. */
const QUOTED_CHARACTERS = 2 ** 16;

function parseItems({ text, json }: Reply): Item[] {
  try {
    return itemsSchema.parse([json ?? JSON.parse(text)].flat());
  } catch {
    return [];
  }
}

/** Gives the outcome of each call that one reply answers. Replies are matched by id, never by position. */
export function readReply(reply: Reply, origin: string, batched: boolean): (call: Call) => Outcome {
  const { status, retryAfterMs } = reply;
  const items = parseItems(reply);
  const byId = new Map(items.map((item) => [String(item.id), item]));
  // A node that rejects the request as a whole sends one error, without an id.
  const general = items.length === 1 && items[0]?.id == null ? items[0]?.error : undefined;
  const setback = (code: ErrorCode, message: string): Outcome => ({
    error: new Setback(code, message, { throttled: code === 'rpc_throttled', retryAfterMs }),
  });

  return ({ id, method }) => {
    const item = byId.get(String(id));
    if (status === 200 && item?.result !== undefined && !item.error) return { result: item.result };

    const error = item?.error ?? general;
    const code = error?.code ?? 0;
    const said = error?.message ?? reply.text.slice(0, QUOTED_CHARACTERS);
    const answered = `${origin} answered ${method} with HTTP ${status} ("${nodeText(said)}").`;
    const tooWide = TOO_WIDE_TEXT.test(said) || (method === 'eth_getLogs' && LOGS_LIMIT_TEXT.test(said));
    const throttled = (THROTTLE_CODES.includes(code) && !tooWide) || (error && THROTTLE_TEXT.test(said));
    if (status === 429 || throttled) {
      return setback('rpc_throttled', `${answered} It is limiting requests: wait, or set --rate-limit.`);
    }
    const mayPass = status === 200 || (status === 404 && STREAM_METHODS.test(method));
    const gatewayTrouble = status === 408 || status >= 502;
    // An overloaded server and a reply cut short say nothing about batches. Their calls are repeated one by one.
    const unreadable = items.length === 0 && (mayPass || status >= 500);
    const blamesBatch = !item?.error || BATCH_CODES.includes(code) || /batch/i.test(said);
    if (batched && !gatewayTrouble && !unreadable && blamesBatch) return { batchRefused: true };
    if (status === 401 || status === 403) {
      const advice = 'Check the key or password in the URL, and what it may call.';
      return { error: new UnreachableError('rpc_denied', `${answered} ${advice}`) };
    }
    const timedOut = code === TIMEOUT.code && TIMEOUT.text.test(said);
    if (error && !gatewayTrouble && !timedOut) return { error: new RpcError(method, error.code, said) };
    if (error || gatewayTrouble || status >= 500) {
      return setback('rpc_unavailable', `${answered} Try again later, or use another endpoint.`);
    }
    const message = `${answered} That is no JSON-RPC reply to the call: check the URL.`;
    return mayPass ? setback('bad_reply', message) : { error: new UnreachableError('bad_reply', message) };
  };
}
