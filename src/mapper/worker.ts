import { Tinypool } from 'tinypool';
import type { BlockState } from '../chain/block-state.js';
import { type ErrorCode, InputError } from '../chain/errors.js';
import { createMapper, type Mapper } from './host.js';

export type MapperSetup = Parameters<typeof createMapper>;

/** An error loses its class and code on the way between threads, so a refusal travels as data. */
export type Mapped = { state: BlockState } | { refusal: { code: ErrorCode; message: string } };

let mapper: Mapper | undefined;

/** The pool's entry. */
export default function mapBlock(block: Uint8Array): Mapped {
  try {
    mapper ??= createMapper(...(Tinypool.workerData as MapperSetup));
    return { state: mapper.blockState(block) };
  } catch (error) {
    if (error instanceof InputError) return { refusal: { code: error.code, message: error.message } };
    throw error;
  }
}
