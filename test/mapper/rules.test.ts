import { create } from '@bufbuild/protobuf';
import { describe, expect, test } from 'vitest';
import { KIND } from '../../src/chain/block-state.js';
import { resolveChain } from '../../src/chain/chains.js';
import { toBigInt, toBytes, toHex } from '../../src/chain/hex.js';
import { Kind, Origin } from '../../src/mapper/gen/evm_state/v1/state_pb.js';
import { WithdrawalSchema } from '../../src/mapper/gen/sf/ethereum/type/v2/type_pb.js';
import { readPackageFile } from '../../src/mapper/package.js';
import {
  address,
  at,
  balance,
  buildBlock,
  CallType,
  call,
  code,
  encodeBlock,
  nonce,
  Reason,
  Status,
  storage,
  transaction,
  word,
} from '../support/firehose.js';
import { createMapper } from '../support/state-changes.js';
import { unpackChanges } from '../support/unpack-changes.js';

const [A, B, USER, OTHER] = [0xa, 0xb, 0xc, 0xd].map(address);
const POT = '0xfffffffffffffffffffffffffffffffffffffffe';
const HISTORY = '0x0000f90827f1c53a10cb7a02335b175320002935';
const NAMES = { [A]: 'A', [B]: 'B', [USER]: 'USER', [POT]: 'POT', [HISTORY]: 'HISTORY' };
const DELEGATION = `0xef0100${OTHER.slice(2)}`;
const SET_CODE = 4;
const { CREATE } = CallType;

const packageBytes = await readPackageFile();
const CANCUN = resolveChain('bsc').cancunTime;
const BEFORE_CANCUN = CANCUN - 1;
const bsc = createMapper(packageBytes, resolveChain('bsc'), Object.keys(NAMES));
// Without BSC's rule for senders, which would hide a lost nonce step.
const plain = createMapper(packageBytes, resolveChain(1515, CANCUN), Object.keys(NAMES));

/** A block's net state, as `{ 'A slot 1': 5, 'A balance': 7, 'A deleted': true }`. */
function net(steps, { mapper = plain, ...options } = {}) {
  const changes = unpackChanges(mapper.blockState(encodeBlock({ steps, ...options })));
  const list = (name, entry) => changes[name].map((change) => [NAMES[change.address ?? change], ...entry(change)]);
  const entries = [
    ...list('storage', ({ slot, value }) => [`slot ${Number(slot)}`, Number(value)]),
    ...list('balances', (change) => ['balance', Number(change.balance)]),
    ...list('nonces', (change) => ['nonce', Number(change.nonce)]),
    ...list('codes', (change) => ['code', change.code]),
    ...list('deleted', () => ['deleted', true]),
    ...list('unobserved', ({ kinds }) => ['unobserved', kinds]),
  ];
  const state = Object.fromEntries(entries.map(([name, key, value]) => [`${name} ${key}`, value]));
  expect(Object.keys(state), 'one entry for each key').toHaveLength(entries.length);
  return state;
}

const succeeded = (...steps) => transaction({}, call({ address: OTHER }, ...steps));
const creation = (account, ...steps) =>
  call({ address: account, type: CREATE }, nonce(account, 0, 1), ...steps, code(account, '0x60'));
const destruction = (account, ...steps) => call({ address: account, suicide: true }, ...steps);

