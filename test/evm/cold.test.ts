// What happens to a call while the engine is given state and code that it has not seen.
import { expect, test } from 'vitest';
import { callOn } from '../../src/evm/direct-call.js';
import { address, word } from '../support/model-chain.js';
import { bareView, TARGET } from './blocks.js';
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
