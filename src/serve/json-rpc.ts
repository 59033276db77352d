import pMap from 'p-map';
import PQueue from 'p-queue';
import * as z from 'zod';
import { findAccount } from '../chain/accounts.js';
import {
  detailsOf,
  type ErrorDetails,
  EvmStateError,
  InputError,
  messageOf,
  UnreachableError,
} from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { quote } from '../chain/hex.js';
import { firstIssue, whenHot } from '../chain/schemas.js';
import { redact } from '../chain/secrets.js';
import { NumberedError, RevertError } from '../evm/errors.js';
import { METHODS } from './methods/methods.js';
import type { RequestScope } from './methods/scope.js';
import { busy, type RequestMemory } from './request-memory.js';

const MAX_BATCH_CALLS = 1000;
export const MAX_REPLY_BYTES = 64 * 2 ** 20;
/** The most that an error in place of a reply takes, besides its id. */
const REFUSAL_BYTES = 256;
/** Replies up to this size in all are sent as one text, which is faster than in pieces. */
const JOINED_BYTES = 2 ** 18;
const CALLS_AT_ONCE = 32;
const SMALL_PROOF_SLOTS = 8;

/** A reply's size is known only once it is built, so the whole process builds few of the large ones at a time. */
const bulkyCalls = new PQueue({ concurrency: 4 });

/** These wait for the upstream, which must not hold up what is here. */
const bulkyUpstreamProofs = new PQueue({ concurrency: 2 });

/** These may scan for long, or wait for the node. */
const logQueries = new PQueue({ concurrency: 4 });

async function proofQueue(scope: RequestScope, address: unknown): Promise<PQueue> {
  const view = await scope.view().catch(() => undefined);
  const isHere = view && findAccount(view.accounts, String(address).toLowerCase() as Address);
  return isHere ? bulkyCalls : bulkyUpstreamProofs;
}

interface RpcFailure {
  code: number;
  message: string;
  /** The revert data, or else the failure's stable name with its accounts and slots. */
  data?: string | ({ reason: string } & ErrorDetails);
}

/** Told of each call that has ended. `method` is `unknown` for those that are not served. */
export type Observer = (method: string, failure?: RpcFailure) => void;

const CODES = { parse: -32700, request: -32600, server: -32000, unavailable: -32002, internal: -32603, revert: 3 };
const NAMED_CODES: Record<string, number> = { unknown_method: -32601, bad_input: -32602, busy: -32005 };

/** Unknown state is always -32000: clients take "not found" codes for an empty answer, and -32603 for a revert. */
export function failureOf(error: unknown): RpcFailure {
  const message = redact(messageOf(error));
  if (error instanceof RevertError) return { code: CODES.revert, message, data: error.data };
  if (error instanceof NumberedError) return { code: error.rpcCode, message, data: { reason: error.code } };
  if (!(error instanceof EvmStateError)) return { code: CODES.internal, message };
  const code = NAMED_CODES[error.code] ?? (error instanceof UnreachableError ? CODES.unavailable : CODES.server);
  return { code, message, data: { reason: error.code, ...detailsOf(error) } };
}

/** The result, or a promise of it. */
export function callMethod(scope: RequestScope, name: string, params: unknown): unknown {
  const method = METHODS.get(name);
  if (method) return method(scope, params);
  // By these words ethers knows to poll eth_getLogs in place of a filter.
  throw new InputError(
    'unknown_method',
    `The method ${quote(name)} does not exist here: this server has state and logs, and no history of transactions.`,
  );
}

const requestSchema = whenHot(
  z.object({
    jsonrpc: z.literal('2.0').optional(),
    id: z.union([z.number(), z.string().max(1000), z.null()]).optional(),
    method: z.string(),
    params: z.unknown().optional(),
  }),
);

const failed = (id: unknown, error: RpcFailure): string => JSON.stringify({ jsonrpc: '2.0', id, error });
const invalid = (message: string): string => failed(null, { code: CODES.request, message });