describe('calls', () => {
  test('an empty block has its identity and nothing else', () => {
    const identity = { number: 9, hash: word(1), parentHash: word(2), stateRoot: word(3), timestamp: 4 };
    expect(plain.blockState(encodeBlock(identity))).toMatchObject({ ...identity, complete: 31 });
    expect(net([])).toEqual({});
  });

  test("the filter follows each record's address, not its call's", () => {
    const steps = [succeeded(storage(A, 1, 5), call({ address: B }, storage(OTHER, 1, 6)))];
    expect(net(steps)).toEqual({ 'A slot 1': 5 });
  });

  test('the last ordinal wins, though a parent lists its later write before the child', () => {
    const steps = [succeeded(call({}, storage(A, 1, 5), balance(A, 0, 1)), storage(A, 1, 6), balance(A, 1, 2))];
    expect(net(steps)).toEqual({ 'A slot 1': 6, 'A balance': 2 });
  });

  test('a zero is a value, and each account and slot has its own', () => {
    const steps = [succeeded(storage(A, 1, 5), storage(B, 1, 6), storage(A, 2, 7), storage(A, 1, 0), balance(A, 9, 0))];
    expect(net(steps)).toEqual({ 'A slot 1': 0, 'A slot 2': 7, 'B slot 1': 6, 'A balance': 0 });
  });

  test('the widest balance and nonce survive', () => {
    const [wei, count] = [2n ** 256n - 1n, 2n ** 64n - 1n];
    const block = plain.blockState(encodeBlock({ steps: [succeeded(balance(A, 0, wei), nonce(A, 0, count))] }));
    expect(unpackChanges(block)).toMatchObject({ balances: [{ balance: wei }], nonces: [{ nonce: count }] });
  });

  test('a reverted call loses its records and those below it', () => {
    const lost = call(
      { reverted: true },
      storage(A, 1, 6),
      balance(A, 0, 1),
      call({}, nonce(B, 0, 1), code(B, '0x60')),
    );
    expect(net([succeeded(storage(A, 1, 5), lost)])).toEqual({ 'A slot 1': 5 });
  });

  test('a call under a reverted one is lost even without its own flag', () => {
    expect(net([succeeded(call({ reverted: true }, call({ stateReverted: false }, storage(A, 1, 5))))])).toEqual({});
  });

  const failedCreate = (step) => call({ address: B, caller: A, type: CREATE, reverted: true }, step, nonce(B, 0, 1));

  test("a failed inner CREATE keeps only its creator's nonce step", () => {
    expect(net([succeeded(failedCreate(nonce(A, 1, 2)))])).toEqual({ 'A nonce': 2 });
  });

  test('a failed inner CREATE keeps that step when its ordinal is lost', () => {
    expect(net([succeeded(nonce(A, 1, 2), failedCreate(at(0, nonce(A, 2, 3))))])).toEqual({ 'A nonce': 3 });
  });

  test('a failed CREATE under a reverted call keeps nothing', () => {
    expect(net([succeeded(call({ reverted: true }, failedCreate(nonce(A, 1, 2))))])).toEqual({});
  });

  test('a CREATE over a funded address leaves its balance unknown and deletes nothing', () => {
    expect(net([succeeded(creation(A))])).toEqual({ 'A nonce': 1, 'A code': '0x60' });
  });
});

