import pMap from 'p-map';
import * as z from 'zod';
import { type BlockState, type Changes, KIND, packBlockState } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Address, EMPTY_ROOT, toWord } from '../../chain/hex.js';
import { bytesSchema, hashSchema, quantitySchema } from '../../chain/schemas.js';
import { parseReply, type Rpc, RpcError, requestPatiently, smallQuantitySchema, toQuantity } from '../../proofs/rpc.js';
import { accountsInDoubt, netChanges } from './net-changes.js';
import { PRESTATE_DIFF, parseBlockTrace } from './prestate.js';

export interface TraceContext {
  rpc: Rpc;
  chain: Chain;
  accounts: ReadonlySet<Address>;
  /** How long a backend that lags behind the finalized block is waited for. */
  patienceMs: number;
  signal: AbortSignal;
}

/** Traces miss rewards, withdrawals, BSC's fee sweep and code replaced by forks. */
const COMPLETE = KIND.storage | KIND.deletion;
const READS_AT_ONCE = { concurrency: 100 };

const blockSchema = z.object({
  number: smallQuantitySchema,
  hash: hashSchema,
  parentHash: hashSchema,
  stateRoot: hashSchema,
  timestamp: smallQuantitySchema,
  transactionsRoot: hashSchema,
  transactions: z.array(hashSchema),
});
type Block = z.output<typeof blockSchema>;

/** One block's changes to the chosen accounts. Everything after the header is asked for by the block's hash. */
export async function fetchTracedBlock(context: TraceContext, number: number): Promise<BlockState> {
  const reply = await ask(context, number, 'eth_getBlockByNumber', [toQuantity(number), false]);
  const block = parseReply(blockSchema, reply, `block ${number}`);
  if (block.number !== number) {
    throw new UnreachableError(
      'wrong_block',
      `The node was asked for block ${number} and sent block ${block.number}. Use another node.`,
    );
  }
  const empty = number === 0 || (block.transactions.length === 0 && block.transactionsRoot === EMPTY_ROOT);
  return packBlockState(block, COMPLETE, empty ? {} : await traceChanges(context, block));
}

async function traceChanges(context: TraceContext, block: Block): Promise<Changes> {
  const trace = await ask(context, block.number, 'debug_traceBlockByHash', [block.hash, PRESTATE_DIFF]);
  const diffs = parseBlockTrace(trace, block, context.accounts);
  const read = async <T>(schema: z.ZodType<T>, method: string, ...params: string[]) => {
    const reply = await ask(context, block.number, method, [...params, { blockHash: block.hash }]);
    return parseReply(schema, reply, `reply to ${method}`);
  };

  const readCode = async (address: Address) => [address, await read(bytesSchema, 'eth_getCode', address)] as const;
  const finalCode = new Map(await pMap(accountsInDoubt(diffs), readCode, READS_AT_ONCE));
  const { cancunTime } = context.chain;
  const cancun = cancunTime !== null && block.timestamp >= cancunTime;
  const { changes, lostSlots } = netChanges(diffs, { cancun, finalCode });

  const recovered = await pMap(
    lostSlots,
    async (lost) => ({
      ...lost,
      value: toWord(await read(quantitySchema, 'eth_getStorageAt', lost.address, lost.slot)),
    }),
    READS_AT_ONCE,
  );
  return { ...changes, storage: changes.storage.concat(recovered) };
}

async function ask(context: TraceContext, number: number, method: string, params: unknown[]): Promise<unknown> {
  const refused = (said: string) =>
    new UnreachableError(
      'block_unavailable',
      `The node does not serve ${method} for block ${number} (${said}). The rpc source needs the debug API and the ` +
        'state of each block, which for old blocks means an archive node. Use such a node, or another --source.',
    );
  const reply = await requestPatiently(context.rpc, method, params, context).catch((error) => {
    throw error instanceof RpcError ? refused(`"${error.text}"`) : error;
  });
  if (reply === null) throw refused('it answers null');
  return reply;
}
