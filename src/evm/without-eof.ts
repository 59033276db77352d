import type { Common } from '@ethereumjs/common';
import { EVMError, type getOpcodesForHF } from '@ethereumjs/evm';
import { createAddressFromBigInt, setLengthRight } from '@ethereumjs/util';
import { toBigInt, toBytes, toWord } from '../chain/hex.js';

type Handler = NonNullable<ReturnType<ReturnType<typeof getOpcodesForHF>['handlers']['get']>>;
type Run = Parameters<Handler>[0];

const popAddress = ({ stack }: Run) => createAddressFromBigInt(BigInt.asUintN(160, stack.pop()));

/** Its gas function has refused a static frame already. */
async function create(run: Run, common: Common, salted: boolean): Promise<void> {
  const { stack, memory, interpreter, messageGasLimit = 0n } = run;
  const [value, offset, length] = [stack.pop(), stack.pop(), stack.pop()];
  const salt = salted ? toBytes(toWord(stack.pop())) : undefined;
  if (common.isActivatedEIP(3860) && length > common.param('maxInitCodeSize')) {
    throw new EVMError(EVMError.errorMessages.INITCODE_SIZE_VIOLATION);
  }
  run.messageGasLimit = undefined;
  const code = length === 0n ? new Uint8Array() : memory.read(Number(offset), Number(length));
  stack.push(await interpreter.create(messageGasLimit, value, code, salt));
}

/**
 * In these opcodes @ethereumjs/evm takes code that begins with 0xef00 for an EOF container, whatever the fork. No
 * chain has EOF, and such code could be deployed until London. Here it is code like any other.
 */
export const WITHOUT_EOF: Record<string, Handler> = {
  async EXTCODESIZE(run) {
    run.stack.push(BigInt((await run.stateManager.getCode(popAddress(run))).length));
  },
  async EXTCODECOPY(run) {
    const address = popAddress(run);
    const [to, from, length] = [Number(run.stack.pop()), Number(run.stack.pop()), Number(run.stack.pop())];
    if (length === 0) return;
    const code = await run.stateManager.getCode(address);
    run.memory.write(to, length, setLengthRight(code.subarray(from, from + length), length));
  },
  async EXTCODEHASH(run) {
    const address = popAddress(run);
    // Only this makes the state require the code, of which the account has the hash.
    await run.stateManager.getCode(address);
    const account = await run.stateManager.getAccount(address);
    run.stack.push(!account || account.isEmpty() ? 0n : toBigInt(account.codeHash));
  },
  CREATE: (run, common) => create(run, common, false),
  CREATE2: (run, common) => create(run, common, true),
};
