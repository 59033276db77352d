import { Tinypool } from 'tinypool';
import type { BlockState } from '../chain/block-state.js';
import { InputError } from '../chain/errors.js';
import { createMapper, type Mapper } from './host.js';

export type MapperSetup = Parameters<typeof createMapper>;

let mapper: Mapper | undefined;

/** The pool's entry. A refused block gives nothing. */
export default function mapBlock(block: Uint8Array): BlockState | undefined {
  try {
    mapper ??= createMapper(...(Tinypool.workerData as MapperSetup));
    return mapper.blockState(block);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
