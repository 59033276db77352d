import pRetry from 'p-retry';
import * as z from 'zod';
import { wrongChain } from '../../chain/chains.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Hash, toQuantity } from '../../chain/hex.js';
import { countSchema, hashSchema, parseOr, quantitySchema } from '../../chain/schemas.js';
import { redact } from '../../chain/secrets.js';

/** A JSON-RPC endpoint. Requests made together may travel together. */
export interface Rpc {
  /**
   * Rejects with RpcError if the node answers with an error, and with another UnreachableError if it cannot answer.
   * Once `unneeded` is aborted, a call that has not been sent may be dropped, and then rejects with its reason.
   */
  request(method: string, params: readonly unknown[], unneeded?: AbortSignal): Promise<unknown>;
}

/** A node's own error reply to one call. */
export class RpcError extends UnreachableError {
  /** What the node said, without secrets. */
  readonly text: string;

  constructor(
    method: string,
    readonly rpcCode: number | undefined,
    said: string,
  ) {
    const text = nodeText(said);
    const number = rpcCode === undefined ? '' : ` (code ${rpcCode})`;
    super('rpc_error', `The node refused ${method}${number}: "${text}". Try again, or use another endpoint.`);
    this.text = text;
  }
}

/** A node's words as one short line. Secrets go first, since cutting could leave half of one unrecognised. */
export function nodeText(said: string, most = 300): string {
  return redact(said).replace(/\s+/g, ' ').trim().slice(0, most);
}

/** A quantity that fits a number, such as a height or a time. */
export const smallQuantitySchema = quantitySchema.transform(Number).pipe(countSchema);
export const numberOrQuantitySchema = z.union([countSchema, smallQuantitySchema]);

/** Checks a node's reply; `what` names it in the error. */
export function parseReply<T>(schema: z.ZodType<T>, reply: unknown, what: string): T {
  const malformed = (issue: string) =>
    new UnreachableError('bad_reply', `The node sent a malformed ${what} (${nodeText(issue)}). Use another endpoint.`);
  return parseOr(schema, reply, malformed);
}

const blockHashSchema = z.object({ hash: hashSchema });

/** The hash that the node gives a block, which is not checked against its fields. */
export const claimedHashOf = (block: unknown, what: string): Hash => parseReply(blockHashSchema, block, what).hash;

/** The node's own words, to follow a sentence about its refusal. */
export const wordsOf = (cause: unknown): string => (cause instanceof RpcError ? ` ("${cause.text}")` : '');

const METHOD_NOT_FOUND = -32601;

export const isUnoffered = (error: unknown): boolean => error instanceof RpcError && error.rpcCode === METHOD_NOT_FOUND;

/** jsonrpsee, which reth is built on, refuses a reply with this code. */
const RESPONSE_TOO_BIG = -32008;

/** Whether the node had the answer, but above its limit on the size of replies. */
export const isTooBig = (error: unknown): boolean =>
  error instanceof RpcError && (error.rpcCode === RESPONSE_TOO_BIG || /response.* too (big|large)/i.test(error.text));

const NOT_SEEN = /(header|block|resource)\b.*\bnot found|unknown block|not currently canonical/i;

/** Whether the node says that it does not know the block. */
export const isUnseen = (error: unknown): boolean => error instanceof RpcError && NOT_SEEN.test(error.text);

/** Backends of one provider have been seen about 25 blocks apart, which is 11 s on BSC. */
export const LAG_PATIENCE_MS = 15_000;

/** For p-retry, where the next call may reach another backend of the same provider. */
export const QUICK_BACKOFF = { retries: Number.POSITIVE_INFINITY, minTimeout: 100, maxTimeout: 2000 };

interface Patience {
  patienceMs?: number;
  signal?: AbortSignal;
}

/**
 * Asks about a block that is known to exist. Behind a load balancer the call can land on a backend that has not seen
 * the block yet, so a null or a "not found" is asked again, for about `patienceMs`. A null that stays is returned.
 */
export async function requestPatiently(
  rpc: Rpc,
  method: string,
  params: readonly unknown[],
  { patienceMs = 1500, signal }: Patience = {},
): Promise<unknown> {
  const unseen = new Error('The node has no answer yet.');
  const ask = async () => (await rpc.request(method, params)) ?? Promise.reject(unseen);
  return pRetry(ask, {
    ...QUICK_BACKOFF,
    maxRetryTime: patienceMs,
    signal,
    shouldRetry: ({ error }) => error === unseen || isUnseen(error),
  }).catch((error) => (error === unseen ? null : Promise.reject(error)));
}

type BlockName = number | 'latest' | 'finalized';

/** The method and parameters that ask for a block, with its transactions in full or as hashes. */
export function blockCall(block: BlockName, isFull = false): [method: string, params: unknown[]] {
  return ['eth_getBlockByNumber', [typeof block === 'number' ? toQuantity(block) : block, isFull]];
}

/** The block as the node sends it, or null. */
export function requestBlock(rpc: Rpc, block: BlockName, isFull = false): Promise<unknown> {
  return rpc.request(...blockCall(block, isFull));
}

export function requestBlockPatiently(rpc: Rpc, block: BlockName, patience?: Patience): Promise<unknown> {
  return requestPatiently(rpc, ...blockCall(block), patience);
}

export async function readChainId(rpc: Rpc): Promise<number> {
  return parseReply(smallQuantitySchema, await rpc.request('eth_chainId', []), 'chain id');
}

export async function readHeight(rpc: Rpc): Promise<number> {
  return parseReply(smallQuantitySchema, await rpc.request('eth_blockNumber', []), 'block number');
}

/** The hash of the node's block at this height, if it has one. */
export async function readCanonicalHash(
  rpc: Rpc,
  number: number,
  signal?: AbortSignal,
  patienceMs = 150,
): Promise<Hash | undefined> {
  const block = await requestBlockPatiently(rpc, number, { patienceMs, signal }).catch((error) =>
    isUnseen(error) ? null : Promise.reject(error),
  );
  const schema = z.object({ number: smallQuantitySchema.pipe(z.literal(number)), hash: hashSchema });
  return block === null ? undefined : parseReply(schema, block, `block ${number}`).hash;
}

/** The node's newest finalized block, as it sent it, and that block's number. */
export async function readFinalized(rpc: Rpc, patience?: Patience) {
  const missing = (said: string) =>
    new UnreachableError(
      'no_finalized_block',
      `The node gives no finalized block${said}. Use a synced node that supports the "finalized" block tag, or --confirmations N on a chain without it.`,
    );
  const block = await requestBlockPatiently(rpc, 'finalized', patience).catch((error) => {
    throw error instanceof RpcError ? missing(wordsOf(error)) : error;
  });
  if (block === null) throw missing('');
  return { number: parseReply(z.object({ number: smallQuantitySchema }), block, 'block').number, block };
}

/** The newest block that counts as final: the finalized one, or the head less the confirmations. */
export async function readFinal(rpc: Rpc, confirmations: number | undefined, signal: AbortSignal) {
  if (confirmations === undefined) return readFinalized(rpc, { signal });
  return { number: (await readHeight(rpc)) - confirmations, block: undefined };
}

/** Refuses a node of another chain than `id`. `whose` says who expects that one, as in "--chain says". */
export async function assertNodeChain(rpc: Rpc, id: number | undefined, whose: string, advice: string): Promise<void> {
  const served = await readChainId(rpc);
  if (id !== undefined && served !== id) throw wrongChain('The node serves', served, whose, id, advice);
}