describe('failed transactions', () => {
  const failed = (options, ...steps) => transaction({ from: USER, nonce: 7, ...options }, ...steps);
  const reverted = (...steps) => call({ reverted: true }, ...steps);

  test.each([Status.FAILED, Status.REVERTED])('status %i keeps the gas, the fee and the nonce step', (status) => {
    const body = reverted(balance(A, 0, 5), storage(A, 1, 5), call({}, balance(A, 5, 6, Reason.GAS_REFUND)));
    const before = [balance(USER, 100, 60, Reason.GAS_BUY), nonce(USER, 7, 8)];
    const after = [balance(USER, 60, 70, Reason.GAS_REFUND), balance(POT, 0, 30, Reason.REWARD_TRANSACTION_FEE)];
    expect(net([failed({ status }, ...before, body, ...after)])).toEqual({
      'USER balance': 70,
      'USER nonce': 8,
      'POT balance': 30,
    });
  });

  test('with no gas left, the purchase is the last balance', () => {
    const steps = [failed({}, balance(USER, 100, 60, Reason.GAS_BUY), reverted(balance(USER, 60, 10)))];
    expect(net(steps)).toEqual({ 'USER balance': 60 });
  });

  test('a gas record without an ordinal keeps its place', () => {
    const refund = at(0, balance(USER, 60, 70, Reason.GAS_REFUND));
    expect(net([failed({}, balance(USER, 100, 60, Reason.GAS_BUY), reverted(), refund)])).toEqual({
      'USER balance': 70,
    });
  });

  test('BSC 42,357,369: a failed blob transaction still pays its blob fee', () => {
    const steps = [failed({ type: 3 }, reverted(), balance(POT, 0, 9, Reason.REWARD_BLOB_FEE))];
    expect(net(steps, { mapper: bsc, ver: 3 })).toEqual({ 'POT balance': 9, 'USER nonce': 8 });
  });

  test.each([3, 4])("a failed creation of version %i steps the sender's nonce, not the contract's", (ver) => {
    const root = call({ address: A, type: CREATE, reverted: true }, nonce(A, 0, 1), nonce(USER, 0, 1), code(A, '0x60'));
    expect(net([failed({ nonce: 0 }, root)], { ver })).toEqual({ 'USER nonce': 1 });
  });

  test("other chains' mints, burns and fee transfers around the root call persist", () => {
    const mint = balance(USER, 0, 5, Reason.INCREASE_MINT);
    const steps = [failed({}, mint, reverted(balance(POT, 0, 1)), balance(A, 0, 6, Reason.BURN), balance(B, 0, 7))];
    expect(net(steps, { ver: 3 })).toEqual({ 'USER balance': 5, 'A balance': 6, 'B balance': 7 });
  });

  test('any other record of a chosen account outside the root call is refused', () => {
    expect(() => net([failed({}, reverted(), storage(A, 1, 5))])).toThrow(
      expect.objectContaining({ code: 'unexplained_change' }),
    );
    expect(net([failed({}, reverted(), storage(OTHER, 1, 5))])).toEqual({});
  });

  describe('EIP-7702', () => {
    const setCode = (...steps) => failed({ type: SET_CODE }, nonce(USER, 7, 8), ...steps);

    test.each([3, 4, 5])('BSC 64,200,086: a failed self-delegation of version %i stays installed', (ver) => {
      const steps = [setCode(nonce(USER, 8, 9), code(USER, DELEGATION), reverted())];
      expect(net(steps, { mapper: bsc, ver })).toEqual({ 'USER nonce': 9, 'USER code': DELEGATION });
    });

    test('BSC 64,576,907: a reverted transaction clears and reinstalls a delegation, and loses its write', () => {
      const authorizations = [nonce(A, 1, 2), code(A, '0x', DELEGATION), nonce(A, 2, 3), code(A, DELEGATION)];
      const steps = [setCode(...authorizations, reverted(storage(A, 1, 5)))];
      expect(net(steps, { mapper: bsc })).toEqual({ 'USER nonce': 8, 'A nonce': 3, 'A code': DELEGATION });
    });

    test('BSC 120,530,005 and 120,590,252: a delegation clear outlives a revert and leaves storage alone', () => {
      const steps = [succeeded(storage(A, 1, 5)), setCode(nonce(A, 1, 2), code(A, '0x', DELEGATION), reverted())];
      expect(net(steps, { mapper: bsc, ver: 5 })).toEqual({
        'USER nonce': 8,
        'A nonce': 2,
        'A code': '0x',
        'A slot 1': 5,
      });
    });

    test('BSC 121,248,657: an authorization without records changes nothing, though not marked as discarded', () => {
      const setCodeAuthorizations = [{ discarded: false, authority: toBytes(USER), address: toBytes(OTHER) }];
      const steps = [failed({ type: SET_CODE, setCodeAuthorizations }, nonce(USER, 7, 8), reverted())];
      expect(net(steps, { mapper: bsc, ver: 5 })).toEqual({ 'USER nonce': 8 });
    });

    test('nonce and code records inside the root call are lost', () => {
      expect(net([setCode(reverted(nonce(A, 1, 2), at(0, code(A, '0x60'))))])).toEqual({ 'USER nonce': 8 });
    });
  });
});

