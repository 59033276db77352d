// A call's trace, as lines for a terminal and as JSON.
import { byteLength, type Hex } from '../chain/hex.js';
import type { AbiCatalog } from '../evm/abi/catalog.js';
import type { CallFrame } from '../evm/simulate/call-tracer.js';
import { inert } from './print.js';

/** A selector and two words. */
const SHOWN_BYTES = 68;
/** A tree can be a thousand frames deep, and indenting it all would multiply its size. */
const DEEPEST_INDENT = 32;

function shortened(data: Hex): string {
  const bytes = byteLength(data);
  return bytes > SHOWN_BYTES ? `${data.slice(0, 2 + 2 * SHOWN_BYTES)}… (${bytes} bytes)` : data;
}

function opening({ type, to, input, value = '0x0', gasUsed }: CallFrame, abi: AbiCatalog): string {
  const what = input === '0x' ? undefined : (type.includes('CALL') && abi.call(input)) || shortened(input);
  const isPaid = value !== '0x0' && type !== 'DELEGATECALL';
  return [type, to, what, isPaid && `value ${BigInt(value)}`, `[${BigInt(gasUsed)} gas]`].filter(Boolean).join(' ');
}

function ending({ type, input, output, error, revertReason }: CallFrame, abi: AbiCatalog): string | undefined {
  if (error) return output ? `${error}: ${revertReason ?? abi.error(output) ?? shortened(output)}` : error;
  if (!output) return undefined;
  if (type.startsWith('CREATE')) return `deployed ${byteLength(output)} bytes`;
  return `returned ${abi.result(input, output) ?? shortened(output)}`;
}

/** A line for each frame, and under it its calls and logs in their order, and how it ended. */
export function treeLines(top: CallFrame, abi: AbiCatalog): string[] {
  const lines: string[] = [];
  const add = (depth: number, text: string) => lines.push('  '.repeat(Math.min(depth, DEEPEST_INDENT)) + inert(text));
  const visit = (frame: CallFrame, depth: number): void => {
    const { calls = [], logs = [] } = frame;
    add(depth, opening(frame, abi));
    let shown = 0;
    const visitUpTo = (end: number): void => {
      for (; shown < end; shown++) visit(calls[shown] as CallFrame, depth + 1);
    };
    for (const log of logs) {
      visitUpTo(Number(log.position));
      add(depth + 1, `log ${abi.log(log) ?? `[${log.topics.join(', ')}] ${shortened(log.data)}`}`);
    }
    visitUpTo(calls.length);
    const end = ending(frame, abi);
    if (end) add(depth + 1, end);
  };
  visit(top, 0);
  return lines;
}

/** The frame with its fields spelled as the CLI's JSON spells all others. */
export function treeJson({ calls, ...fields }: CallFrame): object {
  const renamed = Object.entries(fields).map(([name, value]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), value]);
  return { ...Object.fromEntries(renamed), calls: calls?.map(treeJson) };
}
