// Synthetic Firehose blocks. A trace is a list of steps in execution order, and the builder numbers them:
//
//   encodeBlock({ number: 7, steps: [transaction({ from }, call({ address }, storage(address, 1, 5)))] })
//   writeBundles(folder, chainOf([{ storage: [[token, 1, 5]] }, {}, { deleted: [token] }], { first: 100 }))
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create, toBinary } from '@bufbuild/protobuf';
import { BlockSchema as EnvelopeSchema } from '../../src/mapper/gen/sf/bstream/v1/bstream_pb.js';
import {
  BalanceChange_Reason,
  BlockSchema,
  CallType,
  TransactionTraceStatus,
} from '../../src/mapper/gen/sf/ethereum/type/v2/type_pb.js';
import { address, padded, word } from './hex.mjs';

export { address, BalanceChange_Reason as Reason, CallType, TransactionTraceStatus as Status, word };

const TYPE_URL = 'type.googleapis.com/sf.ethereum.type.v2.Block';

const bytes = (hex) => Buffer.from(hex.slice(2), 'hex');

/** The hash that a block gets unless it is given one. */
export const blockHash = (number) => `0x${createHash('sha256').update(`block ${number}`).digest('hex')}`;
/** Sends every transaction that names no sender. */
export const SENDER = address(0x5e4de4);

const bigInt = (value) => ({ bytes: bytes(word(value).replace(/^0x(00)*/, '0x')) });
const record = (list, account, fields) => ({ list, fields: { address: bytes(account), ...fields } });

export const storage = (account, slot, value, old = 0) =>
  record('storageChanges', account, {
    key: bytes(word(slot)),
    oldValue: bytes(word(old)),
    newValue: bytes(word(value)),
  });
export const balance = (account, old, value, reason = BalanceChange_Reason.TRANSFER) =>
  record('balanceChanges', account, { oldValue: bigInt(old), newValue: bigInt(value), reason });
export const nonce = (account, old, value) =>
  record('nonceChanges', account, { oldValue: BigInt(old), newValue: BigInt(value) });
export const code = (account, value, old = '0x') =>
  record('codeChanges', account, { oldCode: bytes(old), newCode: bytes(value) });
/** A record with an ordinal of the test's choosing. */
export const at = (ordinal, step) => ({ ...step, fields: { ...step.fields, ordinal: BigInt(ordinal) } });

/** Options: address, caller, type, reverted, suicide, and any other field of Call. */
export const call = (options, ...steps) => ({ call: options, steps });
/** Options: from, nonce, status, and any other field of TransactionTrace. Records beside its one call go into it. */
export const transaction = (options, ...steps) => ({ transaction: options, steps });

/**
 * A Block message. Among its steps a call is a system call, and a record belongs to the block.
 * Version 3 gets that version's ordinals: none for the start of a root call, and a restart at the first transaction.
 */
export function buildBlock({ number = 1, ver = 4, timestamp = 1_750_000_000 + number, steps = [], ...identity }) {
  const { hash = blockHash(number), parentHash = blockHash(number - 1), stateRoot = word(0) } = identity;
  const block = { transactionTraces: [], systemCalls: [], balanceChanges: [], codeChanges: [] };
  let ordinal = 0n;
  const numbered = (step) => ({ ordinal: ++ordinal, ...step.fields });
  const emptyLists = () => ({ storageChanges: [], balanceChanges: [], nonceChanges: [], codeChanges: [] });

  function addCall(calls, step, parent, lists = emptyLists()) {
    const { address: account = address(0xc0de), caller, type = CallType.CALL, reverted, ...rest } = step.call;
    const frame = {
      ...lists,
      index: calls.length + 1,
      parentIndex: parent?.index ?? 0,
      depth: parent ? parent.depth + 1 : 0,
      callType: type,
      caller: caller ? bytes(caller) : (parent?.address ?? bytes(SENDER)),
      address: bytes(account),
      stateReverted: Boolean(reverted || parent?.stateReverted),
      beginOrdinal: ++ordinal,
    };
    calls.push(frame);
    for (const inner of step.steps) {
      if (inner.call) addCall(calls, inner, frame);
      else frame[inner.list].push(numbered(inner));
    }
    Object.assign(frame, { endOrdinal: ++ordinal }, rest);
    return calls;
  }

  function addTransaction(step) {
    const { from = SENDER, nonce = 0, status, ...rest } = step.transaction;
    const index = block.transactionTraces.length;
    if (ver <= 3 && index === 0 && block.systemCalls.length > 0) ordinal = 0n;
    const beginOrdinal = ++ordinal;
    const calls = [];
    const rootLists = emptyLists();
    for (const inner of step.steps) {
      if (inner.call) addCall(calls, { ...inner, call: { caller: from, ...inner.call } }, undefined, rootLists);
      else rootLists[inner.list].push(numbered(inner));
    }
    if (ver <= 3 && calls[0]) calls[0].beginOrdinal = 0n;
    block.transactionTraces.push({
      index,
      hash: bytes(word(0x7000 + index)),
      from: bytes(from),
      nonce: BigInt(nonce),
      status: status ?? (calls[0]?.stateReverted ? TransactionTraceStatus.REVERTED : TransactionTraceStatus.SUCCEEDED),
      calls,
      beginOrdinal,
      endOrdinal: ++ordinal,
      ...rest,
    });
  }

  for (const step of steps) {
    if (step.transaction) addTransaction(step);
    else if (step.call) block.systemCalls.push(...addCall([], step));
    else block[step.list].push(numbered(step));
  }
  const common = { number: BigInt(number), hash: bytes(hash) };
  const time = { seconds: BigInt(timestamp) };
  const header = { ...common, parentHash: bytes(parentHash), stateRoot: bytes(stateRoot), timestamp: time };
  return create(BlockSchema, { ...block, ...common, ver, header });
}

