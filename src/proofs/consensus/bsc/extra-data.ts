// What Parlia keeps in a header's extraData: vanity bytes, an epoch's validators, an attestation and the seal.
import { RLP } from '@ethereumjs/rlp';
import type { BlockRef } from '../../../chain/block-state.js';
import { VerificationError } from '../../../chain/errors.js';
import { type Header, headerFields } from '../../../chain/header.js';
import { type Hash, type Hex, hashAt, keccak, toBigInt, toBytes, toHex } from '../../../chain/hex.js';
import { descriptionOf, upgradesAt } from '../../../chain/rules/schedule.js';

export const SEAL_BYTES = 65;
const VANITY_BYTES = 32;
const ADDRESS_BYTES = 20;
const ENTRY_BYTES = ADDRESS_BYTES + 48;
const SIGNATURE_BYTES = 96;
const MOST_RESERVED_BYTES = 256;
/** An attestation has one bit for each. So a count is never the first byte of an RLP list. */
const MOST_VALIDATORS = 64;

/** The validators that an epoch's first header names. */
export interface ValidatorSet {
  /** That header's number and time. */
  number: number;
  timestamp: number;
  /** BLS keys, by ascending address. One that is all zeros counts towards the quorum, but cannot vote. */
  keys: Hex[];
  /** How many blocks in a row each validator seals. */
  turnLength: number;
}

/** Votes for the link from `source` to `target`, with their aggregated signature. */
export interface Attestation {
  source: BlockRef;
  target: BlockRef;
  /** Bit i stands for the i-th validator. */
  voters: bigint;
  signature: Hex;
  /** What was signed. It does not name the chain. */
  message: Hash;
}

export function unknownRules(number: number, problem: string): VerificationError {
  return new VerificationError(
    'unknown_consensus',
    `Block ${number} has a header layout or rule that this release does not know: ${problem}. So no finality can be proven. Try another node; if BSC has changed its rules, upgrade evm-state.`,
  );
}

export const upgradesOf = (chainId: number, at: Pick<Header, 'number' | 'timestamp'>) =>
  upgradesAt(descriptionOf(chainId)?.upgrades ?? [], at);

/** Throws unless every byte is accounted for. */
export function readExtraData(chainId: number, header: Header): { set?: ValidatorSet; attestation?: Attestation } {
  const { number, timestamp } = header;
  const extra = toBytes(headerFields(header.rlp).extraData);
  if (extra.length < VANITY_BYTES + SEAL_BYTES) throw unknownRules(number, 'its extraData is too short for a seal');
  let rest = extra.subarray(VANITY_BYTES, -SEAL_BYTES);
  let set: ValidatorSet | undefined;
  const [count = Number.POSITIVE_INFINITY] = rest;
  if (count <= MOST_VALIDATORS) {
    const hasTurnLength = upgradesOf(chainId, header).some((upgrade) => upgrade.hasTurnLength);
    const end = 1 + count * ENTRY_BYTES;
    const turnLength = hasTurnLength ? rest[end] : 1;
    if (count === 0 || rest.length < end || !turnLength) throw unknownRules(number, 'its validators are incomplete');
    const starts = Array.from({ length: count }, (_, at) => 1 + at * ENTRY_BYTES);
    const addresses = starts.map((start) => toHex(rest, start, start + ADDRESS_BYTES));
    if (addresses.some((address, at) => address <= (addresses[at - 1] ?? '')))
      throw unknownRules(number, 'its validators are not in the order of their addresses');
    const keys = starts.map((start) => toHex(rest, start + ADDRESS_BYTES, start + ENTRY_BYTES));
    set = { number, timestamp, keys, turnLength };
    rest = rest.subarray(hasTurnLength ? end + 1 : end);
  }
  if (rest.length === 0) return { set };
  const attestation = decodeAttestation(rest);
  if (!attestation) throw unknownRules(number, 'its extraData holds something other than validators and votes');
  const { source, target } = attestation;
  if (source.number >= target.number || target.number >= number)
    throw unknownRules(number, `its votes lead from block ${source.number} to block ${target.number}`);
  return { set, attestation };
}

const isBytes = (item: unknown, least: number, most = least): item is Uint8Array =>
  item instanceof Uint8Array && item.length >= least && item.length <= most;

const isUint64 = (item: unknown): item is Uint8Array => isBytes(item, 0, 8) && item[0] !== 0;

const itemsOf = (list: unknown): unknown[] => (Array.isArray(list) && list.length === 4 ? list : []);

const blockOf = (number: unknown, hash: unknown): BlockRef | undefined =>
  isUint64(number) && isBytes(hash, 32) ? { number: Number(toBigInt(number)), hash: hashAt(hash) } : undefined;

function decodeAttestation(bytes: Uint8Array): Attestation | undefined {
  let decoded: unknown;
  try {
    decoded = RLP.decode(bytes);
  } catch {
    return undefined;
  }
  const [voters, signature, vote, reserved] = itemsOf(decoded);
  const [sourceNumber, sourceHash, targetNumber, targetHash] = itemsOf(vote);
  const [source, target] = [blockOf(sourceNumber, sourceHash), blockOf(targetNumber, targetHash)];
  if (!source || !target || !isUint64(voters) || !isBytes(signature, SIGNATURE_BYTES)) return undefined;
  if (!isBytes(reserved, 0, MOST_RESERVED_BYTES)) return undefined;
  const message = keccak(RLP.encode(vote as Uint8Array[]));
  return { source, target, voters: toBigInt(voters), signature: toHex(signature), message };
}
