import pMap from 'p-map';
import * as z from 'zod';
import { MAX_ACCOUNTS } from '../chain/accounts.js';
import { knownChain } from '../chain/chains.js';
import { InputError, RefusedError, UnreachableError, VerificationError } from '../chain/errors.js';
import { finalityOf } from '../chain/finality.js';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_CODE_HASH, type Hash, type Hex, toQuantity } from '../chain/hex.js';
import { parseFork } from '../chain/rules/schedule.js';
import { assertProvable } from '../chain/rules/unprovable.js';
import { countSchema, parseInput } from '../chain/schemas.js';
import { headerFromBlock } from '../net/rpc/block-header.js';
import {
  type Rpc,
  readCanonicalHash,
  readChainId,
  readFinalized,
  readHeight,
  requestPatiently,
} from '../net/rpc/rpc.js';
import type { ProvenAccount, ProvenLeaf } from './account-proof.js';
import { assertExpectedHash, MAX_BUNDLE_BYTES, type ProofBundle } from './bundle.js';
import { captureExtras } from './capture-extras.js';
import { confirmHeader } from './confirm.js';
import { askForForks } from './node-config.js';
import { explainRefusal } from './proof-window.js';
import { checkReply, requestCode, requestProof } from './request-proof.js';
import { askForTransactions } from './transactions.js';

export interface CaptureOptions {
  accounts: readonly Address[];
  block?: 'finalized' | number;
  /** The block's hash, from somewhere that the user trusts more than this node. */
  expectedHash?: Hash;
  /** A second provider, which must give the same hash for the block. */
  confirmRpc?: Rpc;
  /** For a chain without `finalized`: a block counts as final with this many blocks on top of it. */
  confirmations?: number;
  /** Whether to add what fork clients read besides the accounts, as far as the node gives it. On by default. */
  extras?: boolean;
  /** The rules for calls on this state, where they cannot be known: `prague`, `osaka` and so on. */
  fork?: string;
}

/** Enough open calls to keep a client's batches full, and few enough that a failure stops the rest soon. */
const AT_ONCE = { concurrency: 400 };
/** Tries of a capture whose block is replaced under it. */
const REORG_ATTEMPTS = 3;

/** Takes a finalized header from a node, with each account's proof and code, and checks them all. */
export async function captureProofs(rpc: Rpc, options: CaptureOptions): Promise<ProofBundle> {
  const { block = 'finalized', expectedHash, confirmations, confirmRpc } = options;
  const addresses = [...new Set(options.accounts)].sort();
  if (addresses.length === 0 || addresses.length > MAX_ACCOUNTS) {
    throw new InputError(
      'bad_account_count',
      `A capture takes 1 to ${MAX_ACCOUNTS} accounts, and ${addresses.length} were given. Change the list.`,
    );
  }
  if (block !== 'finalized') parseInput(countSchema, block, 'The block number');
  parseInput(z.int().min(0).max(999_999_999).optional(), confirmations, 'The number of confirmations');
  if (confirmRpc !== undefined && typeof confirmRpc?.request !== 'function')
    throw new InputError('bad_input', 'The option `confirmRpc` is not a client. Give `openRpc(url)`.');

  const chainId = await readChainId(rpc);
  assertProvable(chainId);
  if (confirmations !== undefined && knownChain(chainId)?.parlia) {
    throw new InputError(
      'bad_confirmations',
      'BSC finalizes blocks within seconds, so nothing weaker is accepted there. Drop --confirmations.',
    );
  }
  const fork = options.fork === undefined ? undefined : parseFork(options.fork, chainId);
  const headerTrust = expectedHash ? 'expected-hash' : confirmRpc ? 'two-providers' : 'provider';
  const finality = finalityOf(confirmations);
  // Ahead of the proofs, so that it shares no batch with them that it could hold up or have refused.
  const collectForks = askForForks(rpc);
  for (let attempt = 1; ; attempt++) {
    const header = await resolveHeader(rpc, block, confirmations);
    assertExpectedHash(header, expectedHash);
    // The second provider may lag, so it is asked beside the proofs and awaited only once they are in.
    const ended = new AbortController();
    const confirmed = confirmRpc && confirmHeader(confirmRpc, chainId, header, { signal: ended.signal });
    confirmed?.catch(() => {});
    try {
      const bundle = {
        chainId,
        header,
        headerTrust,
        finality,
        accounts: await proveAccounts(rpc, header, addresses),
        ...(fork && { fork }),
      } as const;
      const collectTransactions = options.extras === false ? undefined : await askForTransactions(rpc, header);
      const { extras = [], ancestors = [] } =
        options.extras === false ? {} : await captureExtras(rpc, header, addresses);
      await confirmed;
      const nodeForks = await collectForks();
      const transactions = await collectTransactions?.();
      return {
        ...bundle,
        ...(extras.length > 0 && { extras }),
        ...(ancestors.length > 0 && { ancestors }),
        ...(transactions && { transactions }),
        ...(nodeForks && { nodeForks }),
      };
    } catch (error) {
      const mayRetry = confirmations !== undefined && attempt < REORG_ATTEMPTS;
      if (!mayRetry || (await readCanonicalHash(rpc, header.number)) === header.hash)
        throw await explainRefusal(rpc, error, { chainId, isNamed: block !== 'finalized' });
    } finally {
      ended.abort();
    }
  }
}

