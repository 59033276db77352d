import pMap from 'p-map';
import * as z from 'zod';
import { type BlockState, type Changes, KIND, packBlockState } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { type ErrorCode, UnreachableError } from '../../chain/errors.js';
import { type Address, EMPTY_ROOT, type Hash, ZERO_HASH } from '../../chain/hex.js';
import { HISTORY_CONTRACT, hasKnownHistory, historyWrites } from '../../chain/rules/system-accounts.js';
import { bytesSchema, hashSchema, wordSchema } from '../../chain/schemas.js';
import {
  blockCall,
  isTooBig,
  isUnseen,
  parseReply,
  type Rpc,
  RpcError,
  smallQuantitySchema,
} from '../../net/rpc/rpc.js';
import { accountsInDoubt, listChanges, netChanges } from './net-changes.js';
import { PRESTATE_DIFF, parseBlockTrace } from './prestate.js';

export interface TraceContext {
  rpc: Rpc;
  chain: Chain;
  accounts: ReadonlySet<Address>;
  mayReorg: boolean;
  /** The lowest block in which the history contract was seen at work. */
  historySince?: number;
}

/** The node answered, but not with the block. It may on another try. */
export class Unserved extends UnreachableError {
  constructor(
    code: ErrorCode,
    message: string,
    /** Whether this is what a backend says before it has the block, or after a reorg took it away. */
    readonly mayBeLag = false,
  ) {
    super(code, message);
  }
}

const READS_AT_ONCE = { concurrency: 100 };

const headerSchema = z.object({
  number: smallQuantitySchema,
  hash: hashSchema,
  parentHash: hashSchema,
  stateRoot: hashSchema,
  timestamp: smallQuantitySchema,
  transactionsRoot: hashSchema,
  transactions: z.array(hashSchema),
  requestsHash: hashSchema.nullish(),
});
type ListedHeader = z.output<typeof headerSchema>;
/** Without its transactions, nothing here shows whether a trace is whole. */
type Header = Omit<ListedHeader, 'transactions'> & Partial<Pick<ListedHeader, 'transactions'>>;

/** Traces miss rewards, withdrawals, BSC's fee sweep and code replaced by forks. */
const COMPLETE = KIND.storage | KIND.deletion;

/** `known` is the node's reply, if it is already at hand. */
export async function fetchHeader(context: TraceContext, number: number, known?: unknown): Promise<ListedHeader> {
  const reply = known ?? (await ask(context, number, ...blockCall(number)));
  const header = checked(() => parseReply(headerSchema, reply, `block ${number}`));
  const wrong = (what: string) =>
    new Unserved('wrong_block', `The node was asked for block ${number} and sent ${what}. Use another node.`);
  if (header.number !== number) throw wrong(`block ${header.number}`);
  // Some chains leave the root zero.
  if (header.transactions.length === 0 && ![EMPTY_ROOT, ZERO_HASH].includes(header.transactionsRoot)) {
    throw wrong('it without its transactions');
  }
  return header;
}

/** One block's changes to the chosen accounts. Everything is asked for by the block's hash. */
export async function fetchChanges(context: TraceContext, header: Header): Promise<Changes> {
  const empty = header.number === 0 || (!header.transactions?.length && header.transactionsRoot === EMPTY_ROOT);
  const [changes, history] = await Promise.all([
    empty ? listChanges([]).changes : traceChanges(context, header),
    historyChanges(context, header),
  ]);
  // A node may turn a hash into a height and then read whichever fork holds it.
  if (context.mayReorg && !empty && (await fetchHeader(context, header.number)).hash !== header.hash) {
    const message = `Block ${header.number} keeps changing on the node. Raise --confirmations, or use another node.`;
    throw new Unserved('block_replaced', message, true);
  }
  return { ...changes, storage: history.concat(changes.storage) };
}

export async function fetchBlockState(context: TraceContext, header: Header): Promise<BlockState> {
  return packBlockState(header, COMPLETE, await fetchChanges(context, header));
}

async function historyChanges(context: TraceContext, header: Header): Promise<Changes['storage']> {
  const [write] = context.accounts.has(HISTORY_CONTRACT) ? historyWrites(context.chain, header) : [];
  if (!write) return [];
  if (hasKnownHistory(context.chain) || header.number > (context.historySince ?? header.number)) return [write];
  // Another chain may deploy the contract late, or never. Once it has stored a hash it is there for good.
  if ((await readSlot(context, header, write)).value !== write.value) return [];
  context.historySince = Math.min(context.historySince ?? header.number, header.number);
  return [write];
}

async function traceChanges(context: TraceContext, header: Header): Promise<Changes> {
  const trace = await ask(context, header.number, 'debug_traceBlockByHash', [header.hash, PRESTATE_DIFF]);
  const diffs = checked(() => parseBlockTrace(trace, header, context.accounts));
  const readCode = async (address: Address) =>
    [address, await read(context, header, bytesSchema, 'eth_getCode', address)] as const;
  const finalCode = new Map(await pMap(accountsInDoubt(diffs), readCode, READS_AT_ONCE));
  const { cancunTime } = context.chain;
  const cancun = cancunTime !== null && header.timestamp >= cancunTime;
  const { changes, lostSlots } = netChanges(diffs, { cancun, finalCode });

  const recovered = await pMap(lostSlots, (lost) => readSlot(context, header, lost), READS_AT_ONCE);
  return { ...changes, storage: changes.storage.concat(recovered) };
}

async function readSlot(context: TraceContext, header: Header, { address, slot }: { address: Address; slot: Hash }) {
  return { address, slot, value: await read(context, header, wordSchema, 'eth_getStorageAt', address, slot) };
}

/** Reads the state at the end of the block. */
async function read<T>(
  context: TraceContext,
  header: Header,
  schema: z.ZodType<T>,
  method: string,
  ...params: string[]
): Promise<T> {
  const reply = await ask(context, header.number, method, [...params, { blockHash: header.hash }]);
  return checked(() => parseReply(schema, reply, `reply to ${method}`));
}

function checked<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof UnreachableError ? new Unserved(error.code, error.message) : error;
  }
}

async function ask(context: TraceContext, number: number, method: string, params: unknown[]): Promise<unknown> {
  const refused = (said: string, mayBeLag: boolean) =>
    new Unserved(
      'block_unavailable',
      `The node does not serve ${method} for block ${number} (${said}). The rpc source needs the debug API and the ` +
        'state of each block, which for old blocks means an archive node. Use such a node, or another --source.',
      mayBeLag,
    );
  const reply = await context.rpc.request(method, params).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    if (!isTooBig(error)) throw refused(`"${error.text}"`, isUnseen(error));
    throw new Unserved(
      'reply_too_large',
      `The reply to ${method} for block ${number} is above the node's size limit ("${error.text}"). Raise that limit ` +
        '(on reth, --rpc.max-response-size), or use another node or --source.',
    );
  });
  if (reply === null) throw refused('it answers null', true);
  return reply;
}
