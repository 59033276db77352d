// The module's exports: the Substreams ABI, and two more that let the local host use one instance for many blocks.
import { readBlock } from './block';
import { compareOrder } from './change';
import { netChanges } from './net-state';
import { sendBlockState, sendStateChanges } from './output';
import { Params } from './params';
import { nameBlock } from './refusal';
import { SLACK } from './wire';

let keptParams: Params | null = null;
let keptBytes: usize = 0;

export function alloc(size: usize): usize {
  return heap.alloc(size + SLACK);
}

export function dealloc(_start: usize, _size: usize): void {}

export function map_block_state(params: usize, paramsLength: usize, block: usize, blockLength: usize): void {
  const ledger = readBlock(paramsAt(params, paramsLength), block, block + blockLength);
  sendBlockState(ledger.header, netChanges(ledger.changes));
}

export function map_state_changes(params: usize, paramsLength: usize, block: usize, blockLength: usize): void {
  const ledger = readBlock(paramsAt(params, paramsLength), block, block + blockLength);
  sendStateChanges(ledger.header, ledger.changes.sort(compareOrder));
}

/** Parses the params once. The entrypoints then ignore theirs. */
export function keep_params(params: usize, paramsLength: usize): void {
  keptParams = new Params(params, params + paramsLength);
  keptBytes = heap.alloc(0) - __heap_base;
}

/** Frees all that was allocated after `keep_params`, also after a refusal. */
export function reset(): void {
  heap.reset();
  heap.alloc(keptBytes);
  nameBlock(-1);
}

function paramsAt(start: usize, length: usize): Params {
  const kept = keptParams;
  return kept ? kept : new Params(start, start + length);
}
