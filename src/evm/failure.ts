import { Status } from './engine/codes.js';
import { OPCODES, STACK_LIMIT } from './engine/opcodes.js';
import type { Session } from './session.js';

const WORDS: Record<number, string> = {
  [Status.Revert]: 'execution reverted',
  [Status.TooDeep]: 'max call depth exceeded',
  [Status.LowBalance]: 'insufficient balance for transfer',
  [Status.NonceOverflow]: 'nonce uint64 overflow',
  [Status.OutOfGas]: 'out of gas',
  [Status.GasOverflow]: 'gas uint64 overflow',
  [Status.BadJump]: 'invalid jump destination',
  [Status.StaticWrite]: 'write protection',
  [Status.PastReturnData]: 'return data out of bounds',
  [Status.Collision]: 'contract address collision',
  [Status.CodeTooLarge]: 'max code size exceeded',
  [Status.InitCodeTooLarge]: 'max initcode size exceeded',
  [Status.CodeOutOfGas]: 'contract creation code storage out of gas',
  [Status.EfCode]: 'invalid code: must not begin with 0xef',
  [Status.AtCoinbase]: 'coinbase address cannot be used as contract address',
  [Status.BadPrecompileInput]: 'invalid input to a precompile',
};

/** Why the frame that ended last has failed, in geth's words. */
export function describeFailure(session: Session, status: number): string {
  const fault = session.engine.runtime.lastFault();
  const [byte, depth] = [fault & 0xff, fault >> 8];
  const { name = byte === 0xfe ? 'INVALID' : `opcode 0x${byte.toString(16)} not defined`, inputs } =
    OPCODES.get(byte) ?? {};
  if (status === Status.BadOpcode) return `invalid opcode: ${name}`;
  if (status === Status.Underflow) return `stack underflow (${depth} <=> ${inputs})`;
  if (status === Status.Overflow) return `stack limit reached ${depth} (${STACK_LIMIT - 1})`;
  return WORDS[status] as string;
}
