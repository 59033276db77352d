import { Template } from './code';
import { frame, tx } from './frame';
import { operate } from './gen/operate';
import { Mark, Op, Status } from './gen/tables';
import { hot } from './host';
import { ADD, SUB } from './opcodes/arithmetic';
import { AND, EQ, GT, ISZERO, LT } from './opcodes/bits';
import { MLOAD, MSTORE } from './opcodes/memory';
import { clamp, copyWord, isZero, setSmall, setWord, swapWords } from './word';

/**
 * The host fills this from the opcode table, for the fork at hand. Each opcode has four i32: the least bytes on the
 * stack, how many more there may be, its gas, and the bytes by which it moves the top. No stack fits one that is missing.
 */
export const RULES = memory.data(256 * 16, 16);

/** 32 bytes of ones and then 32 of zeros, so that the word at `32 - n` keeps n bytes. */
const MASKS = memory.data<i64>([-1, -1, -1, -1, 0, 0, 0, 0]);

function fault(op: u32, bytes: u32): Status {
  tx.faultOp = op;
  tx.faultDepth = bytes >> 5;
  const least = load<i32>(RULES + (op << 4));
  if (least >= 0) return <i32>bytes < least ? Status.Underflow : Status.Overflow;
  tx.metLaterFeature = true;
  return Status.BadOpcode;
}

/** EIP-8024. The operand is encoded so that it is never a JUMPDEST or a PUSH. */
function reachDeep(op: u32, operand: u32, top: usize): Status {
  tx.faultOp = op;
  tx.faultDepth = (top - frame.bottom) >> 5;
  if (operand > (op === Op.EXCHANGE ? 81 : 90) && operand < 128) return Status.BadOpcode;
  const row = (operand ^ 143) >> 4;
  const column = (operand ^ 143) & 15;
  const near = op === Op.EXCHANGE ? min(row, column) + 1 : 0;
  const single = ((operand + 145) & 255) - <u32>(op === Op.DUPN);
  const far = op === Op.EXCHANGE ? (row < column ? column + 1 : 29 - row) : single;
  if (max(near, far) >= tx.faultDepth) return Status.Underflow;
  if (op === Op.DUPN) copyWord(top + 32, top - 32 * far);
  else swapWords(top - 32 * near, top - 32 * far);
  return Status.Running;
}

/** For compiled code, at a jump for which it has no entry. */
export function jumpTo(destination: u64): Status {
  const mark = frame.code.marks + <usize>destination;
  if (destination >= <u64>frame.code.length || !(load<u8>(mark) & Mark.Destination)) return Status.BadJump;
  store<u8>(mark, load<u8>(mark) | Mark.Visited | Mark.Missed);
  frame.pc = <u32>destination;
  return Status.Running;
}

function addHeat(jumps: i32): void {
  if (!frame.code.template) return;
  const template = changetype<Template>(frame.code.template);
  if (template.patience <= 0) return;
  template.patience -= jumps;
  if (template.patience <= 0) hot(frame.code.template);
}

/**
 * Runs the frame from its pc until it ends or calls. It also returns, as `Running`, at a jump to compiled code or one
 * below the gas floor. On its way it marks the branches that it takes, for the compiler.
 */
