import type { AccountFields, StateManagerInterface } from '@ethereumjs/common';
import { Account, type Address as EvmAddress, unpadBytes } from '@ethereumjs/util';
import {
  type Address,
  addressAt,
  DELEGATION_PREFIX,
  EMPTY_CODE_HASH,
  EMPTY_ROOT,
  type Hash,
  type Hex,
  hashAt,
  keccak,
  toBytes,
  toHex,
  ZERO_HASH,
} from '../chain/hex.js';
import type { Override, Overrides } from './call-params.js';
import type { Leaf, Reads } from './reads.js';

type Field = 'balance' | 'nonce' | 'code' | 'state';
type Code = { bytes: Uint8Array; hash: Uint8Array };

const codeOf = (bytes: Uint8Array, hash = keccak(bytes)): Code => ({ bytes, hash: toBytes(hash) });
const NO_CODE = codeOf(new Uint8Array(), EMPTY_CODE_HASH);

function unused(): never {
  throw new Error('A call has no use for this part of the state manager.');
}

/**
 * The state of one call: its writes, over the overrides, over the view.
 *
 * The EVM fetches whole accounts that it has no use for, such as both ends of a transfer of nothing. So `getAccount`
 * reads nothing, and gives zeros for an account that is not loaded. Whatever lets a contract observe a field must call
 * `require` first, and whatever changes one must call `load` first.
 */