/** The room that is left for one request's replies. Once a reply has not fitted, no more calls are run. */
class ReplyRoom {
  refusal: RpcFailure | undefined;
  used = 0;
  readonly #size: number;

  constructor(
    private readonly memory: RequestMemory,
    body: string,
    calls: number,
  ) {
    // Each call may yet need an error, whose id is no longer than it was in the body.
    this.#size = MAX_REPLY_BYTES - Buffer.byteLength(body) - calls * REFUSAL_BYTES;
    if (!memory.take(calls * REFUSAL_BYTES)) throw busy();
  }

  /** Takes room for a reply, or gives the failure to send in its place. */
  take(reply: string): RpcFailure | undefined {
    if (this.refusal) return this.refusal;
    const bytes = Buffer.byteLength(reply);
    this.used += bytes;
    if (this.used > this.#size) {
      const message = `The batch's replies are over ${MAX_REPLY_BYTES} bytes. Send smaller batches.`;
      this.refusal = failureOf(new InputError('reply_too_large', message));
    } else if (!this.memory.take(bytes)) {
      this.refusal = failureOf(busy());
    }
    return this.refusal;
  }
}

/** A notification gets an empty reply. No method is of use without its result, so it is not run. */
async function answerOne(scope: RequestScope, request: unknown, room: ReplyRoom, observe: Observer): Promise<string> {
  const parsed = requestSchema().safeParse(request);
  if (!parsed.success) return invalid(`The request is not valid: ${firstIssue(parsed.error)}.`);
  const { id, method, params } = parsed.data;
  if (id === undefined) return '';
  const run = async (): Promise<string> => {
    let error = room.refusal;
    let reply = '';
    try {
      if (!error) reply = JSON.stringify({ jsonrpc: '2.0', id, result: await callMethod(scope, method, params) });
    } catch (thrown) {
      error = failureOf(thrown);
      reply = failed(id, error);
    }
    const refusal = room.take(reply);
    observe(METHODS.has(method) ? method : 'unknown', refusal ?? error);
    return refusal ? failed(id, refusal) : reply;
  };
  if (method === 'debug_storageRangeAt') return bulkyCalls.add(run);
  if (method === 'eth_getLogs') return logQueries.add(run);
  const [address, slots] = method === 'eth_getProof' && Array.isArray(params) ? params : [];
  return Array.isArray(slots) && slots.length > SMALL_PROOF_SLOTS ? (await proofQueue(scope, address)).add(run) : run();
}

/** The reply to a JSON-RPC request or batch, in pieces, since joining a large one would copy it. None, if no reply is due. */
export async function answer(
  scope: RequestScope,
  body: string,
  memory: RequestMemory,
  observe: Observer,
): Promise<(string | Buffer)[]> {
  let request: unknown;
  try {
    request = JSON.parse(body);
  } catch {
    return [failed(null, { code: CODES.parse, message: 'The request is not JSON.' })];
  }
  if (!Array.isArray(request)) {
    return [await answerOne(scope, request, new ReplyRoom(memory, body, 1), observe)].filter(Boolean);
  }
  if (request.length === 0 || request.length > MAX_BATCH_CALLS) {
    return [invalid(`A batch holds from 1 to ${MAX_BATCH_CALLS} calls, not ${request.length}.`)];
  }
  const room = new ReplyRoom(memory, body, request.length);
  // A socket sends bytes as they are, but keeps a copy of a text.
  const answerNext = async (call: unknown): Promise<string | Buffer> => {
    const reply = await answerOne(scope, call, room, observe);
    return room.used > JOINED_BYTES ? Buffer.from(reply) : reply;
  };
  const replies = (await pMap(request, answerNext, { concurrency: CALLS_AT_ONCE })).filter(({ length }) => length > 0);
  if (replies.length === 0) return [];
  if (room.used <= JOINED_BYTES) return [`[${replies.join()}]`];
  return [...replies.flatMap((reply, at) => [at === 0 ? '[' : ',', reply]), ']'];
}
