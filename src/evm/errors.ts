import { addressesOf } from '../chain/accounts.js';
import { sortedSet } from '../chain/collections.js';
import { type ErrorCode, InputError, RefusedError } from '../chain/errors.js';
import { type Address, type Hex, toBigInt, toBytes } from '../chain/hex.js';
import type { UntrackedError } from '../state/untracked.js';

const ERROR_SELECTOR = '0x08c379a0';
const PANIC_SELECTOR = '0x4e487b71';

/** Solidity's panic codes, in geth's words, which clients match on. */
const PANICS: ReadonlyMap<bigint, string> = new Map([
  [0x00n, 'generic panic'],
  [0x01n, 'assert(false)'],
  [0x11n, 'arithmetic underflow or overflow'],
  [0x12n, 'division or modulo by zero'],
  [0x21n, 'enum overflow'],
  [0x22n, 'invalid encoded storage byte array accessed'],
  [0x31n, 'out-of-bounds array access; popping on an empty array'],
  [0x32n, 'out-of-bounds access of an array or bytesN'],
  [0x41n, 'out of memory'],
  [0x51n, 'uninitialized function'],
]);

export function revertReason(data: Hex): string | undefined {
  const body = toBytes(data).subarray(4);
  if (body.length < 32) return undefined;
  const first = toBigInt(body.subarray(0, 32));
  if (data.startsWith(PANIC_SELECTOR)) return PANICS.get(first) ?? `unknown panic code: 0x${first.toString(16)}`;
  const start = Number(first) + 32;
  if (!data.startsWith(ERROR_SELECTOR) || start > body.length) return undefined;
  const end = start + Number(toBigInt(body.subarray(start - 32, start)));
  return end > body.length ? undefined : body.toString('utf8', start, end);
}

/** The call ended with REVERT. The message is geth's. */
export class RevertError extends InputError {
  readonly data: Hex;
  /** The text of an `Error(string)`, or the meaning of a `Panic(uint256)`. */
  readonly reason: string | undefined;

  constructor(data: Hex) {
    const reason = revertReason(data);
    super('execution_reverted', reason === undefined ? 'execution reverted' : `execution reverted: ${reason}`);
    this.data = data;
    this.reason = reason;
  }
}

/** A failure for which geth has a JSON-RPC code of its own. */
export class NumberedError extends InputError {
  readonly rpcCode: number;

  constructor(rpcCode: number, code: ErrorCode, message: string) {
    super(code, message);
    this.rpcCode = rpcCode;
  }
}

/** `what` describes the address: "a CAS20 token". */
export function unsupportedPrecompile(address: Address, what: string): RefusedError {
  return new RefusedError(
    'unsupported_precompile',
    `The call reaches ${address}, ${what}. Make it on a node, or override that address's code in an eth_call.`,
  );
}

/** The result of a call depends on accounts or slots that the checkpoint does not hold. */
export class UntrackedCallError extends InputError {
  /** The same as `accounts`: those that are not tracked or, if all are, the partial ones whose `slots` are missing. */
  readonly addresses: Address[];

  constructor(failures: readonly UntrackedError[], snapshotId: string) {
    const absent = failures.filter(({ code }) => code === 'untracked_account');
    const accounts = sortedSet(addressesOf(absent.length > 0 ? absent : failures));
    const slots = [
      ...new Map(failures.flatMap(({ slots = [] }) => slots).map((one) => [one.address + one.slot, one])).values(),
    ];
    const track = 'Run `track` with this call';
    super(
      absent.length > 0 ? 'untracked_account' : 'untracked_slot',
      absent.length > 0
        ? `The call reads state that is not in the checkpoint ${snapshotId}, and with that state it may reach more. ${track}, use --upstream, or add to --accounts: ${accounts.join(',')}`
        : `The call reads slot ${slots[0]?.slot} of ${slots[0]?.address}, of which the checkpoint ${snapshotId} proves only other slots. ${track}, or use --upstream.`,
      { accounts, slots: slots.length > 0 ? slots : undefined },
    );
    this.addresses = accounts;
  }
}

/** For a block after the view's. */
export const unknownBlockHash = (number: number | bigint): InputError =>
  new InputError(
    'unproven_block_hash',
    `The call reads the hash of the simulated block ${number}, which depends on a state root that cannot be computed here. Simulate it on a node.`,
  );