describe('SELFDESTRUCT', () => {
  const early = { mapper: bsc, ver: 3, timestamp: BEFORE_CANCUN };
  const late = { mapper: bsc, ver: 3, timestamp: CANCUN };

  test('BSC 10,000,001: before Cancun it deletes, with no record of that', () => {
    expect(net([succeeded(storage(A, 1, 5)), succeeded(destruction(A), destruction(A))], early)).toEqual({
      'A deleted': true,
    });
  });

  test('a chain that never has Cancun always deletes', () => {
    const mapper = createMapper(packageBytes, resolveChain(1515, 'never'), [A]);
    expect(net([succeeded(destruction(A))], { mapper })).toEqual({ 'A deleted': true });
  });

  test("deletion comes at the transaction's end, after later writes and payments", () => {
    const steps = [succeeded(destruction(A), call({ address: A }, storage(A, 1, 5), balance(A, 0, 9)))];
    expect(net(steps, early)).toEqual({ 'A deleted': true });
  });

  test('it does not count in a reverted call or a failed transaction', () => {
    const inFailed = transaction({ status: Status.FAILED }, destruction(B));
    const steps = [succeeded(call({ reverted: true }, destruction(A)), destruction(OTHER)), inFailed];
    expect(net(steps, early)).toEqual({});
  });

  test.each([CallType.DELEGATE, CallType.CALLCODE])('under call type %i it deletes the executing account', (type) => {
    // Version 2 gives such calls a wrong caller.
    const borrowed = call({ address: OTHER, type }, call({ address: B, caller: USER, type, suicide: true }));
    expect(net([succeeded(call({ address: A }, borrowed))], { ...early, ver: 2 })).toEqual({ 'A deleted': true });
  });

  test('BSC 37,741,077 to 220: an address made again keeps only what followed its last deletion', () => {
    const lives = [1, 2].flatMap((slot) => [succeeded(destruction(A)), succeeded(creation(A, storage(A, slot, 5)))]);
    expect(net(lives, early)).toEqual({ 'A deleted': true, 'A nonce': 1, 'A code': '0x60', 'A slot 2': 5 });
  });

  test('BSC 40,000,033: after Cancun it deletes an account made by the same transaction', () => {
    expect(net([succeeded(creation(A, storage(A, 1, 5)), destruction(A))], late)).toEqual({ 'A deleted': true });
  });

  test("version 5's own clears after the root call fall under the deletion", () => {
    const steps = [transaction({}, call({}, creation(A), destruction(A)), nonce(A, 1, 0), code(A, '0x', '0x60'))];
    expect(net(steps, { ver: 5 })).toEqual({ 'A deleted': true });
  });

  test.each([3, 4, 5])(
    'BSC 40,000,129, 64,037,736, 121,208,286: in version %i an older contract only pays out',
    (ver) => {
      const payout = [balance(A, 9, 0, Reason.SUICIDE_WITHDRAW), balance(B, 0, 9, Reason.SUICIDE_REFUND)];
      const steps = [succeeded(creation(A)), succeeded(destruction(A, ...payout))];
      expect(net(steps, { ...late, ver })).toEqual({ 'A nonce': 1, 'A code': '0x60', 'A balance': 0, 'B balance': 9 });
    },
  );

  test('a reverted CREATE does not make the account new', () => {
    expect(net([succeeded(call({ address: A, type: CREATE, reverted: true }), destruction(A))], late)).toEqual({});
  });

  describe('producer defects', () => {
    const credit = (account, old = 0) => balance(account, old, old + 9, Reason.SUICIDE_REFUND);
    const debit = balance(A, 9, 0, Reason.SUICIDE_WITHDRAW);

    test.each([3, 5])("a missing debit leaves a survivor's balance unobserved, labelled as version %i", (ver) => {
      const steps = [succeeded(balance(A, 0, 9), destruction(A, credit(OTHER)))];
      expect(net(steps, { ...late, ver })).toEqual({ 'A unobserved': KIND.balance });
    });

    test('a payment to itself is unobserved when it ends with the debit, and known when it ends with the credit', () => {
      expect(net([succeeded(destruction(A, credit(A), debit))], late)).toEqual({ 'A unobserved': KIND.balance });
      expect(net([succeeded(destruction(A, debit, credit(A)))], late)).toEqual({ 'A balance': 9 });
    });

    test('nothing is marked where a credit to another, a later record, a deletion or an empty payout settles it', () => {
      expect(net([succeeded(destruction(A, credit(OTHER), debit))], late)).toEqual({ 'A balance': 0 });
      expect(net([succeeded(destruction(A, credit(OTHER)), balance(A, 0, 2))], late)).toEqual({ 'A balance': 2 });
      expect(net([succeeded(destruction(A, credit(OTHER)))], early)).toEqual({ 'A deleted': true });
      expect(net([succeeded(destruction(A, balance(OTHER, 3, 3, Reason.SUICIDE_REFUND)))], late)).toEqual({});
    });

    test.each([Reason.GAS_REFUND, Reason.REWARD_TRANSACTION_FEE])(
      "a beneficiary's record of reason %i is unobserved only if it omits the credit",
      (reason) => {
        const body = call({}, creation(OTHER), destruction(OTHER, credit(USER, 60)));
        const after = (old, value) => net([transaction({}, body, balance(USER, old, value, reason))], { ver: 5 });
        expect(after(60, 65)).toEqual({ 'USER unobserved': KIND.balance });
        expect(after(69, 65)).toEqual({ 'USER unobserved': KIND.balance });
        expect(after(69, 74)).toEqual({ 'USER balance': 74 });
        const surviving = transaction({}, destruction(OTHER, credit(USER, 60)), balance(USER, 60, 65, reason));
        expect(net([surviving], { ver: 5 })).toEqual({ 'USER balance': 65 });
      },
    );
  });
});

