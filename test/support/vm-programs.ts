// Random EVM programs, as hex without 0x. A contract runs the branch whose number is the size of its call data, and a
// branch calls only lower ones, so every program ends long before its gas does.

const OP = {
  STOP: '00',
  EQ: '14',
  ADDRESS: '30',
  CALLER: '33',
  CALLVALUE: '34',
  CALLDATASIZE: '36',
  COINBASE: '41',
  NUMBER: '43',
  SELFBALANCE: '47',
  POP: '50',
  MSTORE: '52',
  SSTORE: '55',
  JUMPI: '57',
  GAS: '5a',
  JUMPDEST: '5b',
  DUP6: '85',
  CREATE: 'f0',
  CALL: 'f1',
  CALLCODE: 'f2',
  RETURN: 'f3',
  DELEGATECALL: 'f4',
  CREATE2: 'f5',
  STATICCALL: 'fa',
  REVERT: 'fd',
  INVALID: 'fe',
  SELFDESTRUCT: 'ff',
};
export const BRANCHES = 4;
/** The branch on which a mortal contract self-destructs. */
export const FATAL_BRANCH = 1;

function push(value, width = Math.ceil(BigInt(value).toString(16).length / 2)) {
  const digits = BigInt(value).toString(16);
  return (0x5f + width).toString(16) + digits.padStart(2 * width, '0');
}

/** Copies code to the start of memory, and leaves its size and offset on the stack. */
function inMemory(code) {
  const words = (code.match(/.{1,64}/g) ?? []).map((word) => word.padEnd(64, '0'));
  const stores = words.map((word, at) => push(`0x${word}`, 32) + push(32 * at) + OP.MSTORE);
  return stores.join('') + push(code.length / 2) + push(0);
}

export function contract(branches) {
  const TEST_BYTES = 8;
  let start = branches.length * TEST_BYTES + 1;
  const tests = branches.map((body, number) => {
    const test = OP.CALLDATASIZE + push(number) + OP.EQ + push(start, 2) + OP.JUMPI;
    start += 1 + body.length / 2;
    return test;
  });
  return tests.join('') + OP.STOP + branches.map((body) => OP.JUMPDEST + body).join('');
}

export const deploy = (code) => inMemory(code) + OP.RETURN;

/** A contract whose branch n makes the nth of these creations with CREATE2 and the salt 0, always at one address. */
export const factory = (inits) =>
  contract(inits.map((init) => push(0) + inMemory(init) + OP.CALLVALUE + OP.CREATE2 + OP.STOP));

/** Writes programs that call and pay `accounts`, a list that may grow meanwhile. */
export function programWriter({ below, pick }, accounts) {
  const oneOf = (...makers) => pick(makers)();
  const some = (most, make) => Array.from({ length: 1 + below(most) }, make).join('');
  const account = () => pick([OP.ADDRESS, OP.CALLER, OP.COINBASE, ...Array(9)]) ?? push(pick(accounts));
  const wei = () => pick([push(0), push(0), push(0), push(1 + below(99)), push(1), OP.SELFBALANCE, push(2n ** 99n)]);
  const slot = () => pick([OP.NUMBER, OP.CALLER, push(2n ** 256n - 1n), ...Array(7)]) ?? push(below(4));
  const value = () =>
    pick([push(0), push(0), OP.GAS, OP.NUMBER, push((1n + BigInt(below(255))) << BigInt(below(249)))]);
  const store = () => value() + slot() + OP.SSTORE;
  const selfDestruct = () => pick([OP.ADDRESS, account(), account(), account()]) + OP.SELFDESTRUCT;
  const revert = () => push(0) + push(0) + OP.REVERT;
  const burnGas = () => push(0) + push(2 ** 31) + OP.MSTORE;
  const ending = (usual) =>
    below(3) > 0 ? usual() : oneOf(revert, revert, burnGas, () => OP.INVALID, selfDestruct, selfDestruct);

  const callData = (branch) => push(0) + push(0) + push(branch) + push(0);
  const gas = () => push(pick([2300, 30_000, 400_000, 400_000, 400_000]));
  function call(rank) {
    const op = pick([OP.CALL, OP.CALL, OP.CALL, OP.CALL, OP.DELEGATECALL, OP.DELEGATECALL, OP.CALLCODE, OP.STATICCALL]);
    const paid = op === OP.CALL || op === OP.CALLCODE ? wei() : '';
    return callData(below(rank)) + paid + account() + gas() + op + OP.POP;
  }

  const mortal = () => contract([some(2, store) + OP.STOP, store() + selfDestruct()]);
  function create() {
    const init = store() + ending(() => deploy(pick([mortal(), mortal(), mortal(), '', 'ef'])));
    const made = below(2) ? inMemory(init) + wei() + OP.CREATE : push(below(2)) + inMemory(init) + wei() + OP.CREATE2;
    const visit = () => callData(below(2)) + wei() + OP.DUP6 + gas() + OP.CALL + OP.POP;
    return made + some(2, visit) + OP.POP;
  }

  const steps = (rank) => some(4, () => (rank === 0 ? store : pick([store, store, call, call, call, create]))(rank));
  const runtime = () => contract(Array.from({ length: BRANCHES }, (_, rank) => steps(rank) + ending(() => OP.STOP)));
  return {
    runtime,
    /** Creation code that always succeeds. It writes another slot in each block, so a former life's slots would show. */
    mortalInit: () => store() + OP.GAS + OP.NUMBER + OP.SSTORE + deploy(mortal()),
    /** The code of a creation transaction. */
    init: () => steps(BRANCHES) + steps(BRANCHES) + ending(() => deploy(oneOf(runtime, mortal))),
  };
}
