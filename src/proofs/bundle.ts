import * as z from 'zod';
import { addressesOf, inAddressOrder, MAX_ACCOUNTS } from '../chain/accounts.js';
import { InputError, VerificationError } from '../chain/errors.js';
import type { Finality } from '../chain/finality.js';
import { decodeHeader, type Header } from '../chain/header.js';
import { type Hash, type Hex, keccak, toBytes } from '../chain/hex.js';
import { BLOCKHASH_REACH } from '../chain/rules/fork-reads.js';
import type { NodeFork } from '../chain/rules/schedule.js';
import {
  addressSchema,
  bytesSchema,
  countSchema,
  finalitySchema,
  hashSchema,
  listOf,
  parseInput,
} from '../chain/schemas.js';
import { readJsonFile } from '../disk/input-file.js';
import { rlpList, rlpValue } from '../trie/hex-rlp.js';
import { hashHex } from '../trie/kernel.js';
import {
  MAX_PARTIAL_SLOTS,
  MAX_PROOF_NODES,
  nodesOfSlots,
  type ProvenAccount,
  proveAccount,
  proveSlots,
  withCode,
} from './account-proof.js';
import { alteredBundle } from './altered.js';
import { linkedAncestors } from './ancestors.js';
import { type ExtraAccount, encodeExtras, extrasSchema, verifyExtras } from './extras.js';
import { nodeForksSchema } from './node-config.js';
import { NodeSet } from './node-set.js';
import { assertTransactions, MAX_TRANSACTIONS } from './transactions.js';
import { HEADER_TRUSTS, type HeaderTrust } from './trust.js';

/** A header with the accounts proven against it. */
export interface ProofBundle {
  chainId: number;
  header: Header;
  headerTrust: HeaderTrust;
  finality: Finality;
  /** In address order, without repeats. */
  accounts: ProvenAccount[];
  /** What fork clients read besides, in address order. It is no part of the state checksum. */
  extras?: ExtraAccount[];
  /** The headers before `header`, from its parent back. */
  ancestors?: Header[];
  /** All of the block's transactions, encoded as its transactions root has them. */
  transactions?: Hex[];
  /** The rules for calls, as the user named them. */
  fork?: string;
  /** What the node's eth_config said. It is unproven, and describes the node's head. */
  nodeForks?: NodeFork[];
}

/** A bundle is one JSON text, and V8's longest string is just under 512 MiB. */
export const MAX_BUNDLE_BYTES = 500_000_000;

const FORMAT = 'evm-state-proofs';
const VERSION = 2;

const envelopeSchema = z.object({ format: z.literal(FORMAT), version: z.int().positive() });
const decimalSchema = z.string().regex(/^(0|[1-9]\d{0,77})$/, 'expected a decimal number');

const accountSchema = z.object({
  address: addressSchema,
  exists: z.boolean(),
  nonce: decimalSchema,
  balance: decimalSchema,
  code_hash: hashSchema,
  storage_root: hashSchema,
  code: bytesSchema,
  proof: listOf(bytesSchema, MAX_PROOF_NODES),
  partial: z
    .object({ slots: listOf(hashSchema, MAX_PARTIAL_SLOTS), nodes: listOf(bytesSchema, MAX_PARTIAL_SLOTS * 16) })
    .optional(),
});

/** What a bundle says of its block. */
export const blockSchema = envelopeSchema.extend({
  chain_id: countSchema.refine((id) => id > 0, 'expected a chain id above 0'),
  header: z.object({ number: countSchema, hash: hashSchema, state_root: hashSchema, rlp: bytesSchema }),
  header_trust: z.enum(HEADER_TRUSTS),
  finality: finalitySchema,
  transactions: listOf(bytesSchema, MAX_TRANSACTIONS).optional(),
  // Any name, so that the state still opens if a later release knows more forks.
  fork: z
    .string()
    .regex(/^[a-z0-9-]{1,32}$/, 'expected the name of a fork')
    .optional(),
  eth_config: nodeForksSchema.optional(),
});