/** The bytes of a Block message, or of what `buildBlock` makes of the options. */
export const encodeBlock = (block) => toBinary(BlockSchema, block.$typeName ? block : buildBlock(block));

/**
 * Consecutive, parent-linked blocks as `{ number, hash, parentHash, bytes }`. Each entry takes the options of
 * `buildBlock` and net changes, deletions first: `deleted: [account]`, `storage: [[account, slot, value]]`,
 * `balances: [[account, wei]]`, `nonces: [[account, nonce]]` and `codes: [[account, hex]]`.
 */
export function chainOf(entries, { first = 0, parentHash: firstParent = blockHash(first - 1) } = {}) {
  let previous = firstParent;
  return entries.map((entry, index) => {
    const { deleted = [], storage: slots = [], balances = [], nonces = [], codes = [], steps = [], ...rest } = entry;
    const { number = first + index, hash = blockHash(number), parentHash = previous } = rest;
    // Made and destroyed in one transaction, an account is deleted on either side of Cancun.
    const deletions = deleted.map((account) => call({ address: account, type: CallType.CREATE, suicide: true }));
    const writes = [
      ...slots.map(([account, slot, value]) => storage(account, slot, value)),
      ...balances.map(([account, value]) => balance(account, 0, value)),
      ...nonces.map(([account, value]) => nonce(account, 0, value)),
      ...codes.map(([account, value]) => code(account, value)),
    ];
    const transactions = [deletions, writes]
      .filter((list) => list.length > 0)
      .map((list) => transaction({}, { call: {}, steps: list }));
    previous = hash;
    const block = encodeBlock({ ...rest, number, hash, parentHash, steps: [...transactions, ...steps] });
    return { number, hash, parentHash, bytes: block };
  });
}

/** A dbin file of `{ number, bytes }` blocks, in format version 1 or 0. */
export function encodeDbin(blocks, version = 1) {
  const header = version === 0 ? 'dbin\0ETH01' : `dbin\x01\0${String.fromCharCode(TYPE_URL.length)}${TYPE_URL}`;
  const records = blocks.flatMap(({ number, bytes: value }) => {
    const payload = version === 0 ? { payloadBuffer: value } : { payload: { typeUrl: TYPE_URL, value } };
    const envelope = toBinary(EnvelopeSchema, create(EnvelopeSchema, { number: BigInt(number), ...payload }));
    return [bytes(padded(envelope.length, 8)), envelope];
  });
  return Buffer.concat([Buffer.from(header, 'latin1'), ...records]);
}

/** Writes blocks as Firehose merges them: one .dbin file for each `size` numbers. */
export function writeBundles(directory, blocks, size = 100) {
  mkdirSync(directory, { recursive: true });
  const bundles = new Map();
  for (const block of blocks) {
    const base = block.number - (block.number % size);
    bundles.set(base, [...(bundles.get(base) ?? []), block]);
  }
  for (const [base, bundle] of bundles) {
    writeFileSync(join(directory, `${String(base).padStart(10, '0')}.dbin`), encodeDbin(bundle));
  }
}

/** Writes each block as `block.<number>.binpb`. */
export function writeBareBlocks(directory, blocks) {
  mkdirSync(directory, { recursive: true });
  for (const block of blocks) writeFileSync(join(directory, `block.${block.number}.binpb`), block.bytes);
}
