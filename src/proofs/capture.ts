import pMap from 'p-map';
import * as z from 'zod';
import { knownChain } from '../chain/chains.js';
import { InputError, RefusedError, UnreachableError, VerificationError } from '../chain/errors.js';
import { type Address, EMPTY_CODE_HASH, EMPTY_ROOT, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { bytesSchema, countSchema, hashSchema, parseInput, quantitySchema } from '../chain/schemas.js';
import { MAX_PROOF_NODES, type ProvenAccount, type ProvenLeaf, verifyAccountProof, withCode } from './account-proof.js';
import { assertExpectedHash, MAX_BUNDLE_ACCOUNTS, MAX_BUNDLE_BYTES, type ProofBundle } from './bundle.js';
import { type Header, headerFromBlock } from './header.js';
import {
  parseReply,
  type Rpc,
  RpcError,
  readCanonicalHash,
  readChainId,
  readFinalized,
  readHeight,
  requestPatiently,
  toQuantity,
} from './rpc.js';

export interface CaptureOptions {
  accounts: readonly Address[];
  block?: 'finalized' | number;
  /** The block's hash, from somewhere that the user trusts more than this node. */
  expectedHash?: Hash;
  /** For a chain without `finalized`: a block counts as final with this many blocks on top of it. */
  confirmations?: number;
}

/** Enough open calls to keep a client's batches full, and few enough that a failure stops the rest soon. */
const AT_ONCE = { concurrency: 400 };
const METHOD_NOT_FOUND = -32601;
/** Tries of a capture whose block is replaced under it. */
const REORG_ATTEMPTS = 3;

/** geth spells the hashes of an absent account as zeros, reth as the hashes of nothing. */
const claimedHash = (empty: Hash) => hashSchema.transform((hash) => (hash === ZERO_HASH ? empty : hash)).optional();

const proofReplySchema = z.object({
  accountProof: z.array(bytesSchema).max(MAX_PROOF_NODES),
  nonce: quantitySchema.optional(),
  balance: quantitySchema.optional(),
  codeHash: claimedHash(EMPTY_CODE_HASH),
  storageHash: claimedHash(EMPTY_ROOT),
});

/** Takes a finalized header from a node, with each account's proof and code, and checks them all. */
export async function captureProofs(rpc: Rpc, options: CaptureOptions): Promise<ProofBundle> {
  const { block = 'finalized', expectedHash, confirmations } = options;
  const addresses = [...new Set(options.accounts)].sort();
  if (addresses.length === 0 || addresses.length > MAX_BUNDLE_ACCOUNTS) {
    throw new InputError(
      'bad_account_count',
      `A capture takes 1 to ${MAX_BUNDLE_ACCOUNTS} accounts, and ${addresses.length} were given. Change the list.`,
    );
  }
  if (block !== 'finalized') parseInput(countSchema, block, 'The block number');
  parseInput(z.int().min(0).max(999_999_999).optional(), confirmations, 'The number of confirmations');

  const chainId = await readChainId(rpc);
  if (confirmations !== undefined && knownChain(chainId)?.parlia) {
    throw new InputError(
      'bad_confirmations',
      'BSC finalizes blocks within seconds, so nothing weaker is accepted there. Drop --confirmations.',
    );
  }
  const headerTrust = expectedHash ? 'expected-hash' : 'provider';
  const finality = confirmations === undefined ? 'finalized' : `confirmations:${confirmations}`;
  for (let attempt = 1; ; attempt++) {
    const header = await resolveHeader(rpc, block, confirmations);
    assertExpectedHash(header, expectedHash);
    try {
      return { chainId, header, headerTrust, finality, accounts: await proveAccounts(rpc, header, addresses) };
    } catch (error) {
      const mayRetry = confirmations !== undefined && attempt < REORG_ATTEMPTS;
      if (!mayRetry || (await readCanonicalHash(rpc, header.number)) === header.hash) throw error;
    }
  }
}

async function proveAccounts(rpc: Rpc, header: Header, addresses: Address[]): Promise<ProvenAccount[]> {
  // The node's proof window is closing, so nothing is checked until every proof is here.
  const fetchOne = async (address: Address) => ({ address, reply: await requestProof(rpc, header, address) });
  const replies = await pMap(addresses, fetchOne, AT_ONCE);
  const leaves = await pMap(replies, ({ address, reply }) => checkReply(header, address, reply), { concurrency: 1 });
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

async function requestProof(rpc: Rpc, header: Header, address: Address): Promise<unknown> {
  const refused = (said: string) =>
    new UnreachableError(
      'proof_refused',
      `The node will not prove ${address} at block ${header.number} (${said}). Most nodes prove only the last 128 ` +
        'blocks, about a minute on BSC; reth proves only the head unless --rpc.eth-proof-window is raised, and BSC ' +
        'fast nodes prove nothing. Capture at --block finalized first and ingest up to that block afterwards, or use ' +
        'a node with a longer proof window.',
    );
  const reply = await requestPatiently(rpc, 'eth_getProof', [address, [], toQuantity(header.number)]).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    if (error.rpcCode !== METHOD_NOT_FOUND) throw refused(`"${error.text}"`);
    throw new UnreachableError(
      'no_proof_method',
      `The node does not offer eth_getProof ("${error.text}"). Use an endpoint that does.`,
    );
  });
  if (reply === null) throw refused('it answers null');
  return reply;
}