const bundleSchema = blockSchema.extend({
  accounts: listOf(accountSchema, MAX_ACCOUNTS),
  extras: extrasSchema.optional(),
  ancestors: listOf(bytesSchema, BLOCKHASH_REACH).optional(),
});

/** The stored form, as docs/reference/proof-bundle.md describes it. */
export type BundleJson = z.output<typeof bundleSchema>;

/** An account's proven fields, as bundles and manifests spell them. */
export function provenState({ address, exists, nonce, balance, codeHash, storageRoot }: ProvenAccount) {
  return { address, exists, nonce: `${nonce}`, balance: `${balance}`, code_hash: codeHash, storage_root: storageRoot };
}

export const storageOf = ({ slots }: Pick<ProvenAccount, 'slots'>): 'complete' | 'partial' =>
  slots ? 'partial' : 'complete';

/** Of a bundle or an export. Version 1 holds only complete accounts, at least one, and is written wherever that will do. */
export const formatVersion = (accounts: readonly ProvenAccount[]): 1 | 2 =>
  accounts.length === 0 || accounts.some(({ slots }) => slots) ? VERSION : 1;

function encodeAccount(account: ProvenAccount): BundleJson['accounts'][number] {
  const { code, proof, slots } = account;
  const partial = slots && { slots: [...slots.keys()], nodes: nodesOfSlots(slots) };
  return { ...provenState(account), code, proof, ...(partial && { partial }) };
}

export function encodeBundle(bundle: ProofBundle): BundleJson {
  const { chainId, header, headerTrust, finality, accounts, extras, ancestors, transactions, fork, nodeForks } = bundle;
  return {
    format: FORMAT,
    // Readers of version 1 do not know this label.
    version: headerTrust === 'consensus' ? VERSION : formatVersion(accounts),
    chain_id: chainId,
    header: { number: header.number, hash: header.hash, state_root: header.stateRoot, rlp: header.rlp },
    header_trust: headerTrust,
    finality,
    ...(fork && { fork }),
    ...(nodeForks && { eth_config: nodeForks }),
    accounts: accounts.map(encodeAccount),
    ...(extras && extras.length > 0 && { extras: encodeExtras(extras) }),
    ...(ancestors && ancestors.length > 0 && { ancestors: ancestors.map(({ rlp }) => rlp) }),
    ...(transactions && { transactions }),
  };
}

function assertAsProven(what: string, field: string, given: unknown, proven: unknown): void {
  if (given !== proven) throw alteredBundle(what, `it gives ${field} as ${given}, but proves ${proven}`);
}

/** Checks a header and its encoded ancestors. The transactions are left to the caller. */
export function verifyBlock(
  stored: z.output<typeof blockSchema>,
  encodedAncestors: readonly Hex[],
  what: string,
): Omit<ProofBundle, 'accounts'> {
  assertAsProven(what, 'the block hash', stored.header.hash, keccak(toBytes(stored.header.rlp)));
  const header = decodeHeader(stored.header.rlp);
  assertAsProven(what, 'the block number', stored.header.number, header.number);
  assertAsProven(what, 'the state root', stored.header.state_root, header.stateRoot);
  const ancestors = linkedAncestors(header, encodedAncestors);
  if (ancestors.length < encodedAncestors.length)
    throw alteredBundle(what, 'an ancestor is not the parent of the next block');
  const { chain_id: chainId, header_trust: headerTrust, finality, fork, eth_config: nodeForks, transactions } = stored;
  return {
    chainId,
    header,
    headerTrust,
    finality,
    ...(ancestors.length > 0 && { ancestors }),
    ...(transactions && { transactions }),
    ...(fork && { fork }),
    ...(nodeForks && { nodeForks }),
  };
}

