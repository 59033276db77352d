import { randomFillSync } from 'node:crypto';
import { type Address, EMPTY_ROOT, type Hash, ZERO_HASH } from '../../chain/hex.js';
import { blockNumberOf, type Rules, randomnessOf } from '../../chain/rules/fork-rules.js';
import { FORKS, type Fork, reaches } from '../../chain/rules/forks.js';
import type { Leaf } from '../reads.js';
import { CodeStore, type Compiler } from './code-store.js';
import { Context } from './codes.js';
import { OPCODES, STACK_LIMIT } from './opcodes.js';
import { type Host, type Layout, type Runtime, startRuntime } from './runtime.js';
import { SCHEDULES } from './schedule.js';
import { tooMuchMemory, Wire } from './wire.js';

const MIB = 2 ** 20;
/** Past the first, cached state is dropped. Past any other, the whole engine is, since WebAssembly cannot give memory back. */
export const BUDGET = { state: 48 * MIB, code: 64 * MIB, compiled: 32 * MIB, working: 48 * MIB };
/** Ids are handed out for views, storages and rules, and each remembered one costs memory outside the engine. */
const MOST_STORAGES = 100_000;

/** What the running session answers for the runtime. */
export type Guest = Omit<Host, 'hot' | 'exhausted'>;

/** One instance of the runtime, for one thread: its code, its cached state, and the block that it is set to. */
export class Engine {
  readonly runtime: Runtime;
  readonly layout: Layout;
  readonly wire: Wire;
  readonly code: CodeStore;
  guest!: Guest;
  #lastId = 0;
  readonly #viewIds = new Map<number, number>();
  readonly #storageIds = new Map<string, number>();
  readonly #rulesIds = new WeakMap<Rules, number>();
  #rules: Rules | undefined;
  #fork: Fork | undefined;
  #isBloated = false;

  /** Without a compiler, all code is interpreted. */
  constructor(compiler?: Compiler) {
    const { runtime, layout } = startRuntime({
      roleOf: (address) => this.guest.roleOf(address),
      missAccount: (address, isOptional) => this.guest.missAccount(address, isOptional),
      missSlot: (address, slot, storage) => this.guest.missSlot(address, slot, storage),
      blockHash: (number, result) => this.guest.blockHash(number, result),
      blobHash: (index, result) => this.guest.blobHash(index, result),
      blobBaseFee: (result) => this.guest.blobBaseFee(result),
      inspect: (account) => this.guest.inspect(account),
      precompile: (account, length) => this.guest.precompile(account, length),
      tick: () => this.guest.tick(),
      traceEnter: (...frame) => this.guest.traceEnter(...frame),
      traceExit: (...result) => this.guest.traceExit(...result),
      hot: (template) => this.code.onHot(template, this.#fork as Fork, () => this.isSpent),
      exhausted: () => {
        this.#isBloated = true;
        throw tooMuchMemory();
      },
    });
    this.runtime = runtime;
    this.layout = layout;
    this.wire = new Wire(runtime, layout);
    this.code = new CodeStore(runtime, layout, this.wire, compiler);
    const seeds = randomFillSync(this.wire.limbs.subarray(layout.SEEDS / 8, layout.SEEDS / 8 + 5));
    for (const [at, seed] of seeds.entries()) seeds[at] = seed | 1n;
  }

  /** Whether a new engine should take this one's place. */
  get isSpent(): boolean {
    const { runtime } = this;
    const isFull = runtime.codeBytes() > BUDGET.code || this.code.compiledBytes > BUDGET.compiled;
    return isFull || this.#isBloated || runtime.workingBytes() > BUDGET.working || runtime.lastTransaction() < 0;
  }

  /** Forgets the last session's writes. `view` is any number that stands for one state. Gives that view's id in the cache. */
  begin(guest: Guest, view: number): number {
    if (this.runtime.cacheBytes() > BUDGET.state || this.#storageIds.size + this.#viewIds.size > MOST_STORAGES) {
      this.runtime.clearCache();
      this.#viewIds.clear();
      this.#storageIds.clear();
    }
    this.guest = guest;
    const id = this.#idOf(this.#viewIds, view);
    this.runtime.beginSession(id);
    return id;
  }

  /**
   * Caches an account. A complete one shares its slots with every account that has its storage root, in any block.
   * Of any other, what one view proves says nothing of what the next holds.
   */
  supplyAccount(view: number, address: Address, leaf: Leaf): void {
    const { storageRoot, isComplete } = leaf;
    const key = isComplete ? storageRoot : `${view}${address}`;
    const storage = storageRoot === EMPTY_ROOT ? 0 : this.#idOf(this.#storageIds, key);
    const code = this.code.add(leaf.code, leaf.codeHash);
    this.runtime.supplyAccount(
      view,
      this.wire.word(address),
      this.wire.word(leaf.balance, 1),
      leaf.nonce,
      code,
      storage,
    );
  }

  setContext(which: number, value: Address | Hash | bigint): void {
    this.wire.put(value, this.layout.CONTEXT + 32 * which);
  }

  setBlock(rules: Rules): void {
    if (rules === this.#rules) return;
    const { header, fork, chainId, quirks } = rules;
    this.#rules = rules;
    if (fork !== this.#fork) this.#setFork(fork);
    this.runtime.setRules(this.#idOf(this.#rulesIds, rules), FORKS.indexOf(fork), quirks.noCodeAtCoinbase === true);
    this.setContext(Context.Coinbase, BigInt(header.miner));
    this.setContext(Context.Timestamp, BigInt(header.timestamp));
    this.setContext(Context.Number, blockNumberOf(rules));
    this.setContext(Context.Randomness, BigInt(randomnessOf(header)));
    this.setContext(Context.GasLimit, BigInt(header.gasLimit));
    this.setContext(Context.ChainId, BigInt(chainId));
    this.setContext(Context.SlotNumber, BigInt(header.slotNumber ?? ZERO_HASH));
  }

  #setFork(fork: Fork): void {
    const { buffer } = this.runtime.memory;
    this.#fork = fork;
    new BigInt64Array(buffer, this.layout.SCHEDULE).set(Object.values(SCHEDULES[fork]).map(BigInt));
    const rules = new Int32Array(buffer, this.layout.RULES, 4 * 256);
    for (let byte = 0; byte < 256; byte++) {
      const opcode = OPCODES.get(byte);
      if (!opcode || !reaches(fork, opcode.since)) {
        rules.set([-1, 0, 0, 0], 4 * byte);
        continue;
      }
      const { inputs, outputs, gas } = opcode;
      const room = STACK_LIMIT - Math.max(inputs, outputs);
      rules.set([32 * inputs, 32 * room, gas, 32 * (outputs - inputs)], 4 * byte);
    }
  }

  #idOf<Key>(ids: { get(key: Key): number | undefined; set(key: Key, id: number): unknown }, key: Key): number {
    const known = ids.get(key);
    if (known) return known;
    ids.set(key, ++this.#lastId);
    return this.#lastId;
  }
}