describe('outside transactions', () => {
  test('block-level balances and code persist, and the list of withdrawals adds nothing', () => {
    const block = buildBlock({ steps: [code(A, '0x61', '0x60'), balance(B, 0, 5, Reason.WITHDRAWAL)] });
    const withdrawals = [create(WithdrawalSchema, { address: toBytes(B), amount: 5n })];
    expect(net([], { ...block, withdrawals })).toEqual({ 'A code': '0x61', 'B balance': 5 });
  });

  test("BSC's fee sweep falls between the users' and the system's transactions", () => {
    const fee = Reason.REWARD_TRANSACTION_FEE;
    const paid = transaction({}, call({}), balance(POT, 0, 9, fee));
    const steps = [paid, balance(POT, 9, 0, fee), balance(B, 0, 9, fee), succeeded(balance(B, 9, 0), balance(A, 0, 9))];
    expect(net(steps, { mapper: bsc })).toEqual({ 'POT balance': 0, 'B balance': 0, 'A balance': 9 });
  });

  test('before Kepler, a debit written as n to n still sets the balance', () => {
    expect(net([succeeded(balance(POT, 0, 16)), balance(POT, 15, 15)], { mapper: bsc, ver: 3 })).toEqual({
      'POT balance': 15,
    });
  });

  test("only on BSC does a transaction without a nonce record step its sender's nonce", () => {
    const steps = [transaction({ from: USER, nonce: 7 }, call({}))];
    expect(net(steps, { mapper: bsc, ver: 3 })).toEqual({ 'USER nonce': 8 });
    expect(net(steps, { ver: 3 })).toEqual({});
  });

  test('genesis lists the allocation and steps no nonce', () => {
    const allocation = [balance(A, 0, 9, Reason.GENESIS_BALANCE), code(A, '0x60'), nonce(A, 0, 1), storage(A, 1, 5)];
    const steps = [transaction({ from: USER }, call({ endOrdinal: 0n }, ...allocation))];
    const state = { 'A balance': 9, 'A code': '0x60', 'A nonce': 1, 'A slot 1': 5 };
    expect(net(steps, { mapper: bsc, number: 0, ver: 3 })).toEqual(state);
  });

  test("Pascal's history contract gets its code, and a nonce that the block cannot show", () => {
    const state = { 'HISTORY code': '0x60', 'HISTORY unobserved': KIND.nonce };
    expect(net([code(HISTORY, '0x60')], { mapper: bsc })).toEqual(state);
    expect(net([code(HISTORY, '0x60')])).toEqual({ 'HISTORY code': '0x60' });
  });

  test('each system call is its own tree, and persists unless it reverts', () => {
    const steps = [call({ reverted: true }, storage(A, 1, 5)), call({}, storage(A, 2, 6), call({}, storage(A, 3, 7)))];
    expect(net(steps)).toEqual({ 'A slot 2': 6, 'A slot 3': 7 });
  });

  test.each([3, 4])('in version %i system calls run before or after the transactions, as they did', (ver) => {
    const filler = Array.from({ length: 9 }, () => storage(OTHER, 1, 1));
    const opening = [call({}, ...filler), call({}, storage(A, 1, 5))];
    const steps = [...opening, succeeded(storage(A, 1, 6), storage(A, 2, 6)), call({}, storage(A, 2, 7))];
    expect(net(steps, { ver })).toEqual({ 'A slot 1': 6, 'A slot 2': 7 });
  });

  test('a Polygon state sync that restarts its ordinals keeps the order of its calls', () => {
    const root = call({}, call({}, at(9, storage(A, 1, 5))), call({}, at(2, storage(A, 1, 6))));
    expect(net([transaction({ type: 200 }, root)], { ver: 3 })).toEqual({ 'A slot 1': 6 });
  });
});

