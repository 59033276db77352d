import * as z from 'zod';
import { messageOf, UnreachableError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, DELEGATION_PREFIX, EMPTY_CODE_HASH, EMPTY_ROOT, toQuantity } from '../../chain/hex.js';
import { addressSchema, bytesSchema, quantitySchema } from '../../chain/schemas.js';
import { unlessRefused } from '../../net/gate/retry.js';
import { headerFromBlock } from '../../net/rpc/block-header.js';
import { parseReply, type Rpc, requestBlock } from '../../net/rpc/rpc.js';
import type { ProvenLeaf } from '../../proofs/account-proof.js';
import { requestAccount, requestLeaf } from '../../proofs/request-proof.js';
import { openPortal } from '../../sources/portal/client.js';
import { assertDataset, defaultDatasetUrl } from '../../sources/portal/dataset.js';
import { scanPortal } from '../../sources/portal/scan.js';
import type { OnboardContext } from '../context.js';

type SearchContext = Pick<OnboardContext, 'chain' | 'rpc' | 'signal' | 'progress' | 'source'>;

const FIRST_WINDOW_BLOCKS = 1_000_000;

const blockSchema = z.object({ transactions: z.array(z.object({ from: addressSchema, nonce: quantitySchema })) });

/** A block from which a replay sees every slot that the account has at `header`, if one can be established. */
export async function findCreationBlock(
  context: SearchContext,
  header: Header,
  address: Address,
): Promise<number | undefined> {
  const { rpc, source, progress } = context;
  // The proof window may have passed by now, and the search needs none.
  const account = await unlessRefused(requestAccount(rpc, header, address));
  if (account && isUnborn(account)) return header.number;
  const isStorageAlone = account?.nonce === 0n && account.code === '0x';
  const found = await searchArchive(rpc, header.number, address, isStorageAlone);
  if (found !== undefined || source?.name !== 'portal') return found;
  // No trace creates an account without code, or one that only delegates.
  if (account?.code === '0x' || account?.code.startsWith(DELEGATION_PREFIX)) return undefined;
  return searchPortal(context, header.number, address).catch((error) => {
    if (!(error instanceof UnreachableError)) throw error;
    progress.note(`The Portal could not tell where ${address} was created. ${messageOf(error)}`);
    return undefined;
  });
}

const isUnborn = ({ nonce, codeHash, storageRoot }: ProvenLeaf): boolean =>
  nonce === 0n && codeHash === EMPTY_CODE_HASH && storageRoot === EMPTY_ROOT;

async function leafAt(rpc: Rpc, number: number, address: Address): Promise<ProvenLeaf> {
  const header = headerFromBlock(await requestBlock(rpc, number));
  return requestLeaf(rpc, header, address);
}

async function quantityAt(rpc: Rpc, method: string, address: Address, number: number): Promise<bigint> {
  return parseReply(quantitySchema, await rpc.request(method, [address, toQuantity(number)]), `reply to ${method}`);
}

/**
 * Bisects for a block before which the account had neither code nor a nonce. The last creation cannot be earlier, and
 * a delegation raises the nonce for good. State that the node lacks counts as "before", and is found out at the end.
 */
async function searchArchive(
  rpc: Rpc,
  top: number,
  address: Address,
  isStorageAlone: boolean,
): Promise<number | undefined> {
  async function existsAt(number: number): Promise<boolean> {
    // Genesis allocations and creations before EIP-161 can leave storage with no other trace (EIP-7610).
    if (isStorageAlone) return !isUnborn(await leafAt(rpc, number, address));
    const [code, nonce] = await Promise.all([
      rpc.request('eth_getCode', [address, toQuantity(number)]),
      quantityAt(rpc, 'eth_getTransactionCount', address, number),
    ]);
    return nonce > 0n || parseReply(bytesSchema, code, `code of ${address}`) !== '0x';
  }

  let before = { number: -1, isServed: false };
  let first = top;
  while (first - before.number > 1) {
    // Genesis goes first: pruned nodes often keep its state.
    const number = before.number < 0 ? 0 : Math.floor((before.number + first) / 2);
    const exists = await unlessRefused(existsAt(number));
    if (exists) first = number;
    else before = { number, isServed: exists === false };
  }
  if (first === 0) return 0;
  if (!before.isServed || (first === top && !(await unlessRefused(existsAt(top))))) return undefined;

  // Some nodes answer for pruned state as if it were empty, which would make their horizon look like the creation.
  const proven = await unlessRefused(leafAt(rpc, before.number, address));
  const isSure = proven ? isUnborn(proven) : await unlessRefused(showsState(rpc, before.number));
  return isSure ? first : undefined;
}

/** Whether the node's state of a block shows the sender of the very next transaction, as it must have been. */
async function showsState(rpc: Rpc, number: number): Promise<boolean> {
  const next = await requestBlock(rpc, number + 1, true);
  const [witness] = parseReply(blockSchema, next, `block ${number + 1}`).transactions;
  if (!witness) return false;
  return witness.nonce > 0n
    ? (await quantityAt(rpc, 'eth_getTransactionCount', witness.from, number)) === witness.nonce
    : (await quantityAt(rpc, 'eth_getBalance', witness.from, number)) > 0n;
}

/** Searches backwards in growing windows, so it covers at most about twice the blocks that the replay will. */
async function searchPortal(context: SearchContext, top: number, address: Address): Promise<number | undefined> {
  const { chain, source, signal, progress } = context;
  const url = source?.endpoint ?? defaultDatasetUrl(chain);
  const portal = openPortal(url, { signal, progress });
  const [{ names, firstBlock }] = await Promise.all([portal.metadata(), portal.finalizedHead()]);
  assertDataset(chain, portal.origin, names);
  const creations = {
    list: 'traces' as const,
    filter: { type: ['create'], createResultAddress: [address] },
    fields: { trace: { error: true } },
    item: z.object({ error: z.string().nullish() }),
  };
  let found: number | undefined;
  let stop = Math.min(top, portal.head) + 1;
  for (let size = FIRST_WINDOW_BLOCKS; found === undefined && stop > firstBlock; size *= 2) {
    const start = Math.max(stop - size, firstBlock);
    await scanPortal(portal, creations, { start, stop }, (number, traces) => {
      if (traces.some(({ error }) => !error)) found = number;
      progress.step({ task: 'Finding creation blocks', unit: 'blocks', done: top - stop + 1 + number - start });
    });
    stop = start;
  }
  return found;
}
