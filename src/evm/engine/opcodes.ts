// The one table of opcodes. The interpreter's dispatch is generated from it, and the compiler reads it.
import type { Fork } from '../../chain/rules/forks.js';

/**
 * Who carries an opcode out. The interpreter and the compiler each handle the `stack` and `jump` ones themselves. The
 * rest are functions of the runtime: a `pure` one neither charges gas nor fails, and an `exit` one leaves the frame.
 */
export type Kind = 'stack' | 'jump' | 'pure' | 'charged' | 'exit';

export interface Opcode {
  name: string;
  byte: number;
  inputs: number;
  outputs: number;
  /** What it costs on every fork. The runtime adds what depends on the fork or on the operands. */
  gas: number;
  kind: Kind;
  since: Fork;
}

type Row = [name: string, byte: number, inputs: number, outputs: number, gas: number, since?: Fork];

const series = (count: number, row: (n: number) => Row): Row[] => Array.from({ length: count }, (_, at) => row(at + 1));

const ROWS: Record<Kind, Row[]> = {
  stack: [
    ['POP', 0x50, 1, 0, 2],
    ['PC', 0x58, 0, 1, 2],
    ['PUSH0', 0x5f, 0, 1, 2, 'shanghai'],
    ...series(32, (n) => [`PUSH${n}`, 0x5f + n, 0, 1, 3]),
    ...series(16, (n) => [`DUP${n}`, 0x7f + n, n, n + 1, 3]),
    ...series(16, (n) => [`SWAP${n}`, 0x8f + n, n + 1, n + 1, 3]),
    ['DUPN', 0xe6, 1, 2, 3, 'amsterdam'],
    ['SWAPN', 0xe7, 2, 2, 3, 'amsterdam'],
    ['EXCHANGE', 0xe8, 2, 2, 3, 'amsterdam'],
  ],
  jump: [
    ['JUMP', 0x56, 1, 0, 8],
    ['JUMPI', 0x57, 2, 0, 10],
    ['JUMPDEST', 0x5b, 0, 0, 1],
  ],
  pure: [
    ['ADD', 0x01, 2, 1, 3],
    ['MUL', 0x02, 2, 1, 5],
    ['SUB', 0x03, 2, 1, 3],
    ['DIV', 0x04, 2, 1, 5],
    ['SDIV', 0x05, 2, 1, 5],
    ['MOD', 0x06, 2, 1, 5],
    ['SMOD', 0x07, 2, 1, 5],
    ['ADDMOD', 0x08, 3, 1, 8],
    ['MULMOD', 0x09, 3, 1, 8],
    ['SIGNEXTEND', 0x0b, 2, 1, 5],
    ['LT', 0x10, 2, 1, 3],
    ['GT', 0x11, 2, 1, 3],
    ['SLT', 0x12, 2, 1, 3],
    ['SGT', 0x13, 2, 1, 3],
    ['EQ', 0x14, 2, 1, 3],
    ['ISZERO', 0x15, 1, 1, 3],
    ['AND', 0x16, 2, 1, 3],
    ['OR', 0x17, 2, 1, 3],
    ['XOR', 0x18, 2, 1, 3],
    ['NOT', 0x19, 1, 1, 3],
    ['BYTE', 0x1a, 2, 1, 3],
    ['SHL', 0x1b, 2, 1, 3, 'petersburg'],
    ['SHR', 0x1c, 2, 1, 3, 'petersburg'],
    ['SAR', 0x1d, 2, 1, 3, 'petersburg'],
    ['CLZ', 0x1e, 1, 1, 5, 'osaka'],
    ['ADDRESS', 0x30, 0, 1, 2],
    ['ORIGIN', 0x32, 0, 1, 2],
    ['CALLER', 0x33, 0, 1, 2],
    ['CALLVALUE', 0x34, 0, 1, 2],
    ['CALLDATALOAD', 0x35, 1, 1, 3],
    ['CALLDATASIZE', 0x36, 0, 1, 2],
    ['CODESIZE', 0x38, 0, 1, 2],
    ['GASPRICE', 0x3a, 0, 1, 2],
    ['RETURNDATASIZE', 0x3d, 0, 1, 2],
    ['COINBASE', 0x41, 0, 1, 2],
    ['TIMESTAMP', 0x42, 0, 1, 2],
    ['NUMBER', 0x43, 0, 1, 2],
    ['PREVRANDAO', 0x44, 0, 1, 2],
    ['GASLIMIT', 0x45, 0, 1, 2],
    ['CHAINID', 0x46, 0, 1, 2, 'istanbul'],
    ['BASEFEE', 0x48, 0, 1, 2, 'london'],
    ['SLOTNUM', 0x4b, 0, 1, 2, 'amsterdam'],
    ['MSIZE', 0x59, 0, 1, 2],
  ],
  charged: [
    ['EXP', 0x0a, 2, 1, 10],
    ['KECCAK256', 0x20, 2, 1, 30],
    ['BALANCE', 0x31, 1, 1, 0],
    ['CALLDATACOPY', 0x37, 3, 0, 3],
    ['CODECOPY', 0x39, 3, 0, 3],
    ['EXTCODESIZE', 0x3b, 1, 1, 0],
    ['EXTCODECOPY', 0x3c, 4, 0, 0],
    ['RETURNDATACOPY', 0x3e, 3, 0, 3],
    ['EXTCODEHASH', 0x3f, 1, 1, 0, 'petersburg'],
    ['BLOCKHASH', 0x40, 1, 1, 20],
    ['SELFBALANCE', 0x47, 0, 1, 5, 'istanbul'],
    ['BLOBHASH', 0x49, 1, 1, 3, 'cancun'],
    ['BLOBBASEFEE', 0x4a, 0, 1, 2, 'cancun'],
    ['MLOAD', 0x51, 1, 1, 3],
    ['MSTORE', 0x52, 2, 0, 3],
    ['MSTORE8', 0x53, 2, 0, 3],
    ['SLOAD', 0x54, 1, 1, 0],
    ['SSTORE', 0x55, 2, 0, 0],
    ['GAS', 0x5a, 0, 1, 2],
    ['TLOAD', 0x5c, 1, 1, 100, 'cancun'],
    ['TSTORE', 0x5d, 2, 0, 100, 'cancun'],
    ['MCOPY', 0x5e, 3, 0, 3, 'cancun'],
    ...series(5, (n) => [`LOG${n - 1}`, 0x9f + n, n + 1, 0, 375 * n]),
  ],
  exit: [
    ['STOP', 0x00, 0, 0, 0],
    ['CREATE', 0xf0, 3, 1, 0],
    ['CALL', 0xf1, 7, 1, 0],
    ['CALLCODE', 0xf2, 7, 1, 0],
    ['RETURN', 0xf3, 2, 0, 0],
    ['DELEGATECALL', 0xf4, 6, 1, 0],
    ['CREATE2', 0xf5, 4, 1, 0, 'petersburg'],
    ['STATICCALL', 0xfa, 6, 1, 0],
    ['REVERT', 0xfd, 2, 0, 0],
    ['SELFDESTRUCT', 0xff, 1, 0, 5000],
  ],
};

export const OPCODES: ReadonlyMap<number, Opcode> = new Map(
  (Object.keys(ROWS) as Kind[]).flatMap((kind) =>
    ROWS[kind].map(([name, byte, inputs, outputs, gas, since = 'byzantium']): [number, Opcode] => [
      byte,
      { name, byte, inputs, outputs, gas, kind, since },
    ]),
  ),
);

export const STACK_LIMIT = 1024;
