// Blocks of random transactions on random contracts, run by a node's eth_simulateV1 and by the engine.
import { privateKeyToAccount } from 'viem/accounts';
import { expect } from 'vitest';
import { reaches } from '../../src/chain/rules/forks.js';
import { parseCall } from '../../src/evm/call-params.js';
import { Status } from '../../src/evm/engine/codes.js';
import { OPCODES } from '../../src/evm/engine/opcodes.js';
import { describeFailure } from '../../src/evm/failure.js';
import { logsOf, transact } from '../../src/evm/transaction.js';
import { randomSource } from '../fuzz/fuzz.js';
import { address, quantity, word } from '../support/hex.mjs';
import { AS_IN_A_BLOCK, attemptCold, compiling, interpreting, sessionOn } from './engines.js';
import { assemble, edgeWord, randomContract, randomCreation } from './random-code.js';

const CONTRACTS = [1, 2, 3].map((n) => address(0xc0de00 + n));
const [TWIN, DELEGATOR, FUNDED, ABSENT, OTHER_ABSENT, COINBASE, OBSERVER] = [1, 2, 3, 4, 5, 6, 7].map((n) =>
  address(0xaa0000 + n),
);
const SIGNERS = [1, 2, 3].map((n) => privateKeyToAccount(word(n)));
const [SENDER, NEWCOMER, SIGNED_BEFORE] = SIGNERS.map((signer) => signer.address.toLowerCase());
const PRECOMPILES = [2, 4, 6].map(address);
const ACCOUNTS = [...CONTRACTS, TWIN, DELEGATOR, FUNDED, ABSENT, OTHER_ABSENT, SENDER, NEWCOMER, SIGNED_BEFORE];
const ADDRESSES = [...ACCOUNTS, ...PRECOMPILES];
const SINCE = new Map([...OPCODES.values()].map(({ name, since }) => [name, since]));
/** BSC pays its fees here. */
const SYSTEM = address(2n ** 160n - 2n);

/** Returns the hash of every account's balance and code hash. */
const OBSERVING = assemble([
  [...ADDRESSES, COINBASE, SYSTEM].flatMap((at) =>
    ['BALANCE', 'EXTCODEHASH'].map((name) => [BigInt(at), name, 'MSIZE', 'MSTORE']),
  ),
  ['MSIZE', 0n, 'KECCAK256', 0n, 'MSTORE', 32n, 0n, 'RETURN'],
]);

const signed = new Map();

async function authorization({ pick }, chain) {
  const fields = [
    pick([0, 1, 1, 2]),
    pick([0, chain, chain, 5]),
    pick([CONTRACTS[0], CONTRACTS[2], address(0)]),
    pick([0, 0, 1, 1, 2]),
  ];
  const [signer, chainId, delegate, nonce] = fields;
  if (!signed.has(`${fields}`))
    signed.set(`${fields}`, SIGNERS[signer].signAuthorization({ chainId, address: delegate, nonce }));
  const { r, s, yParity } = await signed.get(`${fields}`);
  const numbers = Object.entries({ chainId, nonce, yParity, r, s }).map(([name, value]) => [
    name,
    quantity(BigInt(value)),
  ]);
  return { address: delegate, ...Object.fromEntries(numbers) };
}

function randomAccounts(random, options) {
  const { below, pick, list } = random;
  const storage = () => Object.fromEntries(list(below(4), () => [word(below(4)), word(1 + below(2))]));
  const contract = (code) => ({
    code,
    nonce: '0x1',
    balance: pick(['0x0', '0x9', '0xffffffffff']),
    storage: storage(),
  });
  const delegating = (to) => (reaches(options.fork, 'prague') ? contract(`0xef0100${to.slice(2)}`) : { nonce: '0x1' });
  const sources = CONTRACTS.map((_, at) => randomContract(random, { ...options, callees: CONTRACTS.slice(at + 1) }));
  return {
    ...Object.fromEntries(CONTRACTS.map((at, index) => [at, contract(assemble(sources[index]))])),
    // It differs from the first contract only in the operands of PUSH32, so the two share their compiled code.
    [TWIN]: contract(assemble(sources[0], () => edgeWord(random))),
    [DELEGATOR]: delegating(pick([...CONTRACTS, CONTRACTS[2], SIGNED_BEFORE, PRECOMPILES[0], ABSENT])),
    [SIGNED_BEFORE]: delegating(CONTRACTS[2]),
    [FUNDED]: { balance: '0x1' },
    [SENDER]: { balance: quantity(10n ** 20n) },
    [OBSERVER]: { code: OBSERVING },
  };
}

async function randomCall(random, options) {
  const { below, pick, list } = random;
  const { fork, chainId, validation } = options;
  const large = fork === 'amsterdam' ? 2 ** 24 + pick([below(400_000), 2_000_000]) : 3_000_000;
  const call = {
    from: SENDER,
    to: below(5) ? pick([CONTRACTS[0], CONTRACTS[0], TWIN, ...CONTRACTS]) : pick([...ACCOUNTS, PRECOMPILES[0]]),
    input: `0x${list(pick([4, 4, 4, 1, 0]), () => word(edgeWord(random)).slice(2)).join('')}`,
    value: pick(['0x0', '0x0', '0x5']),
    ...((validation || below(2)) && { maxFeePerGas: '0x9', maxPriorityFeePerGas: pick(['0x0', '0x1', '0x9']) }),
  };
  let least = 33_000;
  if (below(12) === 0) {
    Object.assign(call, { to: undefined, input: assemble(randomCreation(random, { ...options, callees: CONTRACTS })) });
    least = 54_000 + 32 * call.input.length;
  } else if (reaches(fork, 'prague') && below(5) === 0) {
    call.authorizationList = await Promise.all(list(1 + below(3), () => authorization(random, chainId)));
    least += 25_000 * call.authorizationList.length;
  }
  if (below(6) === 0) {
    call.accessList = list(1 + below(2), () => ({ address: pick(ADDRESSES), storageKeys: list(below(3), word) }));
    least += 12_500 * call.accessList.length;
  }
  const spare = pick([below(3000), below(40_000), below(400_000), 1_000_000, 1_000_000, 2_000_000]);
  return { ...call, gas: quantity(below(8) === 0 ? large : least + spare) };
}

