import * as z from 'zod';
import { UnreachableError, VerificationError } from '../chain/errors.js';
import { type Address, EMPTY_CODE_HASH, EMPTY_ROOT, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { bytesSchema, hashSchema, quantitySchema } from '../chain/schemas.js';
import {
  knownCode,
  MAX_PROOF_NODES,
  type ProvenAccount,
  type ProvenLeaf,
  proveAccount,
  withCode,
} from './account-proof.js';
import type { Header } from './header.js';
import { listOf } from './list-schema.js';
import { NodeSet } from './node-set.js';
import { isUnoffered, parseReply, type Rpc, RpcError, requestPatiently, toQuantity } from './rpc.js';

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

/** The node's eth_getProof reply, not yet checked. */
export async function requestProof(
  rpc: Rpc,
  header: Header,
  address: Address,
  slots: readonly Hash[] = [],
): Promise<unknown> {
  const refused = (said: string, cause?: RpcError) =>
    new UnreachableError(
      'proof_refused',
      `The node will not prove ${address} at block ${header.number} (${said}). Most nodes prove only the last 128 ` +
        'blocks, about a minute on BSC; reth proves only the head unless --rpc.eth-proof-window is raised, and BSC ' +
        'fast nodes prove nothing. Capture at --block finalized first and ingest up to that block afterwards, or use ' +
        'a node with a longer proof window.',
      { cause },
    );
  const reply = await requestPatiently(rpc, 'eth_getProof', [address, slots, toQuantity(header.number)]).catch(
    (error) => {
      if (!(error instanceof RpcError)) throw error;
      if (!isUnoffered(error)) throw refused(`"${error.text}"`, error);
      throw new UnreachableError(
        'no_proof_method',
        `The node does not offer eth_getProof ("${error.text}"). Use an endpoint that does.`,
      );
    },
  );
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
  return codeAt(toQuantity(header.number)).catch((error) => {
    if (!(error instanceof RpcError)) throw error;
    // The block may have left the node's window by now. Code with the proven hash is right wherever it comes from.
    return codeAt('latest').catch(() => Promise.reject(error));
  });
}

/** One account's checked leaf and code. */
export async function requestAccount(rpc: Rpc, header: Header, address: Address): Promise<ProvenAccount> {
  const leaf = checkReply(header, address, await requestProof(rpc, header, address));
  return { ...leaf, code: knownCode(leaf.codeHash) ?? (await requestCode(rpc, header, leaf)) };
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
