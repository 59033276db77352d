// Tiny contracts that let a transaction do anything to storage, assembled here to spare tests the compiler.

// biome-ignore format: a table
const OPCODES = {
  stop: 0x00, add: 0x01, sub: 0x03, gt: 0x11, eq: 0x14, byte: 0x1a, shr: 0x1c, caller: 0x33, callvalue: 0x34,
  calldataload: 0x35, calldatasize: 0x36, calldatacopy: 0x37, codesize: 0x38, codecopy: 0x39, number: 0x43,
  mstore: 0x52, sload: 0x54, sstore: 0x55, jump: 0x56, jumpi: 0x57, gas: 0x5a, jumpdest: 0x5b, push1: 0x60,
  dup1: 0x80, dup2: 0x81, dup3: 0x82, dup7: 0x86, call: 0xf1, return: 0xf3, create2: 0xf5, revert: 0xfd,
  selfdestruct: 0xff, mul: 0x02, keccak: 0x20, mload: 0x51, swap1: 0x90,
};

/** A number or `@label` is pushed, and `label:` is a jump target. `@end` is where `data` begins. */
function assemble(source, data = '0x') {
  const labels = {};
  const code = [];
  for (const token of source.trim().split(/\s+/)) {
    if (token.endsWith(':')) labels[`@${token.slice(0, -1)}`] = code.push(OPCODES.jumpdest) - 1;
    else if (token in OPCODES) code.push(OPCODES[token]);
    else code.push(OPCODES.push1, token);
  }
  labels['@end'] = code.length;
  const bytes = code.map((item) => labels[item] ?? Number(item));
  if (!bytes.every((byte) => byte <= 0xff)) throw new Error(`Cannot assemble: ${source}`);
  return `0x${Buffer.from(bytes).toString('hex')}${data.slice(2)}`;
}

const COPY_DATA = '@end codesize sub dup1 @end 0 codecopy';
const ENDINGS = { stop: '00', revert: '01', destroy: '02', read: '03' };
const word = (value) => BigInt(value).toString(16).padStart(64, '0');

/** Creation code that returns `runtime`. */
export const initCode = (runtime, before = '') => assemble(`${before} ${COPY_DATA} 0 return`, runtime);

/** Takes an ending byte, then (slot, value) pairs to write. */
export const STORE_CODE = assemble(`
  1
  next: calldatasize dup2 64 add gt @done jumpi
  dup1 32 add calldataload dup2 calldataload sstore 64 add @next jump
  done: 0 calldataload 0 byte
  dup1 1 eq @revert jumpi dup1 2 eq @destroy jumpi 3 eq @read jumpi stop
  revert: 0 0 revert
  destroy: caller selfdestruct
  read: 1 calldataload sload 0 mstore 32 0 return`);
/** Deploys a store that sets the slot of its block's number to 1, so that each incarnation differs. */
export const STORE_INIT = initCode(STORE_CODE, '1 number sstore');
/** Calldata for a store: writes the pairs, then ends with `stop`, `revert` or `destroy`. */
export const write = (pairs, ending = 'stop') => `0x${ENDINGS[ending]}${pairs.flat().map(word).join('')}`;
/** Calldata that makes a store return one slot. */
export const read = (slot) => `0x${ENDINGS.read}${word(slot)}`;

/** Sets each slot of a span to the first 8 bytes of its hash, times a factor. The factor 0 clears them. */
export const FILL_CODE = assemble(`
  0 calldataload
  next: dup1 32 calldataload gt @write jumpi stop
  write: dup1 0 mstore 32 0 keccak 192 shr 64 calldataload mul dup2 sstore 1 add @next jump`);
export const fill = (first, end, factor = 1) => `0x${[first, end, factor].map(word).join('')}`;

/** Returns the sum of its slots from 1 to the number in slot 0. Calldata sets that number. */
export const SUM_CODE = assemble(`
  calldatasize @set jumpi
  0 sload
  next: dup1 @add jumpi 32 0 return
  add: dup1 sload 0 mload add 0 mstore 1 swap1 sub @next jump
  set: 0 calldataload 0 sstore stop`);

/** Makes a store with CREATE2 and calls it. */
export const FACTORY_CODE = assemble(
  `${COPY_DATA} 0 calldataload dup2 0 callvalue create2
  32 calldatasize sub dup1 32 0 calldatacopy
  0 0 dup3 0 0 dup7 gas call stop`,
  STORE_INIT,
);
export const create = (salt, data = write([])) => `0x${word(salt)}${data.slice(2)}`;

/** Returns what the account in its slot 0 returns for the same calldata. Calldata of one word sets that slot. */
export const POINTER_CODE = assemble(`
  calldatasize 32 eq @set jumpi
  calldatasize 0 0 calldatacopy
  32 0 calldatasize 0 0 0 sload gas call 32 0 return
  set: 0 calldataload 0 sstore stop`);

/** Calls a target and ignores its failure, then stops or reverts. */
export const RELAY_CODE = assemble(`
  21 calldatasize sub dup1 21 0 calldatacopy
  0 0 dup3 0 0 1 calldataload 96 shr gas call
  0 calldataload 0 byte @revert jumpi stop
  revert: 0 0 revert`);
export const relay = (target, data, ending = 'stop') => `0x${ENDINGS[ending]}${target.slice(2)}${data.slice(2)}`;