export class CallState implements StateManagerInterface {
  readonly #reads: Reads;
  readonly #overrides: Overrides;
  readonly #sender: Address;
  readonly #precompiles: ReadonlySet<Address>;
  readonly #leaves = new Map<Address, Leaf | null>();
  readonly #storedSlots = new Map<string, Hash>();
  readonly #storedCode = new Map<Address, Code>();
  readonly #written = {
    nonce: new Map<string, bigint>(),
    balance: new Map<string, bigint>(),
    code: new Map<string, Code>(),
    slot: new Map<string, Uint8Array>(),
    cleared: new Map<string, true>(),
  };
  readonly #undo: (() => void)[] = [];
  readonly #marks: number[] = [];

  constructor(reads: Reads, overrides: Overrides, sender: Address, precompiles: ReadonlySet<Address>) {
    this.#reads = reads;
    this.#overrides = { ...overrides };
    this.#sender = sender;
    this.#precompiles = precompiles;
  }

  /** Whether the view has the account. */
  async load(address: Address): Promise<boolean> {
    if (!this.#leaves.has(address)) {
      const leaf = await this.#reads.account(address);
      this.#leaves.set(address, leaf);
    }
    return this.#leaves.get(address) !== null;
  }

  /** Says that the result depends on these fields. The call fails unless the view or an override gives each. */
  async require(address: Address, ...fields: Field[]): Promise<void> {
    if (await this.load(address)) return;
    if (fields.some((field) => this.#overrides[address]?.[field] === undefined)) await this.#reads.required(address);
  }

  /** Says that the result depends on whether the account is empty. One field that is known not to be zero settles it. */
  async requireEmptiness(address: Address): Promise<void> {
    await this.load(address);
    if (this.account(address).isEmpty()) await this.require(address, 'balance', 'nonce', 'code');
  }

  /** For an address at which no contract can have been. It may still hold a balance. */
  async neverDeployed(address: Address): Promise<void> {
    if (await this.load(address)) return;
    const { nonce = 0n, code = '0x', state, stateDiff, balance }: Override = this.#overrides[address] ?? {};
    this.#overrides[address] = { nonce, code, state: state ?? stateDiff ?? {}, balance };
  }

  account(address: Address): Account {
    const [override, leaf] = [this.#overrides[address], this.#leaves.get(address)];
    const nonce = (override?.nonce ?? leaf?.nonce ?? 0n) + (address === this.#sender ? 1n : 0n);
    return new Account(
      this.#written.nonce.get(address) ?? nonce,
      this.#written.balance.get(address) ?? override?.balance ?? leaf?.balance ?? 0n,
      toBytes(override?.state || !leaf ? EMPTY_ROOT : leaf.storageRoot),
      this.#code(address).hash,
    );
  }

  /** Whether the code begins as an EIP-7702 delegation does, but has another length. */
  async hasBrokenDelegation(address: Address): Promise<boolean> {
    if (this.#precompiles.has(address) && !this.#overrides[address]) return false;
    await this.load(address);
    const { bytes } = this.#code(address);
    return !this.delegateOf(address) && toHex(bytes.subarray(0, 3)) === DELEGATION_PREFIX;
  }

  /** The account whose code runs for this one, by EIP-7702. */
  delegateOf(address: Address): Address | undefined {
    const { bytes } = this.#code(address);
    return bytes.length === 23 && toHex(bytes.subarray(0, 3)) === DELEGATION_PREFIX
      ? addressAt(bytes.subarray(3))
      : undefined;
  }

  /** The code that the chain has at an address. Undefined if that is not known, or the call has other code there. */
  async storedCode(address: Address): Promise<Hex | undefined> {
    await this.load(address);
    const replaced = this.#overrides[address]?.code !== undefined || this.#written.code.has(address);
    return replaced ? undefined : this.#leaves.get(address)?.code;
  }

  /** Every account that the call has looked at. */
  get loaded(): Iterable<Address> {
    return this.#leaves.keys();
  }

  async getAccount(address: EvmAddress): Promise<Account> {
    return this.account(addressAt(address.bytes));
  }

  async putAccount(address: EvmAddress, account = new Account()): Promise<void> {
    await this.modifyAccountFields(address, account);
  }

  /** Keeps only real changes, so that the zeros of an account that is not loaded never hide its values. */
  async modifyAccountFields(address: EvmAddress, fields: AccountFields): Promise<void> {
    const key = addressAt(address.bytes);
    const current = this.account(key);
    for (const name of ['nonce', 'balance'] as const) {
      const value = fields[name];
      if (value !== undefined && value !== current[name]) this.#write(this.#written[name], key, value);
    }
  }

  async getCode(address: EvmAddress): Promise<Uint8Array> {
    const key = addressAt(address.bytes);
    // Nobody can deploy to a precompile, and the EVM looks for a delegation before each call to one.
    if (!this.#precompiles.has(key) || this.#overrides[key]) await this.require(key, 'code');
    return this.#code(key).bytes;
  }

  async putCode(address: EvmAddress, code: Uint8Array): Promise<void> {
    this.#write(this.#written.code, addressAt(address.bytes), codeOf(code));
  }

  async getStorage(address: EvmAddress, slot: Uint8Array): Promise<Uint8Array> {
    const written = this.#written.slot.get(addressAt(address.bytes) + hashAt(slot));
    return written ?? this.originalStorageCache.get(address, slot);
  }

  async putStorage(address: EvmAddress, slot: Uint8Array, value: Uint8Array): Promise<void> {
    this.#write(this.#written.slot, addressAt(address.bytes) + hashAt(slot), value);
  }

  /** Only a creation clears storage, so no earlier write is left to remove. */
  async clearStorage(address: EvmAddress): Promise<void> {
    this.#write(this.#written.cleared, addressAt(address.bytes), true);
  }

  readonly originalStorageCache = {
    get: async (address: EvmAddress, slot: Uint8Array): Promise<Uint8Array> =>
      unpadBytes(toBytes(await this.#original(addressAt(address.bytes), hashAt(slot)))),
    clear(): void {},
  };

  async checkpoint(): Promise<void> {
    this.#marks.push(this.#undo.length);
  }

  async commit(): Promise<void> {
    this.#marks.pop();
  }

  async revert(): Promise<void> {
    for (const undo of this.#undo.splice(this.#marks.pop() ?? 0).reverse()) undo();
  }

  deleteAccount = unused;
  getCodeSize = unused;
  getStateRoot = unused;
  setStateRoot = unused;
  hasStateRoot = unused;
  clearCaches = unused;
  shallowCopy = unused;

  #write<T>(map: Map<string, T>, key: string, value: T): void {
    const before = map.get(key);
    this.#undo.push(() => (before === undefined ? map.delete(key) : map.set(key, before)));
    map.set(key, value);
  }

  #code(address: Address): Code {
    const known = this.#written.code.get(address) ?? this.#storedCode.get(address);
    if (known) return known;
    const [given, leaf] = [this.#overrides[address]?.code, this.#leaves.get(address)];
    const code = given ? codeOf(toBytes(given)) : leaf && codeOf(toBytes(leaf.code), leaf.codeHash);
    if (code) this.#storedCode.set(address, code);
    return code ?? NO_CODE;
  }

  async #original(address: Address, slot: Hash): Promise<Hash> {
    const { state, stateDiff }: Override = this.#overrides[address] ?? {};
    if (this.#written.cleared.has(address)) return ZERO_HASH;
    if (state) return state[slot] ?? ZERO_HASH;
    const value = stateDiff?.[slot] ?? this.#storedSlots.get(address + slot) ?? (await this.#reads.slot(address, slot));
    this.#storedSlots.set(address + slot, value);
    return value;
  }
}
