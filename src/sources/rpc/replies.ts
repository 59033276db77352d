import * as z from 'zod';
import { UnreachableError } from '../../chain/errors.js';
import { nodeText, RpcError } from '../../proofs/rpc.js';
import type { HttpReply } from './http.js';

export interface Call {
  id: number;
  method: string;
  params: readonly unknown[];
}

/** Why a call failed, which decides what is tried next. */
export type Failure = 'throttled' | 'transient' | 'batch-refused' | 'final';

export type Outcome = { result: unknown } | { failure: Failure; error: Error; retryAfterMs?: number };

const errorSchema = z.union([
  z.object({ code: z.number().optional().catch(undefined), message: z.string().catch('no message') }),
  z.string().transform((message) => ({ code: undefined, message })),
]);
const itemSchema = z.object({
  id: z.unknown().optional(),
  result: z.unknown().optional(),
  error: errorSchema.nullish(),
});
type Item = z.output<typeof itemSchema>;

/** Alchemy, Infura, QuickNode and others. Vendors reuse each other's numbers, so the text counts too. */
const THROTTLE_CODES = [429, -32005, -32007, -32012, -32016, -32055];
const THROTTLE_TEXT = /rate.?limit|too many requests|request limit|credits/i;
/** geth: too many calls in a batch, and too much output from one. */
const BATCH_CODES = [-32600, -32003];
const TIMEOUT_CODE = -32002;

function parseItems(text: string): Item[] {
  try {
    return z.array(itemSchema).parse([JSON.parse(text)].flat());
  } catch {
    return [];
  }
}

/** Gives the outcome of each call that one HTTP reply answers. Replies are matched by id, never by position. */
export function readReply(reply: HttpReply, origin: string, batched: boolean): (call: Call) => Outcome {
  const { status, retryAfterMs } = reply;
  const items = parseItems(reply.text);
  const byId = new Map(items.map((item) => [String(item.id), item]));
  // A node that rejects the request as a whole sends one error, without an id.
  const general = items.length === 1 && items[0]?.id == null ? items[0]?.error : undefined;
  const failed = (failure: Failure, code: string, message: string): Outcome => ({
    failure,
    error: new UnreachableError(code, message),
    retryAfterMs,
  });

  return ({ id, method }) => {
    const item = byId.get(String(id));
    if (status === 200 && item?.result !== undefined && !item.error) return { result: item.result };

    const error = item?.error ?? general;
    const code = error?.code ?? 0;
    const said = error?.message ?? reply.text;
    const answered = `${origin} answered ${method} with HTTP ${status} ("${nodeText(said)}").`;
    if (status === 429 || THROTTLE_CODES.includes(code) || (error && THROTTLE_TEXT.test(said))) {
      return failed(
        'throttled',
        'rpc_throttled',
        `${answered} It is limiting requests: wait, or use another endpoint.`,
      );
    }
    const gatewayTrouble = status === 408 || status >= 502;
    if (batched && !gatewayTrouble && (!item?.error || BATCH_CODES.includes(code) || /batch/i.test(said))) {
      return failed('batch-refused', 'rpc_batch_refused', answered);
    }
    if (status === 401 || status === 403) {
      return failed('final', 'rpc_denied', `${answered} Check the key or password in the URL, and what it may call.`);
    }
    if (error && !gatewayTrouble) {
      return { failure: code === TIMEOUT_CODE ? 'transient' : 'final', error: new RpcError(method, error.code, said) };
    }
    if (gatewayTrouble || status >= 500) {
      return failed('transient', 'rpc_unavailable', `${answered} Try again later, or use another endpoint.`);
    }
    const advice = 'That is no JSON-RPC reply to the call: check the URL.';
    return failed(status === 200 ? 'transient' : 'final', 'bad_reply', `${answered} ${advice}`);
  };
}
