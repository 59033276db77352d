import { readdirSync, readFileSync } from 'node:fs';
import { fromBinary, fromJson } from '@bufbuild/protobuf';
import { describe, expect, test } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { keccak, toBigInt, toHex } from '../../src/chain/hex.js';
import { Kind } from '../../src/mapper/gen/evm_state/v1/state_pb.js';
import { BlockSchema, TransactionTraceSchema } from '../../src/mapper/gen/sf/ethereum/type/v2/type_pb.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { readBlockFile } from '../../src/sources/files/block-file.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { address, buildBlock, encodeBlock } from '../support/firehose.js';
import { createMapper } from '../support/state-changes.js';
import { unpackChanges } from '../support/unpack-changes.js';

const packageBytes = await readPackageFile();
const AFTER_CANCUN = resolveChain(1337, 0);

const filesOf = (set, pattern) =>
  readdirSync(corpusPath(set), { recursive: true })
    .filter((name) => pattern.test(name))
    .sort()
    .map((name) => `${set}/${name}`);

/** Every account that the blocks mention, found with the generic protobuf decoder. */
function accountsOf(blocks) {
  const calls = blocks.flatMap((block) => [...block.systemCalls, ...block.transactionTraces.flatMap((tx) => tx.calls)]);
  const records = [...blocks, ...calls].flatMap((holder) =>
    ['storageChanges', 'balanceChanges', 'nonceChanges', 'codeChanges'].flatMap((list) => holder[list] ?? []),
  );
  const addresses = [...records, ...calls].map((holder) => toHex(holder.address));
  return [address(0), ...addresses.filter((account) => account.length === 42)];
}

const asText = (value) => JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? `${item}` : item));

/** The net state of all of a block's accounts, in an order of its own. */
function netState(block, chain = AFTER_CANCUN, bytes = encodeBlock(block)) {
  const changes = unpackChanges(createMapper(packageBytes, chain, accountsOf([block])).blockState(bytes));
  for (const list of Object.values(changes)) list.sort((a, b) => asText(a).localeCompare(asText(b)));
  return changes;
}

