import pMap from 'p-map';
import * as z from 'zod';
import { EvmStateError, InputError, messageOf, UnreachableError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import { firstIssue } from '../chain/schemas.js';
import { redact } from '../chain/secrets.js';
import { RevertError } from './evm/errors.js';
import { METHODS, type Session } from './methods.js';

const MAX_BATCH_CALLS = 1000;
const MAX_BATCH_REPLY_BYTES = 64 * 2 ** 20;
const CALLS_AT_ONCE = 32;

export interface RpcFailure {
  code: number;
  message: string;
  /** The revert data, or else the failure's stable name. */
  data?: string | { reason: string };
}

/** Told of each call that has ended. `method` is `unknown` for those that are not served. */
export type Observer = (method: string, failure?: RpcFailure) => void;

const CODES = { parse: -32700, request: -32600, server: -32000, unavailable: -32002, internal: -32603, revert: 3 };
const NAMED_CODES: Record<string, number> = { unknown_method: -32601, bad_input: -32602 };

/** Unknown state is always -32000: clients take "not found" codes for an empty answer, and -32603 for a revert. */
export function failureOf(error: unknown): RpcFailure {
  const message = redact(messageOf(error));
  if (error instanceof RevertError) return { code: CODES.revert, message, data: error.data };
  if (!(error instanceof EvmStateError)) return { code: CODES.internal, message };
  const code = NAMED_CODES[error.code] ?? (error instanceof UnreachableError ? CODES.unavailable : CODES.server);
  return { code, message, data: { reason: error.code } };
}

export async function callMethod(session: Session, name: string, params: unknown): Promise<unknown> {
  const method = METHODS.get(name);
  if (method) return method(session, params);
  throw new InputError(
    'unknown_method',
    `The method ${quote(name)} is not available: a checkpoint holds state, and no transactions or logs.`,
  );
}

const requestSchema = z.object({
  jsonrpc: z.literal('2.0').optional(),
  id: z.union([z.number(), z.string().max(1000), z.null()]).optional(),
  method: z.string(),
  params: z.unknown().optional(),
});

const refusal = (id: unknown, code: number, message: string): string =>
  JSON.stringify({ jsonrpc: '2.0', id, error: { code, message } });

/** A notification gets an empty reply. No method has an effect, so it is not run. */
async function answerOne(session: Session, request: unknown, observe: Observer, full = false): Promise<string> {
  const parsed = requestSchema.safeParse(request);
  if (!parsed.success) return refusal(null, CODES.request, `The request is not valid: ${firstIssue(parsed.error)}.`);
  const { id, method, params } = parsed.data;
  if (id === undefined) return '';
  if (full) {
    return refusal(
      id,
      CODES.server,
      `The batch's replies are over ${MAX_BATCH_REPLY_BYTES} bytes. Send smaller batches.`,
    );
  }
  try {
    const result = await callMethod(session, method, params);
    observe(method);
    return JSON.stringify({ jsonrpc: '2.0', id, result });
  } catch (thrown) {
    const error = failureOf(thrown);
    observe(METHODS.has(method) ? method : 'unknown', error);
    return JSON.stringify({ jsonrpc: '2.0', id, error });
  }
}

/** The reply to a JSON-RPC request or batch, or an empty text if none is due. */
export async function answer(session: Session, body: string, observe: Observer): Promise<string> {
  let request: unknown;
  try {
    request = JSON.parse(body);
  } catch {
    return refusal(null, CODES.parse, 'The request is not JSON.');
  }
  if (!Array.isArray(request)) return answerOne(session, request, observe);
  if (request.length === 0 || request.length > MAX_BATCH_CALLS) {
    return refusal(null, CODES.request, `A batch holds from 1 to ${MAX_BATCH_CALLS} calls, not ${request.length}.`);
  }
  let size = 0;
  const answerNext = async (call: unknown): Promise<string> => {
    const reply = await answerOne(session, call, observe, size > MAX_BATCH_REPLY_BYTES);
    size += reply.length;
    return reply;
  };
  const replies = (await pMap(request, answerNext, { concurrency: CALLS_AT_ONCE })).filter(Boolean);
  return replies.length > 0 ? `[${replies.join()}]` : '';
}
