import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SCALE } from '../fuzz/fuzz.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { compiling, plainRules } from './engines.js';
import { expectAgreement } from './random-blocks.js';

const BLOCKS = { amsterdam: 50, osaka: 30, shanghai: 10 };

describe.skipIf(!hasGeth).each(Object.entries(BLOCKS))('random programs on %s', (fork, count) => {
  const chain = { fork, chainId: 1337, rulesOf: (header) => plainRules(1337, fork, header) };
  let geth;

  beforeAll(async () => {
    geth = await startGeth({ fork, args: ['--rpc.gascap=0'] });
  });
  afterAll(() => geth?.close());

  test("give geth's output, gas and logs, interpreted and compiled", { timeout: 180_000 * SCALE }, async () => {
    const endings = await expectAgreement(geth, chain, count * SCALE);
    expect(Object.keys(endings)).toEqual(expect.arrayContaining(['success', 'execution reverted', 'out of gas']));
    expect(endings.success).toBeGreaterThan(endings['out of gas']);
  });

  test('show a compiler that takes ADD for SUB, so compiled code does run', async () => {
    const compiler = compiling((job) => ({ ...job, code: job.code.map((byte) => (byte === 0x01 ? 0x03 : byte)) }));
    await expect(expectAgreement(geth, chain, count, { compiler })).rejects.toThrow(/after [12] compilations/);
  });
});
