import { MerkleStateManager } from '@ethereumjs/statemanager';
import { toBigInt, toHex } from '../../src/chain/hex.js';
import { at, balance, CallType, call, code, nonce, Reason, storage } from './firehose.js';

function callType(message) {
  if (!message.to) return CallType.CREATE;
  const { to, codeAddress, delegatecall, isStatic } = message;
  if (delegatecall) return CallType.DELEGATE;
  if (!to.equals(codeAddress)) return CallType.CALLCODE;
  return isStatic ? CallType.STATIC : CallType.CALL;
}

/**
 * The VM's state, which notes each write in the call that made it, as a Firehose producer does. It never takes a record
 * back and knows no rule of what persists: a failed call keeps its records, and SELFDESTRUCT is only a flag.
 */
export class RecordingState extends MerkleStateManager {
  /** The producer's version, and whether it leaves the ordinals out of failed inner calls. */
  producer = { ver: 4, losesOrdinals: false };
  /** Every address that has had a record. */
  touched = new Set();
  /** The transaction, then the calls that are open in it. */
  #open = [];
  #sender;

  /** Runs `work`, and returns what it did as the steps of a transaction. */
  async record(sender, work) {
    this.#sender = sender;
    this.#open = [{ steps: [] }];
    await work();
    return this.#open.pop().steps;
  }

  watch({ events }) {
    events.on('beforeMessage', (message) => this.#enter(message));
    events.on('afterMessage', (result) => this.#leave(result));
    events.on('step', ({ opcode }) => {
      if (opcode.name === 'SELFDESTRUCT') this.#open.at(-1).call.suicide = true;
    });
  }

  #enter(message) {
    const type = callType(message);
    const frame = call({ type, caller: String(message.caller), address: message.to && String(message.codeAddress) });
    const { steps } = this.#open.at(-1);
    // This VM raises a creator's nonce just before the call. Geth does it inside, so that is where producers file it.
    if (type === CallType.CREATE) frame.steps.push(steps.pop());
    Object.assign(frame, { message });
    steps.push(frame);
    this.#open.push(frame);
  }

  #leave({ execResult }) {
    const frame = this.#open.pop();
    const failure = execResult.exceptionError?.error;
    Object.assign(frame.call, { reverted: failure !== undefined, failureReason: failure ?? '' });
    frame.call.address ??= String(frame.message.to);
    if (failure && this.producer.losesOrdinals && this.#open.length > 1) {
      frame.steps = frame.steps.map((step) => (step.call ? step : at(0, step)));
    }
  }

  #note(address, step) {
    this.touched.add(String(address));
    this.#open.at(-1).steps.push(step);
  }

  #reason(address, rises) {
    const frame = this.#open.at(-1).call;
    if (frame?.suicide) return rises ? Reason.SUICIDE_REFUND : Reason.SUICIDE_WITHDRAW;
    if (frame) return Reason.TRANSFER;
    if (this.#sender === undefined) return Reason.GENESIS_BALANCE;
    if (!rises) return Reason.GAS_BUY;
    return address === this.#sender ? Reason.GAS_REFUND : Reason.REWARD_TRANSACTION_FEE;
  }

  async putAccount(address, account) {
    const old = (await this.getAccount(address)) ?? { balance: 0n, nonce: 0n };
    const owner = String(address);
    if (account.balance !== old.balance) {
      const reason = this.#reason(owner, account.balance > old.balance);
      this.#note(owner, balance(owner, old.balance, account.balance, reason));
    }
    if (account.nonce !== old.nonce) this.#note(owner, nonce(owner, old.nonce, account.nonce));
    await super.putAccount(address, account);
  }

  async putStorage(address, key, value) {
    const [old, word] = [toBigInt(await this.getStorage(address, key)), toBigInt(value)];
    if (old !== word || this.producer.ver < 5) this.#note(address, storage(String(address), toHex(key), word, old));
    await super.putStorage(address, key, value);
  }

  async putCode(address, value) {
    const [old, fresh] = [toHex(await this.getCode(address)), toHex(value)];
    if (old !== fresh) this.#note(address, code(String(address), fresh, old));
    await super.putCode(address, value);
  }

  /** No version lists the slots that go. Version 4 adds the burnt balance, and version 5 the nonce and the code. */
  async deleteAccount(address) {
    const [owner, old, oldCode] = [String(address), await this.getAccount(address), await this.getCode(address)];
    const { ver } = this.producer;
    if (ver >= 4 && old?.balance) this.#note(owner, balance(owner, old.balance, 0, Reason.BURN));
    if (ver >= 5 && old?.nonce) this.#note(owner, nonce(owner, old.nonce, 0));
    if (ver >= 5 && oldCode.length > 0) this.#note(owner, code(owner, '0x', toHex(oldCode)));
    await super.deleteAccount(address);
  }
}
