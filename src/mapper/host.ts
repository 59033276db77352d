import { InputError, messageOf } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { startWasm } from '../disk/assets.js';
import { decodeBlockState } from './output.js';
import { type ChainRules, findModule, type ModuleName, mapperParams, notOurPackage } from './package.js';
import { findRefusal } from './refusal.js';

/** The largest Firehose block that is mapped. */
export const MAX_BLOCK_BYTES = 512 * 2 ** 20;

export type Mapper = ReturnType<typeof createMapper>;

interface MapperExports extends Record<string, unknown> {
  memory: { buffer: ArrayBuffer };
  alloc(size: number): number;
  keep_params(start: number, length: number): void;
  reset(): void;
}

type Entrypoint = (params: number, paramsLength: number, block: number, blockLength: number) => void;

/**
 * Maps bare `sf.ethereum.type.v2.Block` messages in this process. A refusal is a named InputError, and leaves the
 * mapper usable. Results share no memory with the input or with each other.
 */
export function createMapper(packageBytes: Uint8Array, chain: ChainRules, accounts: readonly Address[]) {
  const params = Buffer.from(mapperParams(chain, accounts));
  const mapBlockState = instantiate(packageBytes, 'map_block_state', params);
  return { blockState: (block: Uint8Array) => decodeBlockState(mapBlockState(block)) };
}

export function blockTooLarge(bytes: number): InputError {
  const limit = `${MAX_BLOCK_BYTES / 2 ** 20} MiB`;
  return new InputError(
    'block_too_large',
    `A block of ${bytes} bytes is over the limit of ${limit}. Check its source.`,
  );
}

/** One instance of a module, as a function from a block to the module's output. */
export function instantiate(packageBytes: Uint8Array, name: ModuleName, params: Uint8Array) {
  const { module, binary } = findModule(packageBytes, name);
  let wasm: MapperExports;
  let paramsStart: number;
  let output = new Uint8Array();
  let panic = '';

  // Growing the memory replaces its buffer, so no view is kept.
  const view = (start: number, length: number) => new Uint8Array(wasm.memory.buffer, start >>> 0, length >>> 0);
  const write = (bytes: Uint8Array): number => {
    const start = wasm.alloc(bytes.length);
    view(start, bytes.length).set(bytes);
    return start;
  };
  const env = {
    output(start: number, length: number) {
      output = view(start, length).slice();
    },
    register_panic(start: number, length: number) {
      panic = new TextDecoder().decode(view(start, length));
    },
  };

  let entrypoint: Entrypoint;
  try {
    wasm = startWasm(binary.content, { env });
    entrypoint = wasm[module.binaryEntrypoint] as Entrypoint;
    if (typeof entrypoint !== 'function') throw new Error(`${name} has no entrypoint`);
    paramsStart = write(params);
    wasm.keep_params(paramsStart, params.length);
  } catch (error) {
    throw findRefusal(panic) ?? notOurPackage('The package', `its code does not start (${messageOf(error)})`);
  }

  return (block: Uint8Array): Uint8Array => {
    if (block.length > MAX_BLOCK_BYTES) throw blockTooLarge(block.length);
    output = new Uint8Array();
    panic = '';
    try {
      wasm.reset();
      entrypoint(paramsStart, params.length, write(block), block.length);
    } catch (cause) {
      const message = `The mapper stopped: ${messageOf(cause)}. Report this with the block.`;
      throw findRefusal(panic) ?? new InputError('mapper_failed', message, { cause });
    }
    return output;
  };
}
