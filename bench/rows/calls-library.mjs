// Our side is `await state.call(...)`, with hex text in and out. revm's is its `transact` on parsed input, in a loop.
import assert from 'node:assert/strict';
import { attempt } from '../../dist/evm/attempt.js';
import { parseCall } from '../../dist/evm/call-params.js';
import { BUDGET, Engine } from '../../dist/evm/engine/engine.js';
import { threadEngine } from '../../dist/evm/engine/thread-engine.js';
import { Reads } from '../../dist/evm/reads.js';
import { ViewSource } from '../../dist/evm/view-source.js';
import { openState } from '../../dist/index.js';
import { openTarget } from '../../dist/library/target.js';
import { geometricMean, inTurn, median, secondsOf } from '../harness.mjs';
import { addPools } from '../market.mjs';
import { hasPeer, runPeer } from '../peers.mjs';

const ROUND_SECONDS = 0.2;
const WARM_UP_ROUNDS = 4;
const LARGE_GAS = 50_000;
const MANY_CALLS = 10_000;
const POOLS = 1000;

async function microsOf(call) {
  const started = performance.now();
  let count = 0;
  for (; performance.now() - started < 1000 * ROUND_SECONDS; count += 16) for (let n = 0; n < 16; n++) await call();
  return (1000 * (performance.now() - started)) / count;
}

/** Like `state.call`, on an engine that has no compiler. */
async function interpreterOn(checkpoints) {
  const { provider, close } = await openTarget({ checkpoints, id: 'latest', purpose: 'bench' }, {});
  const [source, engine] = [ViewSource.of(provider.latest().view), new Engine()];
  const prepare = (request) => {
    const job = { name: 'call', input: parseCall(request) };
    const run = (reads = new Reads(source)) => {
      const outcome = attempt(engine, reads, source.rules, job, false);
      return outcome === 'pending' ? reads.load().then(() => run(reads)) : outcome.value;
    };
    return run;
  };
  return { prepare, close };
}

async function timeThreads(state, quote, runs) {
  const quotes = Array(MANY_CALLS).fill(quote);
  const expected = await state.call(quote);
  for (let round = 0; round < WARM_UP_ROUNDS; round++)
    assert.deepEqual((await state.callMany(quotes)).at(-1), expected);
  const perSecond = async (work) => MANY_CALLS / (await secondsOf(work));
  const { one_per_second, many_per_second } = await inTurn(2 * runs + 1, {
    one_per_second: () =>
      perSecond(async () => {
        for (const call of quotes) await state.call(call);
      }),
    many_per_second: () => perSecond(() => state.callMany(quotes)),
  });
  return { ratio: many_per_second / one_per_second, many_per_second, one_per_second };
}

export async function timeInProcess(bench, { calls, untuned, job, quote }, runs, note) {
  const [state, interpreter] = await Promise.all([
    openState('latest', { home: bench.home }),
    interpreterOn(bench.store),
  ]);
  const cases = Object.entries(calls).map(([name, request]) => ({
    name,
    sides: { ours: () => state.call(request), interpreted: interpreter.prepare(request) },
    micros: { ours: [], interpreted: [], revm: [] },
  }));
  for (let round = -WARM_UP_ROUNDS; round < 2 * runs + 1 && hasPeer('revm-call'); round++) {
    const peer = round < 0 ? [] : await runPeer('revm-call', job, ROUND_SECONDS);
    for (const [at, entry] of cases.entries()) {
      for (const [side, call] of Object.entries(entry.sides)) {
        const [micros, { data, gasUsed }] = [await microsOf(call), await call()];
        if (round < 0) continue;
        assert.deepEqual([data, Number(gasUsed)], [peer[at].data, peer[at].gasUsed], `${entry.name} differs from revm`);
        entry.micros[side].push(micros);
        entry.gas = Number(gasUsed);
      }
      if (round >= 0) entry.micros.revm.push(peer[at].micros);
    }
  }
  const many = await timeThreads(state, quote, runs);
  await Promise.all([state.close(), interpreter.close()]);

  const timed = cases.map(({ name, gas, micros }) => {
    const [ours, interpreted, revm] = Object.values(micros).map(median);
    if (revm) note(`${name}, ${gas} gas: ${[ours, interpreted, revm].map((n) => n.toPrecision(3)).join(' / ')} µs`);
    return { name, gas, compiled: revm / ours, interpreted: revm / interpreted };
  });
  const meanOf = (side, list = timed) => geometricMean(list.map((entry) => entry[side]));
  const held = timed.filter(({ name }) => untuned.includes(name));
  return {
    call: { ratio: meanOf('compiled'), untuned: meanOf('compiled', held) },
    'call-worst': { ratio: Math.min(...timed.map(({ gas, compiled }) => (gas <= LARGE_GAS ? Infinity : compiled))) },
    interpreter: { ratio: meanOf('interpreted'), untuned: meanOf('interpreted', held) },
    'call-many': many,
  };
}

/** One pool is called until its code is compiled, and then all of them are. */
export async function timeFactory(bench, geth, v3Factory, track) {
  const calls = await addPools(geth, v3Factory, POOLS);
  await track(calls.map(({ to }) => to));
  const [state, engine] = [await openState('latest', { home: bench.home }), threadEngine()];
  const expected = await geth.call('eth_call', calls.at(-1), 'latest');
  const compilationsAfter = async (list) => {
    for (let n = 0; n < 200 * POOLS; n++) assert.equal((await state.call(list[n % list.length])).data, expected);
    await engine.code.idle;
    return engine.code.compilations;
  };
  const [first, all] = [await compilationsAfter(calls.slice(0, 1)), await compilationsAfter(calls)];
  await state.close();
  assert.equal(threadEngine(), engine, 'The engine ran out of memory');
  const code_megabytes = engine.runtime.codeBytes() / 1e6;
  return {
    'factory-compilations': { ratio: 1 + all - first },
    'factory-memory': { ratio: (1e6 * code_megabytes) / BUDGET.code, code_megabytes },
  };
}