async function randomBlock(seed, { fork, chainId }) {
  const random = randomSource(seed);
  const has = (name) => reaches(fork, SINCE.get(name));
  const validation = random.below(2) === 0;
  const options = { fork, chainId, validation, has, addresses: ADDRESSES, effects: random.below(4) };
  const accounts = randomAccounts(random, options);
  const calls = [];
  while (calls.length < 6) calls.push(await randomCall(random, options));
  calls.push({ from: SENDER, to: OBSERVER, gas: '0x40000', maxFeePerGas: '0x9' });
  return { accounts, calls, validation };
}

function simulate(node, { accounts, calls, validation }) {
  const stateOverrides = Object.fromEntries(
    Object.entries(accounts).map(([at, { storage = {}, ...fields }]) => [at, { ...fields, state: storage }]),
  );
  const blockOverrides = { feeRecipient: COINBASE, baseFeePerGas: validation ? '0x7' : '0x0', gasLimit: '0x40000000' };
  return node.call(
    'eth_simulateV1',
    { blockStateCalls: [{ blockOverrides, stateOverrides, calls }], validation },
    'latest',
  );
}

/** One opcode can fail for both reasons of a pair, with the same effect. Which of them it names is up to the client. */
const ALIKE = {
  'gas uint64 overflow': 'out of gas',
  'max code size exceeded': 'contract creation code storage out of gas',
};

/** A failure's first words. The rest gives details that differ between releases of geth. */
function gist(message) {
  const words = /^[^:(]+/.exec(message)[0].trim();
  return ALIKE[words] ?? words;
}

const resultOfNode = ({ error, returnData, gasUsed, maxUsedGas, logs }) => ({
  ending: error ? gist(error.message) : 'success',
  output: error?.data ?? returnData,
  gasUsed: BigInt(gasUsed),
  ...(maxUsedGas && { peakGas: BigInt(maxUsedGas) }),
  logs: logs.map(({ address, topics, data }) => ({ address, topics, data })),
});

function resultsOn(engine, { accounts, calls, validation }, rules) {
  const session = sessionOn(engine, accounts, rules);
  return calls.map((call) => {
    const { status, output, gasUsed, peakGas } = transact(session, parseCall(call), validation ? AS_IN_A_BLOCK : {});
    const ending = status === Status.Success ? 'success' : gist(describeFailure(session, status));
    return { ending, output, gasUsed, peakGas, logs: logsOf(session) };
  });
}

/** Where state is loaded on a miss and one account is untracked, a call still gives the node's result, or names that account. */
async function expectRightOrRefused(engine, { accounts, calls: [call] }, lacking, rules, expected, seed) {
  const { ending, output, gasUsed, logs } = expected;
  const outcome = await attemptCold(engine, accounts, lacking, rules, { name: 'call', input: parseCall(call) });
  const results = { success: { data: output, gasUsed, logs }, 'execution reverted': output };
  const found = outcome.error ? gist(outcome.error.message) : outcome;
  const right = ending in results ? { value: results[ending] } : ending;
  expect(found, `"${seed}", without ${lacking}`).toEqual(outcome.failures ? { failures: [lacking] } : right);
}

/**
 * Expects the node's results for `count` blocks, from the interpreter and from compiled code. `chain` has `fork`,
 * `chainId`, and `rulesOf` a header. Gives how often each ending was seen.
 */
export async function expectAgreement(node, chain, count, { compiler = compiling(), first = 0 } = {}) {
  const interpreter = interpreting();
  const balances = await Promise.all(PRECOMPILES.map((at) => node.call('eth_getBalance', at, 'latest')));
  const funded = Object.fromEntries(PRECOMPILES.map((at, index) => [at, { balance: balances[index] }]));
  const endings = {};
  for (let index = first; index < first + count; index++) {
    const seed = `${chain.fork} ${index}`;
    const drawn = await randomBlock(seed, chain);
    const [{ calls, ...header }] = await simulate(node, drawn);
    const block = { ...drawn, accounts: { ...drawn.accounts, ...funded } };
    const [expected, rules] = [calls.map(resultOfNode), chain.rulesOf(header)];
    const agrees = (engine, length, how) => {
      const results = resultsOn(engine, { ...block, calls: block.calls.slice(0, length) }, rules);
      expect(results, `"${seed}", ${how}`).toMatchObject(expected.slice(0, length));
    };
    agrees(interpreter(), calls.length, 'interpreted');
    // Code that is compiled for the first call's branches then meets the others, and is compiled again.
    const engine = compiler.engine();
    for (const [round, length] of [1, calls.length, calls.length].entries()) {
      agrees(engine, length, `after ${round} compilations`);
      if (round < 2) await compiler.settled(engine);
    }
    if (!block.validation)
      await expectRightOrRefused(engine, block, ACCOUNTS[index % ACCOUNTS.length], rules, expected[0], seed);
    for (const { ending } of expected.slice(0, -1)) endings[ending] = (endings[ending] ?? 0) + 1;
  }
  return endings;
}
