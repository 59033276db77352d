import type { Common } from '@ethereumjs/common';
import { type EVMOpts, getOpcodesForHF } from '@ethereumjs/evm';
import { type Address, addressAt, toAddress } from '../chain/hex.js';
import type { CallState } from './call-state.js';
import { WITHOUT_EOF } from './without-eof.js';

/** Runs before an opcode. `word(0)` is the top of the stack, and `self` the executing account. */
type Observer = (word: (depth: number) => bigint, self: Address) => Promise<void>;

/**
 * The opcodes that let a contract observe a balance, a nonce or an account's emptiness, each made to require it
 * first. Code and storage are required where the state gives them out. `onCall` sees the target of each call.
 */
export function observingOpcodes(
  common: Common,
  state: CallState,
  onCall: (target: Address, opcode: string) => Promise<void>,
): EVMOpts['customOpcodes'] {
  const spend = async (self: Address, value: bigint): Promise<void> => {
    if (value > 0n) await state.require(self, 'balance');
  };
  const observers: Record<string, Observer> = {
    BALANCE: (word) => state.require(toAddress(word(0)), 'balance'),
    SELFBALANCE: (_, self) => state.require(self, 'balance'),
    EXTCODEHASH: (word) => state.requireEmptiness(toAddress(word(0))),
    async CREATE(word, self) {
      await spend(self, word(0));
      await state.require(self, 'nonce');
    },
    CREATE2: (word, self) => spend(self, word(0)),
    async CALL(word, self) {
      await onCall(toAddress(word(1)), 'CALL');
      await spend(self, word(2));
      if (word(2) > 0n) await state.requireEmptiness(toAddress(word(1)));
    },
    async CALLCODE(word, self) {
      await onCall(toAddress(word(1)), 'CALLCODE');
      await spend(self, word(2));
    },
    DELEGATECALL: (word) => onCall(toAddress(word(1)), 'DELEGATECALL'),
    STATICCALL: (word) => onCall(toAddress(word(1)), 'STATICCALL'),
    async SELFDESTRUCT(word, self) {
      await state.require(self, 'balance');
      if (state.account(self).balance > 0n) await state.requireEmptiness(toAddress(word(0)));
    },
  };
  const { opcodes, handlers, dynamicGasHandlers } = getOpcodesForHF(common);
  return [...opcodes].flatMap(([opcode, { name, fee, dynamicGas }]): NonNullable<EVMOpts['customOpcodes']> => {
    const [observe, logicFunction] = [observers[name], WITHOUT_EOF[name] ?? handlers.get(opcode)];
    if (!(observe || WITHOUT_EOF[name]) || !logicFunction) return [];
    const price = dynamicGas ? dynamicGasHandlers.get(opcode) : undefined;
    return [
      {
        opcode,
        opcodeName: name,
        baseFee: fee,
        logicFunction,
        async gasFunction(run, gas) {
          const word = (depth: number): bigint => run.stack.peek(depth + 1)[depth] ?? 0n;
          await observe?.(word, addressAt(run.env.address.bytes));
          return price ? price(run, gas, common) : gas;
        },
      },
    ];
  });
}