async function checkReply(header: Header, address: Address, reply: unknown): Promise<ProvenLeaf> {
  const { accountProof, ...claimed } = parseReply(proofReplySchema, reply, `proof of ${address}`);
  const leaf = await verifyAccountProof(header.stateRoot, address, accountProof);
  const proven = { ...leaf, storageHash: leaf.storageRoot };
  for (const field of ['nonce', 'balance', 'codeHash', 'storageHash'] as const) {
    if (claimed[field] !== undefined && claimed[field] !== proven[field]) {
      throw new VerificationError(
        'proof_contradicted',
        `The node gives the ${field} of ${address} as ${claimed[field]}, but its own proof says ${proven[field]}. ` +
          'Use another node.',
      );
    }
  }
  return leaf;
}

/** Accounts with the same code hash, such as a factory's children, share one request. */
function addCode(rpc: Rpc, header: Header, leaves: ProvenLeaf[]): Promise<ProvenAccount[]> {
  const codes = new Map<Hash, Promise<Hex>>([[EMPTY_CODE_HASH, Promise.resolve('0x')]]);
  const complete = async (leaf: ProvenLeaf) => {
    const code = codes.get(leaf.codeHash) ?? requestCode(rpc, header, leaf);
    codes.set(leaf.codeHash, code);
    return { ...leaf, code: await code };
  };
  return pMap(leaves, complete, AT_ONCE);
}

async function requestCode(rpc: Rpc, header: Header, leaf: ProvenLeaf): Promise<Hex> {
  const codeAt = async (block: string) => {
    const reply = await requestPatiently(rpc, 'eth_getCode', [leaf.address, block]);
    return withCode(leaf, parseReply(bytesSchema, reply, `code of ${leaf.address}`)).code;
  };
  return codeAt(toQuantity(header.number)).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    // The block may have left the node's window by now. Code with the proven hash is right wherever it comes from.
    return codeAt('latest').catch(() => Promise.reject(error));
  });
}

/** Refuses a bundle that could be written but never read back. */
function assertStorable(accounts: ProvenAccount[]): void {
  const layoutBytes = 1000;
  const bytes = accounts.reduce((sum, { code, proof }) => sum + code.length + proof.join().length + layoutBytes, 0);
  if (bytes <= MAX_BUNDLE_BYTES) return;
  throw new InputError(
    'bundle_too_large',
    `The proofs and code of these ${accounts.length} accounts take about ${bytes} bytes, above the limit of ` +
      `${MAX_BUNDLE_BYTES}. Capture fewer accounts.`,
  );
}