/** Reads the stored form and checks every hash and proof in it. `what` opens the error: "The proofs file x.json". */
export function verifyBundle(json: unknown, what: string): ProofBundle {
  const { version } = parseInput(envelopeSchema, json, what);
  if (version > VERSION) {
    throw new InputError(
      'newer_format',
      `${what} has format version ${version}, and this release reads up to version ${VERSION}. Upgrade evm-state.`,
    );
  }
  const stored = parseInput(bundleSchema, json, what);
  const altered = (how: string) => alteredBundle(what, how);
  const block = verifyBlock(stored, stored.ancestors ?? [], what);
  const { header, transactions } = block;
  if (transactions) assertTransactions(header, transactions, what);

  const accounts: ProvenAccount[] = [];
  for (const given of stored.accounts) {
    const { address } = given;
    if (address <= (accounts.at(-1)?.address ?? '')) throw altered(`account ${address} is repeated or out of order`);
    const account = withCode(proveAccount(header.stateRoot, address, new NodeSet(given.proof)), given.code);
    if (given.proof.join() !== account.proof.join()) throw altered(`the proof of ${address} has a node out of place`);
    const proven = provenState(account);
    for (const field of ['exists', 'nonce', 'balance', 'code_hash', 'storage_root'] as const) {
      assertAsProven(what, `"${field}" of ${address}`, given[field], proven[field]);
    }
    if (given.partial) {
      const { slots, nodes } = given.partial;
      if (slots.some((slot, at) => slot <= (slots[at - 1] ?? '')))
        throw altered(`a slot of ${address} is repeated or out of order`);
      account.slots = proveSlots(account, slots, new NodeSet(nodes));
      if (nodesOfSlots(account.slots).length !== nodes.length)
        throw altered(`the slots of ${address} have a spare node`);
    }
    accounts.push(account);
  }
  if (version < formatVersion(accounts))
    throw new InputError('bad_input', `${what} is not valid: version 1 has at least one account, and none is partial.`);
  const bundle = { ...block, accounts };
  if (!stored.extras) return bundle;

  const complete = new Set(addressesOf(accounts));
  let previous = '';
  for (const { address } of stored.extras.accounts) {
    if (address <= previous || complete.has(address))
      throw altered(`extra account ${address} is repeated or out of order`);
    previous = address;
  }
  const extras = verifyExtras(header.stateRoot, stored.extras);
  if (encodeExtras(extras).nodes.length !== stored.extras.nodes.length) throw altered('its extras have a spare node');
  return { ...bundle, extras };
}

export async function readBundleFile(path: string): Promise<ProofBundle> {
  return verifyBundle(await readJsonFile(path, 'proofs file', MAX_BUNDLE_BYTES), `The proofs file ${path}`);
}

export function assertExpectedHash(header: Pick<Header, 'number' | 'hash'>, expected?: Hash): void {
  if (expected === undefined || header.hash === expected) return;
  throw new VerificationError(
    'unexpected_hash',
    `Block ${header.number} has hash ${header.hash}, not the expected ${expected}. ` +
      'Check that the expected hash is of this block number and chain; if it is, do not trust this data.',
  );
}

/**
 * Keccak-256 of the RLP list of [address, exists, nonce, balance, code hash, storage root], in address order.
 * A partial account has the list of its slots as a seventh item.
 */
export function stateChecksum(accounts: readonly Omit<ProvenAccount, 'code' | 'proof'>[]): Hash {
  const rows = inAddressOrder(accounts).map(({ address, exists, nonce, balance, codeHash, storageRoot, slots }) => {
    const numbers = rlpValue(exists ? 1n : 0n) + rlpValue(nonce) + rlpValue(balance);
    const fields = rlpValue(address) + numbers + rlpValue(codeHash) + rlpValue(storageRoot);
    return rlpList(slots ? fields + rlpList(Array.from(slots.keys(), rlpValue).join('')) : fields);
  });
  return hashHex(`0x${rlpList(rows.join(''))}`);
}
