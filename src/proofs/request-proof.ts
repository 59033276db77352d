import pRetry from 'p-retry';
import * as z from 'zod';
import { UnreachableError, VerificationError } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_CODE_HASH, EMPTY_ROOT, type Hash, type Hex, toQuantity, ZERO_HASH } from '../chain/hex.js';
import { bytesSchema, hashSchema, listOf, quantitySchema } from '../chain/schemas.js';
import { isUnoffered, parseReply, type Rpc, RpcError, requestPatiently } from '../net/rpc/rpc.js';
import { hashHex } from '../trie/kernel.js';
import {
  joinCode,
  knownCode,
  MAX_PROOF_NODES,
  type ProvenAccount,
  type ProvenLeaf,
  proveAccount,
  withCode,
} from './account-proof.js';
import { NodeSet } from './node-set.js';

/** geth spells the hashes of an absent account as zeros, reth as the hashes of nothing. */
const claimedHash = (empty: Hash) => hashSchema.transform((hash) => (hash === ZERO_HASH ? empty : hash)).optional();

const proofReplySchema = z.object({
  accountProof: listOf(bytesSchema, MAX_PROOF_NODES),
  nonce: quantitySchema.optional(),
  balance: quantitySchema.optional(),
  codeHash: claimedHash(EMPTY_CODE_HASH),
  storageHash: claimedHash(EMPTY_ROOT),
});

const storageReplySchema = z.object({
  storageProof: listOf(z.object({ proof: listOf(bytesSchema, MAX_PROOF_NODES) })),
});

/** A node's refusal to prove an account at a block. `explainRefusal` finds out which blocks it does prove. */
export class ProofRefused extends UnreachableError {
  constructor(
    readonly address: Address,
    readonly block: number,
    /** What happened, as a sentence without advice. */
    readonly finding: string,
    options?: ErrorOptions,
  ) {
    super('proof_refused', `${finding} Most nodes prove only their last 128 blocks. Use one that keeps more.`, options);
  }
}

/** Behind a load balancer, an answer may be of another block. It is checked anyway, so asking again is safe. */
const ASK_AGAIN = { retries: 3, minTimeout: 50 };
/** What older Besu says in place of a proof of absence. */
const NO_ABSENCE_PROOF = /account not found/i;

const rootNodeSchema = z.object({ accountProof: z.tuple([z.string().regex(/^0x([0-9a-f]{2})+$/i)], z.unknown()) });

function isOfAnotherBlock(reply: unknown, { stateRoot }: Header): boolean {
  const root = rootNodeSchema.safeParse(reply).data?.accountProof[0];
  return root !== undefined && hashHex(root as Hex) !== stateRoot;
}

/** The node's eth_getProof reply, not yet checked. One that begins at another state root is asked for again. */
export function requestProof(
  rpc: Rpc,
  header: Header,
  address: Address,
  slots: readonly Hash[] = [],
): Promise<unknown> {
  const stray = new Error('The proof is of another block.');
  return pRetry(
    async (attempt) => {
      const reply = await requestProofAt(rpc, header.number, address, slots);
      if (attempt <= ASK_AGAIN.retries && isOfAnotherBlock(reply, header)) throw stray;
      return reply;
    },
    { ...ASK_AGAIN, shouldRetry: ({ error }) => error === stray },
  );
}

export async function requestProofAt(
  rpc: Rpc,
  block: number,
  address: Address,
  slots: readonly Hash[] = [],
): Promise<unknown> {
  const refused = (said: string, cause?: RpcError) =>
    new ProofRefused(address, block, `The node will not prove ${address} at block ${block} (${said}).`, { cause });
  const reply = await requestPatiently(rpc, 'eth_getProof', [address, slots, toQuantity(block)]).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    if (isUnoffered(error)) {
      throw new UnreachableError(
        'no_proof_method',
        `The node does not offer eth_getProof ("${error.text}"). Use an endpoint that does.`,
      );
    }
    if (NO_ABSENCE_PROOF.test(error.text)) {
      throw new UnreachableError(
        'no_absence_proof',
        `The node says that ${address} does not exist at block ${block} ("${error.text}"), but it cannot prove an account's absence. Check the address; then leave it out, or use another node.`,
      );
    }
    throw refused(`"${error.text}"`, error);
  });
  if (reply === null) throw refused('it answers null');
  return reply;
}

export function checkReply(header: Header, address: Address, reply: unknown): ProvenLeaf {
  const { accountProof, ...claimed } = parseReply(proofReplySchema, reply, `proof of ${address}`);
  const leaf = proveAccount(header.stateRoot, address, new NodeSet(accountProof));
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

export async function requestCode(rpc: Rpc, header: Header, leaf: ProvenLeaf): Promise<Hex> {
  const codeAt = async (block: string) => {
    const reply = await requestPatiently(rpc, 'eth_getCode', [leaf.address, block]);
    return withCode(leaf, parseReply(bytesSchema, reply, `code of ${leaf.address}`)).code;
  };
  const shouldRetry = ({ error }: { error: Error }) => error instanceof VerificationError;
  return pRetry(() => codeAt(toQuantity(header.number)), { ...ASK_AGAIN, shouldRetry }).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    // The block may have left the node's window by now. Code with the proven hash is right wherever it comes from.
    return codeAt('latest').catch(() => Promise.reject(error));
  });
}

export async function requestLeaf(rpc: Rpc, header: Header, address: Address): Promise<ProvenLeaf> {
  return checkReply(header, address, await requestProof(rpc, header, address));
}

/** One account's checked leaf and code. */
export async function requestAccount(rpc: Rpc, header: Header, address: Address): Promise<ProvenAccount> {
  return withRequestedCode(rpc, header, await requestLeaf(rpc, header, address));
}

/** Asks for the code only if the process has not seen it. */
export async function withRequestedCode(rpc: Rpc, header: Header, leaf: ProvenLeaf): Promise<ProvenAccount> {
  return joinCode(leaf, knownCode(leaf.codeHash) ?? (await requestCode(rpc, header, leaf)));
}

/** The trie nodes that the node gives for these slots, not yet checked. The values that it claims are not used. */
export async function requestStorageNodes(
  rpc: Rpc,
  header: Header,
  address: Address,
  slots: readonly Hash[],
): Promise<Hex[]> {
  const reply = await requestProof(rpc, header, address, slots);
  return parseReply(storageReplySchema, reply, `storage proof of ${address}`).storageProof.flatMap(
    ({ proof }) => proof,
  );
}