export function interpret(): Status {
  const start = frame.bytes - 1;
  const marks = frame.code.marks;
  const bottom = frame.bottom;
  let at = start - frame.pc;
  let top = frame.top;
  let gas = frame.gas;
  let jumps = 0;
  let status = Status.Running;
  while (true) {
    const op = <u32>load<u8>(at--);
    const rule = op << 4;
    if (top - bottom - load<u32>(rule, RULES) > load<u32>(rule, RULES + 4)) {
      status = fault(op, top - bottom);
      break;
    }
    gas -= <i64>load<u32>(rule, RULES + 8);
    // biome-ignore format: a line for each PUSH, DUP and SWAP would bury the rest
    switch (op) {
      case Op.PUSH1:
        top += 32;
        inline.always(setSmall(top, load<u8>(at--)));
        continue;
      case Op.PUSH2:
        top += 32;
        at -= 2;
        inline.always(setSmall(top, load<u16>(at, 1)));
        continue;
      case 0x5f: case 0x62: case 0x63: case 0x64: case 0x65: case 0x66: case 0x67: case 0x68: case 0x69: case 0x6a:
      case 0x6b: case 0x6c: case 0x6d: case 0x6e: case 0x6f: case 0x70: case 0x71: case 0x72: case 0x73: case 0x74:
      case 0x75: case 0x76: case 0x77: case 0x78: case 0x79: case 0x7a: case 0x7b: case 0x7c: case 0x7d: case 0x7e:
      case Op.PUSH32: {
        const mask = MASKS + Op.PUSH32 - op;
        top += 32;
        at -= op - Op.PUSH0;
        const low = load<u64>(at, 1) & load<u64>(mask);
        const second = load<u64>(at, 9) & load<u64>(mask, 8);
        const third = load<u64>(at, 17) & load<u64>(mask, 16);
        inline.always(setWord(top, low, second, third, load<u64>(at, 25) & load<u64>(mask, 24)));
        continue;
      }
      case 0x80: case 0x81: case 0x82: case 0x83: case 0x84: case 0x85: case 0x86: case 0x87:
      case 0x88: case 0x89: case 0x8a: case 0x8b: case 0x8c: case 0x8d: case 0x8e: case Op.DUP16:
        inline.always(copyWord(top + 32, top - 32 * (op - Op.DUP1)));
        top += 32;
        continue;
      case 0x90: case 0x91: case 0x92: case 0x93: case 0x94: case 0x95: case 0x96: case 0x97:
      case 0x98: case 0x99: case 0x9a: case 0x9b: case 0x9c: case 0x9d: case 0x9e: case Op.SWAP16:
        inline.always(swapWords(top, top - 32 * (op - Op.SWAP1 + 1)));
        continue;
      case Op.POP: top -= 32; continue;
      case Op.JUMPDEST: continue;
      case Op.PC: top += 32; setSmall(top, start - at - 1); continue;
      case Op.ADD: inline.always(ADD(top)); top -= 32; continue;
      case Op.SUB: inline.always(SUB(top)); top -= 32; continue;
      case Op.LT: inline.always(LT(top)); top -= 32; continue;
      case Op.GT: inline.always(GT(top)); top -= 32; continue;
      case Op.EQ: inline.always(EQ(top)); top -= 32; continue;
      case Op.AND: inline.always(AND(top)); top -= 32; continue;
      case Op.ISZERO: inline.always(ISZERO(top)); continue;
      case Op.JUMPI:
      case Op.JUMP: {
        const destination = inline.always(clamp(top));
        top -= 32;
        if (op === Op.JUMPI) {
          const own = marks + (start - at - 1);
          const stays = inline.always(isZero(top));
          top -= 32;
          store<u8>(own, load<u8>(own) | (stays ? Mark.FellThrough : Mark.Taken));
          if (stays) continue;
        }
        const mark: u32 = destination < <u64>frame.code.length ? load<u8>(marks + <usize>destination) : 0;
        if (!(mark & Mark.Destination)) {
          status = Status.BadJump;
          break;
        }
        store<u8>(marks + <usize>destination, mark | Mark.Visited);
        at = start - <usize>destination;
        jumps++;
        if (mark & Mark.Entry || gas < frame.gasFloor) break;
        continue;
      }
      default:
        frame.gas = gas;
        if (op === Op.MLOAD) status = MLOAD(top);
        else if (op === Op.MSTORE) status = MSTORE(top);
        else if (op - Op.DUPN < 3) status = reachDeep(op, load<u8>(at--), top);
        else status = operate(op, top);
        gas = frame.gas;
        top += load<i32>(rule, RULES + 12);
        if (!status) continue;
    }
    break;
  }
  frame.pc = start - at;
  frame.top = top;
  frame.gas = gas;
  addHeat(jumps + 1);
  return status;
}
