import { describe, expect, test } from 'vitest';
import { corpusPath, hasCorpus } from '../support/corpus.js';
import { seeded } from '../support/seeded.mjs';
import { compiling, interpreting } from './engines.js';
import { check, stateTestFiles, stateTests } from './state-tests.js';

const FOLDER = corpusPath('evm-state-tests');
/** One test in so many is run, by the interpreter and by the compiler. A test has a case for each fork and input. */
const SHARES = { sample: [20, 40], interpreter: [1, 40], all: [1, 1] };
const { STATE_TESTS = 'sample' } = process.env;
if (!SHARES[STATE_TESTS]) throw new Error(`Set STATE_TESTS to one of ${Object.keys(SHARES).join(', ')}.`);
const [interpreted, compiled] = SHARES[STATE_TESTS];

describe.skipIf(!hasCorpus)('the official state tests', () => {
  test('pass in the interpreter, and again once their code is compiled', { timeout: 1_800_000 }, async () => {
    const [interpreter, compiler] = [interpreting(), compiling()];
    const counts = { interpreted: 0, compiled: 0, compilations: 0 };
    const problems = [];
    const run = (engine, each, how) => {
      const problem = check(engine, each);
      if (problem) problems.push(`${each.name}, ${how}: ${problem}`);
    };
    for (const file of stateTestFiles(FOLDER)) {
      const { below } = seeded(file);
      for (const each of stateTests(FOLDER, file, () => below(interpreted) === 0)) {
        run(interpreter(), each, 'interpreted');
        counts.interpreted++;
        if (below(compiled / interpreted) > 0) continue;
        const engine = compiler.engine();
        const before = engine.code.compilations;
        run(engine, each, 'before its compilation');
        await compiler.settled(engine);
        run(engine, each, 'compiled');
        counts.compiled++;
        counts.compilations += engine.code.compilations - before;
      }
    }
    if (STATE_TESTS === 'all') console.log(counts);
    expect(problems).toEqual([]);
    expect(counts.interpreted).toBeGreaterThan(20_000 / interpreted);
    expect(counts.compilations).toBeGreaterThan(3000 / compiled);
  });
});