async function proveAccounts(rpc: Rpc, header: Header, addresses: Address[]): Promise<ProvenAccount[]> {
  // The node's proof window is closing, so nothing is checked until every proof is here.
  const fetchOne = async (address: Address) => ({ address, reply: await requestProof(rpc, header, address) });
  const replies = await pMap(addresses, fetchOne, AT_ONCE);
  const leaves = replies.map(({ address, reply }) => checkReply(header, address, reply));
  const accounts = await addCode(rpc, header, leaves);
  assertStorable(accounts);
  return accounts;
}

async function resolveHeader(rpc: Rpc, wanted: 'finalized' | number, confirmations?: number): Promise<Header> {
  if (confirmations !== undefined) return confirmedHeader(rpc, wanted, confirmations);
  const finalized = await readFinalized(rpc);
  if (wanted === 'finalized' || wanted === finalized.number) return headerFromBlock(finalized.block);
  if (wanted > finalized.number) {
    throw new RefusedError(
      'not_finalized',
      `Block ${wanted} is above the node's finalized block, ${finalized.number}, so it could still be replaced. ` +
        'Wait until it is final, or use --block finalized.',
    );
  }
  return requestHeader(rpc, wanted);
}

async function confirmedHeader(rpc: Rpc, wanted: 'finalized' | number, confirmations: number): Promise<Header> {
  const height = await readHeight(rpc);
  const number = wanted === 'finalized' ? Math.max(height - confirmations, 0) : wanted;
  if (number + confirmations <= height) return requestHeader(rpc, number);
  throw new RefusedError(
    'not_finalized',
    `Block ${number} does not have ${confirmations} confirmations yet: the node's head is block ${height}. ` +
      `Wait for block ${number + confirmations}.`,
  );
}

async function requestHeader(rpc: Rpc, wanted: number): Promise<Header> {
  const block = await requestPatiently(rpc, 'eth_getBlockByNumber', [toQuantity(wanted), false]);
  if (block === null) {
    throw new UnreachableError('missing_block', `The node does not have block ${wanted}. Use a node with its history.`);
  }
  const header = headerFromBlock(block);
  if (header.number !== wanted) {
    throw new VerificationError(
      'wrong_block',
      `The node was asked for block ${wanted} and sent block ${header.number}. Use another node.`,
    );
  }
  return header;
}

/** The code of each client's last capture, which a follower would otherwise download for every block. */
const lastCodes = new WeakMap<Rpc, Map<Hash, Hex>>();

/** Accounts with the same code hash, such as a factory's children, share one request. */
async function addCode(rpc: Rpc, header: Header, leaves: ProvenLeaf[]): Promise<ProvenAccount[]> {
  const codes = new Map<Hash, Hex | Promise<Hex>>(lastCodes.get(rpc)).set(EMPTY_CODE_HASH, '0x');
  const complete = async (leaf: ProvenLeaf) => {
    const code = codes.get(leaf.codeHash) ?? requestCode(rpc, header, leaf);
    codes.set(leaf.codeHash, code);
    return { ...leaf, code: await code };
  };
  const accounts = await pMap(leaves, complete, AT_ONCE);
  lastCodes.set(rpc, new Map(accounts.map(({ codeHash, code }) => [codeHash, code])));
  return accounts;
}

/** Refuses a bundle that could be written but never read back. */
function assertStorable(accounts: ProvenAccount[]): void {
  const layoutBytes = 1000;
  const extrasBytes = 10_000_000;
  const bytes = accounts.reduce(
    (sum, { code, proof }) => sum + code.length + proof.join().length + layoutBytes,
    extrasBytes,
  );
  if (bytes <= MAX_BUNDLE_BYTES) return;
  throw new InputError(
    'bundle_too_large',
    `The proofs and code of these ${accounts.length} accounts take about ${bytes} bytes, above the limit of ` +
      `${MAX_BUNDLE_BYTES}. Capture fewer accounts.`,
  );
}
