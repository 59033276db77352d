// Engines and sessions on a state that is all at hand.
import { EMPTY_ROOT, keccak, padWord, ZERO_HASH } from '../../src/chain/hex.js';
import { standardPrecompiles } from '../../src/chain/rules/forks.js';
import { attempt } from '../../src/evm/attempt.js';
import { compile } from '../../src/evm/compiler/compile.js';
import { Engine } from '../../src/evm/engine/engine.js';
import { Reads } from '../../src/evm/reads.js';
import { Session } from '../../src/evm/session.js';

export const AS_IN_A_BLOCK = { nonce: true, baseFee: true, gasCap: true, wallet: true };
const PATIENT = { tick() {}, beforeLongWork() {} };

/** Gives one engine until that is spent. */
function renewed(compiler) {
  let engine;
  return () => {
    if (!engine || engine.isSpent) engine = new Engine(compiler);
    return engine;
  };
}

export const interpreting = () => renewed(undefined);

/**
 * An engine that compiles all code once it has run. `settled` waits for that, and throws what the compiler has thrown,
 * which the engine would only answer by interpreting. `tamper` may change each job first.
 */
export function compiling(tamper = (job) => job) {
  const failures = [];
  const engine = renewed({
    patience: 1,
    async compile(job) {
      try {
        return compile(tamper(job));
      } catch (error) {
        failures.push(error);
        throw error;
      }
    },
  });
  async function settled({ code }) {
    await code.idle;
    if (failures.length > 0) throw failures.pop();
  }
  return { engine, settled };
}

export const storageOf = ({ storage = {} }) =>
  new Map(Object.entries(storage).flatMap(([slot, value]) => (BigInt(value) ? [[padWord(slot), padWord(value)]] : [])));

let lastId = 1e9;

function sourceOf(pre) {
  const storages = new Map(Object.entries(pre).map(([address, account]) => [address, storageOf(account)]));
  return {
    id: ++lastId,
    peek({ address, slot, block }) {
      if (block !== undefined) return keccak(Buffer.from(String(block)));
      if (slot) return storages.get(address).get(slot) ?? ZERO_HASH;
      const { nonce = 0, balance = 0, code = '0x' } = pre[address] ?? {};
      const storageRoot = storages.get(address)?.size ? ZERO_HASH : EMPTY_ROOT;
      return { nonce: BigInt(nonce), balance: BigInt(balance), code, storageRoot, isComplete: false };
    },
  };
}

/** `accounts` has `{ nonce, balance, code, storage }` by address. All others are empty. */
export const sessionOn = (engine, accounts, rules) =>
  new Session(engine, new Reads(sourceOf(accounts)), PATIENT, rules);

/** Runs a job as the product does, with nothing at hand. The account `lacking` cannot be read. */
export async function attemptCold(engine, accounts, lacking, rules, job) {
  const { id, peek } = sourceOf(accounts);
  const answer = (question) => (question.address === lacking ? { error: lacking } : { value: peek(question) });
  const reads = new Reads({ id, load: async (questions) => questions.map(answer) });
  for (;;) {
    const outcome = attempt(engine, reads, { ...rules, alternatives: [] }, job, false);
    if (outcome !== 'pending') return outcome;
    await reads.load();
  }
}

/** The rules of a chain that adds nothing to Ethereum's. */
export function plainRules(chainId, fork, header) {
  const precompiles = standardPrecompiles(fork);
  return { chainId, header, fork, precompiles, native: [], listedPrecompiles: [], unlisted: {}, quirks: {} };
}
