// The WebAssembly of assembly/, as the host sees it. Records and words are addresses in its memory.
import { compileModule, instantiate } from '../../disk/assets.js';

type Pointer = number;
/** WebAssembly gives 0 or 1 for a `bool`. */
type Flag = number;

export const FRAME_FIELDS = ['GAS', 'GAS_FLOOR', 'PC', 'TOP', 'BOTTOM', 'MEMORY', 'WORD_LIMIT', 'BYTES'] as const;
const PLACES = [
  'PLAIN',
  'MAX_BYTES',
  'WORDS',
  'OPERANDS',
  'CONTEXT',
  'RULES',
  'SCHEDULE',
  'SEEDS',
  'EMPTY_CODE',
] as const;
type Constant = (typeof PLACES)[number] | `FRAME_${(typeof FRAME_FIELDS)[number]}`;
export type Layout = Record<Constant, number>;

export interface Runtime {
  memory: { buffer: ArrayBuffer };
  table: { grow(count: number): number; set(slot: number, code: unknown): void };
  initialize(): void;
  lastTransaction(): number;
  cacheBytes(): number;
  codeBytes(): number;
  workingBytes(): number;
  clearCache(): void;
  takeWord(to: Pointer, length: number): Pointer;
  showWord(word: Pointer, length: number): void;

  addCode(length: number): Pointer;
  showCode(code: Pointer): number;
  addTemplate(sample: Pointer, patience: number): Pointer;
  useTemplate(code: Pointer, template: Pointer): void;
  readTemplate(template: Pointer): number;
  marksOf(template: Pointer): Pointer;
  entriesOf(template: Pointer): Pointer;
  setCompiled(template: Pointer, slot: number, fork: number, patience: number): void;
  supplyAccount(view: number, address: Pointer, balance: Pointer, nonce: bigint, code: Pointer, storage: number): void;
  supplySlot(storage: number, slot: Pointer, value: Pointer): void;

  setRules(id: number, fork: number, refusesCoinbase: boolean): void;
  beginSession(view: number): void;
  renewAllowance(): void;
  takeLaterFeature(): Flag;
  accountAt(address: Pointer): Pointer;
  keyOf(record: Pointer): Pointer;
  fetch(account: Pointer, isOptional: boolean): Flag;
  balanceOf(account: Pointer): Pointer;
  nonceOf(account: Pointer): bigint;
  codeOf(account: Pointer): Pointer;
  hasOwnCode(account: Pointer): Flag;
  isEmpty(account: Pointer): Flag;
  readSlot(account: Pointer, key: Pointer): Pointer;
  setBalance(account: Pointer, value: Pointer): void;
  setNonce(account: Pointer, nonce: bigint): void;
  setCode(account: Pointer, code: Pointer): void;
  setSlot(account: Pointer, key: Pointer, value: Pointer): void;
  setPrecompile(account: Pointer, isOne: boolean): void;
  clearStorage(account: Pointer): void;
  assumeZero(account: Pointer, fields: number): void;
  addBalance(account: Pointer, amount: Pointer): void;
  takeBalance(account: Pointer, amount: Pointer): void;
  raiseNonce(account: Pointer): void;
  warm(account: Pointer): Flag;
  warmKey(account: Pointer, key: Pointer): void;
  accountAfter(account: Pointer): Pointer;
  slotAfter(account: Pointer, slot: Pointer): Pointer;
  wasNamed(account: Pointer): Flag;
  wasCreated(account: Pointer): Flag;
  wasUsed(slot: Pointer): Flag;

  beginTransaction(isTraced: boolean): number;
  setInput(length: number): number;
  openFrame(sender: Pointer, gas: bigint, reservoir: bigint, creates: boolean): void;
  chargeGas(gas: bigint, stateGas: bigint): Flag;
  addRefund(amount: bigint): void;
  abandon(): number;
  sendCall(target: Pointer): number;
  nextContractOf(sender: Pointer): Pointer;
  sendCreation(created: Pointer): number;
  removeDestroyed(burns: boolean): void;
  gasLeft(): bigint;
  reservoirLeft(): bigint;
  spilledGas(): bigint;
  refund(): bigint;
  lastFault(): number;
  setOutput(length: number): void;
  showOutput(): number;
  lastLog(): Pointer;
  logBefore(log: Pointer): Pointer;
  topicsOf(log: Pointer): number;
  showLog(log: Pointer): number;
}

/** See assembly/host.ts. */
export interface Host {
  roleOf(address: Pointer): number;
  missAccount(address: Pointer, isOptional: Flag): void;
  missSlot(address: Pointer, slot: Pointer, storage: number): void;
  blockHash(number: number, result: Pointer): void;
  blobHash(index: number, result: Pointer): void;
  blobBaseFee(result: Pointer): void;
  inspect(account: Pointer): void;
  precompile(account: Pointer, length: number): number;
  tick(): void;
  hot(template: Pointer): void;
  exhausted(): void;
  traceEnter(kind: number, from: Pointer, to: Pointer, value: Pointer, gas: bigint, length: number): void;
  traceExit(status: number, gasLeft: bigint, length: number): void;
}

let compiled: object | undefined;

export function startRuntime(host: Host): { runtime: Runtime; layout: Layout } {
  compiled ??= compileModule('dist/evm/runtime.wasm');
  const exports = instantiate<Runtime & Record<Constant, { value: number }>>(compiled, { host });
  exports.initialize();
  const names = [...PLACES, ...FRAME_FIELDS.map((field) => `FRAME_${field}` as const)];
  const layout = Object.fromEntries(names.map((name) => [name, exports[name].value])) as Layout;
  // An instance's own exports are a dictionary, in which each call would have to search.
  return { runtime: { ...exports }, layout };
}