describe.skipIf(!hasCorpus)('real blocks and traces', () => {
  test('in twelve Ethereum blocks each old value is the last new one, and both modules end alike', async () => {
    const blocks = [];
    for (const name of filesOf('ethereum-2023', /\.dbin$/)) {
      for await (const { bytes } of readBlockFile(corpusPath(name))) blocks.push(bytes);
    }
    const accounts = accountsOf(blocks.map((bytes) => fromBinary(BlockSchema, bytes)));
    const mapper = createMapper(packageBytes, resolveChain('ethereum'), accounts);
    const decoded = (kind, bytes) => (kind === Kind.CODE ? toHex(bytes) : toBigInt(bytes));
    const forget = (values, account) => {
      for (const key of values.keys()) if (key.startsWith(account)) values.delete(key);
    };
    const known = new Map();
    const folded = new Map();
    const breaks = [];
    let links = 0;
    for (const bytes of blocks) {
      const { number, changes } = mapper.stateChanges(bytes);
      for (const { kind, address, slot, oldValue, newValue, unobserved } of changes) {
        const key = `${toHex(address)} ${kind} ${toHex(slot)}`;
        if (known.has(key)) links++;
        if (unobserved || (known.has(key) && known.get(key) !== decoded(kind, oldValue)))
          breaks.push(`${number} ${key}`);
        if (kind === Kind.DELETION) forget(known, toHex(address));
        else known.set(key, decoded(kind, newValue));
      }
      const net = unpackChanges(mapper.blockState(bytes));
      for (const account of net.deleted) forget(folded, account);
      for (const { address, slot, value } of net.storage)
        folded.set(`${address} ${Kind.STORAGE} ${slot}`, BigInt(value));
      for (const { address, balance } of net.balances) folded.set(`${address} ${Kind.BALANCE} 0x`, balance);
      for (const { address, nonce } of net.nonces) folded.set(`${address} ${Kind.NONCE} 0x`, nonce);
      for (const { address, code } of net.codes) folded.set(`${address} ${Kind.CODE} 0x`, code);
      expect(folded.size).toBe(known.size);
      expect([...known].filter(([key, value]) => folded.get(key) !== value)).toEqual([]);
    }
    expect(blocks).toHaveLength(12);
    expect(links).toBeGreaterThan(5000);
    expect(breaks).toEqual([]);
  });

  const golden = (name) => fromJson(BlockSchema, corpusJson(name), { ignoreUnknownFields: true });

  test('every tracer golden maps, and its binary form, where there is one, gives the same state', () => {
    const names = filesOf('firehose-tracer-goldens', /golden\.json$/);
    expect(names).toHaveLength(15);
    for (const name of names) expect(netState(golden(name)).unobserved, name).toEqual([]);
    for (const name of filesOf('firehose-tracer-goldens', /\.binpb$/)) {
      const block = golden(name.replace('.binpb', '.golden.json'));
      expect(netState(block).nonces).not.toEqual([]);
      expect(netState(block, AFTER_CANCUN, readFileSync(corpusPath(name))), name).toEqual(netState(block));
    }
  });

  test('versions 3 and 4 of a block give the same state', () => {
    const names = filesOf('firehose-tracer-goldens', /fh2\.3.*golden\.json$/);
    expect(names).toHaveLength(6);
    for (const name of names)
      expect(netState(golden(name)), name).toEqual(netState(golden(name.replace('fh2.3', 'fh3.0'))));
  });

  /** A block around a trace whose values are hex or `$placeholders`. */
  function shape(name) {
    const text = readFileSync(corpusPath(name), 'utf8')
      .replace(/"\$(nonce|index|cumulativeGasUsed)"/g, '"0"')
      .replace(/\$(\w+)/g, (_, label) => keccak(Buffer.from(label)).slice(2, label === 'hash' ? 66 : 42));
    const base64 = (hex) => Buffer.from(hex, 'hex').toString('base64');
    const trace = JSON.parse(text, (key, value) => {
      if (/^(address|caller|from|hash|key|input|oldCode|newCode|authority)$/.test(key)) return base64(value);
      if (key !== 'storageChanges' && key !== 'balanceChanges') return value;
      const wrap = key === 'balanceChanges' ? (hex = '') => ({ bytes: base64(hex) }) : base64;
      return value.map((change) => ({ ...change, oldValue: wrap(change.oldValue), newValue: wrap(change.newValue) }));
    });
    const transactionTraces = [fromJson(TransactionTraceSchema, trace, { ignoreUnknownFields: true })];
    return { ...buildBlock({ ver: name.includes('bnb-dev') ? 4 : 5 }), transactionTraces };
  }

  test('every trace shape maps, and the BSC client and version 5 agree on nonces and deletions', () => {
    const names = filesOf('firehose-trace-shapes', /\.json$/);
    expect(names).toHaveLength(80);
    const states = new Map(names.map((name) => [name, netState(shape(name))]));
    for (const [name, { nonces, deleted, unobserved }] of states) {
      expect(nonces, name).not.toEqual([]);
      expect(unobserved, name).toEqual([]);
      const twin = states.get(name.replace('bnb-dev', 'v5-geth-dev'));
      if (twin) expect({ nonces, deleted }, name).toEqual({ nonces: twin.nonces, deleted: twin.deleted });
    }
    const deleted = (name) => states.get(`firehose-trace-shapes/bnb-dev/suicide/${name}.expected.json`).deleted;
    expect(deleted('contract_and_suicide_beneficiary_are_the_same_in_same_trx')).toHaveLength(1);
    expect(deleted('contract_and_suicide_beneficiary_are_the_same')).toHaveLength(0);
  });
});