test('map_state_changes lists each persisted change in order, with its transaction and both values', () => {
  const steps = [
    call({}, storage(A, 1, 4, 3)),
    succeeded(call({}, storage(A, 1, 5, 4)), call({ reverted: true }, storage(A, 1, 9, 5)), nonce(A, 1, 2)),
    succeeded(destruction(A), code(B, '0x61', '0x60')),
    balance(B, 7, 8, Reason.WITHDRAWAL),
  ];
  const { number, changes } = plain.stateChanges(encodeBlock({ number: 5, steps, timestamp: BEFORE_CANCUN }));
  const rows = changes.map((change) => [
    ...[change.kind, toHex(change.address), change.origin, change.transactionIndex, change.ordinal],
    ...[toBigInt(change.oldValue), toBigInt(change.newValue)],
  ]);
  expect(number).toBe(5);
  expect(rows).toEqual([
    [Kind.STORAGE, A, Origin.SYSTEM_CALL, undefined, 2n, 3n, 4n],
    [Kind.STORAGE, A, Origin.TRANSACTION, 0, 7n, 4n, 5n],
    [Kind.NONCE, A, Origin.TRANSACTION, 0, 12n, 1n, 2n],
    [Kind.CODE, B, Origin.TRANSACTION, 1, 19n, 0x60n, 0x61n],
    [Kind.DELETION, A, Origin.TRANSACTION, 1, 21n, 0n, 0n],
    [Kind.BALANCE, B, Origin.BLOCK, undefined, 22n, 7n, 8n],
  ]);
  expect([toHex(changes[1].slot), toHex(changes[1].transactionHash)]).toEqual([word(1), word(0x7000)]);
  expect(changes[5].reason).toBe(Reason.WITHDRAWAL);
});
