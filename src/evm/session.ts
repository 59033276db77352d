import { InputError, RefusedError } from '../chain/errors.js';
import { type Address, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { blobBaseFee, type Rules } from '../chain/rules/fork-rules.js';
import type { Overrides } from './call-params.js';
import { type CodeLookup, checkTarget, roleOf } from './call-target.js';
import { Status } from './engine/codes.js';
import type { Engine, Guest } from './engine/engine.js';
import { unsupportedPrecompile } from './errors.js';
import { findPrecompile } from './precompiles/precompiles.js';
import type { Leaf, Reads } from './reads.js';

/** Sees each frame of a transaction. `kind` is the opcode that began it, and `status` a `Status`. */
export interface Tracer {
  enter(frame: { kind: number; from: Address; to: Address; value: bigint; gas: bigint; input: Hex }): void;
  exit(result: { status: number; gasLeft: bigint; output: Hex }): void;
}

/** How the session's thread shares its time. Each may throw, to end the run. */
export interface Pace {
  /** Called after each million gas, and around other long work. */
  tick(): void;
  /** Called before work that cannot be interrupted, and may take seconds. */
  beforeLongWork(): void;
}

/** Showing a tracer more bytes than this takes longer than the gas for a call allows for. */
const QUICK_TRACE_BYTES = 1024;

/** One run of a job: a state that transactions change one after another, over the overrides, over a view. */
export class Session implements Guest, CodeLookup {
  readonly engine: Engine;
  rules: Rules;
  tracer: Tracer | undefined;
  blobHashes: readonly Hash[] = [];
  /** What a simulation sets in place of the chain's. */
  blobFee: bigint | undefined;
  /** Whether BLOBBASEFEE gives zero, as it does in geth for a call that offers nothing for its blobs. */
  areBlobsFree = false;
  blockHashes: ReadonlyMap<number, Hash> | undefined;
  /** Whether a transaction has used so little gas that a later fork's price for its data would count. */
  isBelowLaterFloor = false;
  readonly #reads: Reads;
  readonly #pace: Pace;
  readonly #alternatives: readonly Rules[];
  #view = 0;
  /** By address, the precompile that has been moved there, or undefined for any other override. */
  #overridden: Map<Address, string | undefined> | undefined;
  #rewritten: Set<Address> | undefined;
  /** The accounts that an override has ever made a precompile, or stopped from being one. */
  #recast: Set<Address> | undefined;

  /** `alternatives` are the other rules that the block may have. */
  constructor(engine: Engine, reads: Reads, pace: Pace, rules: Rules, alternatives: readonly Rules[] = []) {
    this.engine = engine;
    this.rules = rules;
    this.#reads = reads;
    this.#pace = pace;
    this.#alternatives = alternatives;
    this.reset();
  }

  /** Goes back to the view's state. */
  reset(): void {
    this.#view = this.engine.begin(this, this.#reads.source.id);
    this.#overridden = undefined;
    this.#rewritten = undefined;
    this.#recast = undefined;
    this.setBlock(this.rules);
  }

  /** For the transactions from here on. */
  setBlock(rules: Rules): void {
    this.rules = rules;
    this.engine.setBlock(rules);
    // An account's role is looked up once in each transaction.
    this.engine.runtime.beginTransaction(false);
  }

  /** The runtime's record of an account, good until `reset`. */
  account(address: Address): number {
    return this.engine.runtime.accountAt(this.engine.wire.word(address));
  }

  addressOf(record: number): Address {
    return this.engine.wire.address(this.engine.runtime.keyOf(record));
  }

  balanceOf(account: number): bigint {
    return this.engine.wire.number(this.engine.runtime.balanceOf(account));
  }

  nonceOf(account: number): bigint {
    return BigInt.asUintN(64, this.engine.runtime.nonceOf(account));
  }

  codeOf(account: number): Hex {
    const { runtime, wire } = this.engine;
    return wire.shownHex(runtime.showCode(runtime.codeOf(account)));
  }

  storageAt(account: number, slot: Hash): Hash {
    const { runtime, wire } = this.engine;
    // The runtime may call the host, which uses the first two places.
    return wire.hash(runtime.readSlot(account, wire.word(slot, 2)));
  }

  /** Every account that the session has met, with the slots that the last transaction has read or written. */
  *touched(): Generator<{ account: number; address: Address; slots: Hash[] }> {
    const { runtime } = this.engine;
    for (let account = runtime.accountAfter(0); account; account = runtime.accountAfter(account))
      yield { account, address: this.addressOf(account), slots: this.slotsUsed(account) };
  }

  slotsUsed(account: number): Hash[] {
    const { runtime, wire } = this.engine;
    const slots: Hash[] = [];
    for (let slot = runtime.slotAfter(account, 0); slot; slot = runtime.slotAfter(account, slot)) {
      if (runtime.wasUsed(slot)) slots.push(wire.hash(runtime.keyOf(slot)));
    }
    return slots.reverse();
  }

  /** Only for the time between transactions. */
  override(overrides: Overrides): void {
    const { runtime, wire, code: codes } = this.engine;
    for (const [address, override] of Object.entries(overrides) as [Address, Overrides[Address]][]) {
      const { balance, nonce, code, state, stateDiff, movePrecompileToAddress: moved } = override;
      const account = this.account(address);
      const precompile = this.#precompileAt(address);
      if (moved && !precompile) throw new InputError('invalid_call', `account ${address} is not a precompile`);
      if (moved && (moved in overrides || this.isOverridden(moved)))
        throw new InputError('invalid_call', `account ${moved} is already overridden`);
      this.#setPrecompile(address, undefined);
      if (moved) this.#setPrecompile(moved, precompile);
      if (balance !== undefined) runtime.setBalance(account, wire.word(balance));
      if (nonce !== undefined) runtime.setNonce(account, nonce);
      if (code !== undefined) runtime.setCode(account, codes.add(code));
      if ((nonce ?? code) !== undefined) this.#rewritten = (this.#rewritten ?? new Set()).add(address);
      if (state) runtime.clearStorage(account);
      for (const [slot, value] of Object.entries(state ?? stateDiff ?? {}))
        runtime.setSlot(account, wire.word(slot as Hash), wire.word(value, 1));
    }
  }

  /** Gives each address the precompile that the block's rules put there. What overrides did to the state stays. */
  restorePrecompiles(): void {
    this.#overridden = undefined;
    for (const address of this.#recast ?? [])
      this.engine.runtime.setPrecompile(this.account(address), address in this.rules.precompiles);
  }

  isOverridden(address: Address): boolean {
    return this.#overridden?.has(address) === true;
  }

  /** Whether an override has set the account's nonce or code. */
  hasOwnPast(address: Address): boolean {
    return this.#rewritten?.has(address) === true;
  }

  lookUp(address: Address): { code: Hex | undefined; isOwn: boolean } {
    const { runtime } = this.engine;
    const account = this.account(address);
    const isOwn = runtime.hasOwnCode(account) === 1;
    return { code: isOwn || runtime.fetch(account, true) ? this.codeOf(account) : undefined, isOwn };
  }

  roleOf(address: number): number {
    return roleOf(this.rules, this.#alternatives, this.engine.wire.address(address));
  }

  missAccount(word: number, isOptional: number): void {
    const address = this.engine.wire.address(word);
    const leaf = this.#reads.ask<Leaf>({ address }, isOptional === 1);
    if (leaf) this.engine.supplyAccount(this.#view, address, leaf);
  }

  missSlot(address: number, slot: number, storage: number): void {
    const { runtime, wire } = this.engine;
    const value = this.#reads.ask<Hash>({ address: wire.address(address), slot: wire.hash(slot) });
    if (value) runtime.supplySlot(storage, slot, wire.word(value));
  }

  blockHash(block: number, result: number): void {
    this.engine.wire.put(this.blockHashes?.get(block) ?? this.#reads.ask<Hash>({ block }) ?? ZERO_HASH, result);
  }

  blobHash(index: number, result: number): void {
    this.engine.wire.put(this.blobHashes[index] ?? ZERO_HASH, result);
  }

  blobPrice(): bigint {
    const fee = this.blobFee ?? blobBaseFee(this.rules);
    if (fee !== undefined) return fee;
    throw new RefusedError(
      'unknown_blob_fee',
      `The call needs the blob fee, and the blob schedule of chain ${this.rules.chainId} is not known. Make it on a node.`,
    );
  }

  blobBaseFee(result: number): void {
    this.engine.wire.put(this.areBlobsFree ? 0n : this.blobPrice(), result);
  }

  inspect(account: number): void {
    checkTarget(this.rules, this, this.addressOf(account));
  }

  precompile(account: number, length: number): number {
    const { runtime, wire } = this.engine;
    const input = Buffer.from(wire.shown(length));
    const address = this.addressOf(account);
    const name = this.#precompileAt(address) as string;
    const precompile = findPrecompile(name);
    if (!precompile) throw unsupportedPrecompile(address, `the precompile ${name}, which is not implemented here`);
    const gas = BigInt(precompile.gas(input));
    if (gas > runtime.gasLeft()) return Status.OutOfGas;
    runtime.chargeGas(gas, 0n);
    this.tick();
    if (gas > (precompile.quickGas ?? gas)) this.#pace.beforeLongWork();
    const output = precompile.run(input, this.rules);
    if (!output) return Status.BadPrecompileInput;
    runtime.setOutput(wire.send(output));
    return Status.Success;
  }

  tick(): void {
    this.#pace.tick();
  }

  traceEnter(kind: number, from: number, to: number, value: number, gas: bigint, length: number): void {
    const { wire } = this.engine;
    if (length > QUICK_TRACE_BYTES) this.tick();
    const input = wire.shownHex(length);
    this.tracer?.enter({ kind, from: wire.address(from), to: wire.address(to), value: wire.number(value), gas, input });
  }

  traceExit(status: number, gasLeft: bigint, length: number): void {
    if (length > QUICK_TRACE_BYTES) this.tick();
    this.tracer?.exit({ status, gasLeft, output: this.engine.wire.shownHex(length) });
  }

  #precompileAt(address: Address): string | undefined {
    return this.isOverridden(address) ? this.#overridden?.get(address) : this.rules.precompiles[address];
  }

  #setPrecompile(address: Address, name: string | undefined): void {
    const isChange = this.#precompileAt(address) !== name;
    this.#overridden ??= new Map();
    this.#overridden.set(address, name);
    if (!isChange) return;
    this.#recast = (this.#recast ?? new Set()).add(address);
    this.engine.runtime.setPrecompile(this.account(address), name !== undefined);
  }
}
