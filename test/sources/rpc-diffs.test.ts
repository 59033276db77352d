import { readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { KIND } from '../../src/chain/block-state.js';
import { toWord, ZERO_HASH } from '../../src/chain/hex.js';
import { accountsInDoubt, netChanges } from '../../src/sources/rpc/net-changes.js';
import { parseBlockTrace } from '../../src/sources/rpc/prestate.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';

const address = `0x${'aa'.repeat(20)}`;
const [ONE, TWO, THREE] = [1n, 2n, 3n].map(toWord);
const CODE = '0x6001';
const DELEGATION = `0xef0100${'bb'.repeat(20)}`;
const NOTHING = { storage: [], balances: [], nonces: [], codes: [], deleted: [], unobserved: [], lostSlots: [] };

/** Folds tracer results for the accounts, which all end the block with `finalCode`. */
function foldResults(results, accounts, { cancun = false, finalCode = '0x' } = {}) {
  const block = { number: 1, transactions: results.map(() => ONE) };
  const items = results.map((result) => ({ result }));
  const diffs = parseBlockTrace(items, block, new Set(accounts));
  const facts = { cancun, finalCode: new Map(accountsInDoubt(diffs).map((account) => [account, finalCode])) };
  const { changes, lostSlots } = netChanges(diffs, facts);
  return { ...changes, lostSlots };
}

/** Each transaction is `[pre, post]` for the one account. */
function fold(transactions, facts = {}) {
  const side = (fields) => (fields ? { [address]: fields } : {});
  const results = transactions.map(([pre, post]) => ({ pre: side(pre), post: side(post) }));
  return foldResults(results, [address], facts);
}

describe('folding prestate diffs', () => {
  it('keeps the last value of each key, and reads a slot in pre alone as cleared', () => {
    const net = fold([
      [{ storage: { [ONE]: ONE } }, { balance: '0x5', nonce: 2, storage: { [ONE]: TWO, [TWO]: TWO } }],
      [{ storage: { [TWO]: TWO } }, {}],
      [{ storage: { [ONE]: TWO } }, { balance: '0x0', storage: { [ONE]: THREE } }],
    ]);
    expect(net).toEqual({
      ...NOTHING,
      storage: [
        { address, slot: ONE, value: THREE },
        { address, slot: TWO, value: ZERO_HASH },
      ],
      balances: [{ address, balance: 0n }],
      nonces: [{ address, nonce: 2n }],
    });
  });

  it('drops the writes before a deletion and keeps those of a re-creation', () => {
    const transactions = [
      [{ code: CODE }, { balance: '0x9', storage: { [ONE]: ONE } }],
      [{ code: CODE }, null],
      [null, { code: CODE, storage: { [TWO]: TWO } }],
    ];
    expect(fold(transactions, { finalCode: CODE })).toEqual({
      ...NOTHING,
      deleted: [address],
      codes: [{ address, code: CODE }],
      storage: [{ address, slot: TWO, value: TWO }],
    });
  });

  it('deletes a prefunded account that one transaction creates and destroys after Cancun', () => {
    expect(fold([[{ balance: '0x1' }, null]], { cancun: true })).toEqual({ ...NOTHING, deleted: [address] });
  });

  it('takes a claimed deletion as false if the code is still there, and marks what the tracer lost', () => {
    const transactions = [
      [{ code: CODE }, { balance: '0x9', storage: { [ONE]: ONE, [TWO]: TWO } }],
      [{ code: CODE, storage: { [ONE]: ONE } }, null],
    ];
    expect(fold(transactions, { finalCode: CODE })).toEqual({
      ...NOTHING,
      storage: [{ address, slot: TWO, value: TWO }],
      lostSlots: [{ address, slot: ONE }],
      unobserved: [{ address, kinds: KIND.balance | KIND.nonce }],
    });
  });

  it('lets a later transaction settle a false deletion', () => {
    const transactions = [
      [{ code: CODE, storage: { [ONE]: ONE } }, null],
      [{ code: CODE }, { balance: '0x1', nonce: 3, storage: { [ONE]: TWO } }],
    ];
    expect(fold(transactions)).toMatchObject({ deleted: [], lostSlots: [], unobserved: [], storage: [{ value: TWO }] });
  });

  it('never deletes a delegated account after Cancun, even if it ends without code', () => {
    const net = fold([[{ code: DELEGATION, nonce: 1 }, null]], { cancun: true });
    expect(net).toMatchObject({ deleted: [], codes: [{ address, code: '0x' }] });
  });

  it.each([{ code: '0x' }, { codeHash: ZERO_HASH }, {}])('sees a delegation cleared as %j', (spelling) => {
    const pre = { code: DELEGATION, nonce: 1 };
    expect(fold([[pre, { nonce: 2, ...spelling }]], { cancun: true })).toEqual({
      ...NOTHING,
      nonces: [{ address, nonce: 2n }],
      codes: [{ address, code: '0x' }],
    });
  });

  it('leaves a delegation alone when only the nonce moved', () => {
    const pre = { code: DELEGATION, nonce: 1 };
    expect(fold([[pre, { nonce: 2 }]], { finalCode: DELEGATION }).codes).toEqual([]);
  });

  it('ignores a touched account that does not exist, and accounts that were not chosen', () => {
    expect(fold([[null, { codeHash: ZERO_HASH }]])).toEqual(NOTHING);
    expect(foldResults([{ pre: {}, post: { [address]: { nonce: 1 } } }], [])).toEqual(NOTHING);
  });

  const result = { pre: {}, post: {} };
  it.each([
    ['an error item', 'incomplete_trace', [{ txHash: ONE, error: 'Resource not found' }]],
    ['too few items', 'incomplete_trace', []],
    ['another transaction', 'incomplete_trace', [{ txHash: TWO, result }]],
    ['a result that is no diff', 'bad_reply', [{ txHash: ONE, result: { [address]: {} } }]],
    ['a malformed slot', 'bad_reply', [{ result: { pre: {}, post: { [address]: { storage: { x: ONE } } } } }]],
  ])('refuses a trace with %s', (_, code, reply) => {
    const parse = () => parseBlockTrace(reply, { number: 1, transactions: [ONE] }, new Set([address]));
    expect(parse).toThrow(expect.objectContaining({ code }));
  });
});

describe.skipIf(!hasCorpus)('recorded prestateTracer replies', () => {
  const recorded = (name) => corpusJson(`eth-rpc-traces/${name}`)[0].response.result;
  const accountsOf = (results) => results.flatMap(({ pre, post }) => Object.keys({ ...pre, ...post }));

  it('parse, from geth and from Erigon', () => {
    const list = (folder) => readdirSync(corpusPath(folder));
    const results = [
      ...list('geth-prestate-diff').map((name) => corpusJson(`geth-prestate-diff/${name}`).result),
      ...list('eth-rpc-traces/debug_traceTransaction').map((name) => recorded(`debug_traceTransaction/${name}`)),
    ];
    for (const result of results) {
      const net = foldResults([result], accountsOf([result]));
      const having = (field) => Object.values(result.post).filter((fields) => field in fields).length;
      expect([net.balances.length, net.nonces.length, net.codes.length]).toEqual(
        ['balance', 'nonce', 'code'].map(having),
      );
      expect(net.deleted).toEqual(Object.keys(result.pre).filter((account) => !result.post[account]));
    }
    expect(results).toHaveLength(16);
  });

  it('give the same storage for a mainnet block as its stateDiff does', () => {
    const expected = new Map();
    for (const { stateDiff } of recorded('trace_replayBlockTransactions/test_37.json')) {
      for (const [account, { storage }] of Object.entries(stateDiff)) {
        for (const [slot, diff] of Object.entries(storage)) {
          expected.set(account + slot, diff['*']?.to ?? diff['+'] ?? ZERO_HASH);
        }
      }
    }
    const results = recorded('debug_traceBlockByNumber/test_32.json').map(({ result }) => result);
    const { storage } = foldResults(results, accountsOf(results));
    expect(new Map(storage.map((entry) => [entry.address + entry.slot, entry.value]))).toEqual(expected);
    expect([...expected.values()]).toContain(ZERO_HASH);
  });
});
