// What happens to a call while the engine is given state and code that it has not seen.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { rulesOf } from '../../src/chain/rules/fork-rules.js';
import { attempt } from '../../src/evm/attempt.js';
import { parseCall } from '../../src/evm/call-params.js';
import { compile } from '../../src/evm/compiler/compile.js';
import { callOn } from '../../src/evm/direct-call.js';
import { BUDGET, Engine } from '../../src/evm/engine/engine.js';
import { Reads } from '../../src/evm/reads.js';
import { ViewSource } from '../../src/evm/view-source.js';
import { address, word } from '../support/model-chain.js';
import { bareView, TARGET } from './blocks.js';
import { attemptCold } from './engines.js';
import { assemble } from './random-code.js';

test.each(['BALANCE', 'EXTCODESIZE', 'EXTCODEHASH'])('return data outlasts %s of a new contract', async (opcode) => {
  const other = address(0xabcdef);
  const echo = [42n, 0n, 'MSTORE', 0n, 0n, 32n, 0n, 4n, 'GAS', 'STATICCALL'];
  const reply = [32n, 0n, 32n, 'RETURNDATACOPY', 32n, 32n, 'RETURN'];
  const codes = {
    [TARGET]: assemble([echo, BigInt(other), opcode, reply]),
    [other]: `0x${Buffer.from(opcode).toString('hex')}`,
  };
  expect((await callOn(bareView({ codes }), { to: TARGET })).data).toBe(word(42));
});

/** How many tries a call takes on a thread with other work, until it is sent to one of its own. */
async function triesUntilSlow(parts, engine) {
  const pairing = [0n, 0n, 192n, 0n, 8n, 'GAS', 'STATICCALL'];
  const view = bareView({ codes: { [TARGET]: assemble([parts, pairing]) } });
  const [reads, rules] = [new Reads(ViewSource.of(view)), rulesOf(view)];
  const job = { name: 'call', input: parseCall({ to: TARGET }) };
  for (let tries = 1; tries < 100; tries++) {
    const outcome = attempt(engine(), reads, rules, job, true);
    if (outcome === 'slow') return tries;
    expect(outcome).toBe('pending');
    await reads.load();
  }
  return Infinity;
}

test('reading a block hash does not keep a slow call from its thread', async () => {
  const engine = new Engine();
  expect(await triesUntilSlow([1n, 'NUMBER', 'SUB', 'BLOCKHASH'], () => engine)).toBe(3);
});

test('a slow call gets its thread even if the cache is lost before each try', async () => {
  const engine = new Engine();
  const emptied = () => {
    engine.runtime.clearCache();
    return engine;
  };
  expect(await triesUntilSlow([], emptied)).toBeLessThan(20);
});

test('compilations that are still queued do not go past the budget', async () => {
  const size = BUDGET.compiled / 2 + 1;
  const engine = new Engine({ patience: 1, compile: async (job) => ({ ...compile(job), size }) });
  const callees = [1n, 2n, 3n, 4n].map((at) => 0xabc000n + at);
  const accounts = Object.fromEntries(callees.map((at) => [address(at), { code: assemble([at]) }]));
  accounts[TARGET] = { code: assemble(callees.map((at) => [0n, 0n, 0n, 0n, at, 'GAS', 'STATICCALL'])) };
  const job = { name: 'call', input: parseCall({ to: TARGET }) };
  expect(await attemptCold(engine, accounts, undefined, rulesOf(bareView()), job)).toHaveProperty('value');
  await engine.code.idle;
  expect(engine.code.compilations).toBe(2);
});

test('a process does not stay for the compilations that it has queued', async () => {
  const module = new URL('../../dist/evm/engine/thread-engine.js', import.meta.url);
  const script = `
    const { code, runtime } = (await import('${module}')).threadEngine();
    for (let length = 1; length <= 100; length++)
      code.onHot(runtime.addTemplate(code.add('0x' + '5b'.repeat(length)), 0), 'osaka', () => false);
    process.on('exit', () => console.log(code.compilations));
  `;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script]);
  expect(Number.parseInt(stdout, 10)).toBeLessThan(100);
});
