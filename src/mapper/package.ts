import { createHash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { create, fromBinary } from '@bufbuild/protobuf';
import type { Chain } from '../chain/chains.js';
import { sortedSet } from '../chain/collections.js';
import { InputError, messageOf } from '../chain/errors.js';
import { type Address, sha256 } from '../chain/hex.js';
import { assetPath, packageVersion } from '../disk/assets.js';
import { BlockStateSchema, StateChangesSchema } from './gen/evm_state/v1/state_pb.js';
import {
  type Binary,
  type Module,
  type Modules,
  ModulesSchema,
  PackageSchema,
} from './gen/sf/substreams/v1/package_pb.js';

export const BINARY_TYPE = 'wasm/rust-v1';
export const BLOCK_TYPE = 'sf.ethereum.type.v2.Block';
export const OUTPUT_TYPES = {
  map_block_state: BlockStateSchema.typeName,
  map_state_changes: StateChangesSchema.typeName,
  db_out: 'sf.substreams.sink.database.v1.DatabaseChanges',
} as const;
export type ModuleName = keyof typeof OUTPUT_TYPES;

declare const WebAssembly: { validate(code: Uint8Array): boolean };

const MAX_PACKAGE_BYTES = 16 * 2 ** 20;

/** What the mapper needs to know of a chain. */
export type ChainRules = Pick<Chain, 'cancunTime' | 'parlia'>;

export function shippedPackagePath(): string {
  return assetPath(`spkg/evm-state-v${packageVersion()}.spkg`);
}

/** Reads an evm-state .spkg, by default the one that ships with this version. */
export async function readPackageFile(path?: string): Promise<Uint8Array> {
  const file = path ?? shippedPackagePath();
  let bytes: Uint8Array;
  try {
    const info = await stat(file);
    if (!info.isFile()) throw new Error('it is not a file');
    if (info.size > MAX_PACKAGE_BYTES) throw new Error(`it is larger than ${MAX_PACKAGE_BYTES / 2 ** 20} MiB`);
    bytes = await readFile(file);
  } catch (cause) {
    const next = path === undefined ? 'Run `npm run build`, or install evm-state again.' : 'Check --package.';
    throw new InputError('bad_package', `Cannot read the package ${file}: ${messageOf(cause)}. ${next}`, { cause });
  }
  if (!WebAssembly.validate(findModule(bytes, 'map_block_state', file).binary.content)) {
    throw notOurPackage(file, 'its code is not valid WebAssembly');
  }
  return bytes;
}

/** What identifies a package, and its work on these accounts in a provider's cache. */
export function describePackage(packageBytes: Uint8Array, chain: ChainRules, accounts: readonly Address[]) {
  const { module, binary } = findModule(packageBytes, 'map_block_state');
  return {
    checksum: sha256(packageBytes),
    moduleHash: moduleHash(module, binary, mapperParams(chain, accounts)),
  };
}

/** The `modules` of a Substreams request: the one module, with its params filled in. */
export function requestModules(packageBytes: Uint8Array, chain: ChainRules, accounts: readonly Address[]): Modules {
  const { module, binary } = findModule(packageBytes, 'map_block_state');
  for (const { input } of module.inputs) if (input.case === 'params') input.value.value = mapperParams(chain, accounts);
  return create(ModulesSchema, { modules: [{ ...module, binaryIndex: 0 }], binaries: [binary] });
}

/** One spelling for each choice of chain and accounts, because the params are part of the module hash. */
export function mapperParams(chain: ChainRules, accounts: readonly Address[]): string {
  if (accounts.length === 0) {
    throw new InputError('empty_account_filter', 'The mapper was given no account. Name at least one.');
  }
  const list = sortedSet(accounts).join(',');
  return `cancun=${chain.cancunTime ?? 'never'}&parlia=${chain.parlia}&accounts=${list}`;
}

/** The Substreams hash of a map module whose inputs are params and the block. */
export function moduleHash(module: Module, binary: Binary, params: string): string {
  const initialBlock = Buffer.alloc(8);
  initialBlock.writeBigUInt64LE(module.initialBlock);
  const hash = createHash('sha1').update('initial_block').update(initialBlock).update('kind').update('map');
  hash.update('binary').update(binary.type).update(binary.content);
  hash.update('inputs').update('params').update(params).update('source').update(BLOCK_TYPE);
  return hash.update('ancestors').update('entrypoint').update(module.binaryEntrypoint).digest('hex');
}

/** A module of the package and its code, checked to have the inputs and the output that evm-state expects. */
export function findModule(packageBytes: Uint8Array, name: ModuleName, what = 'The package') {
  let modules: Modules | undefined;
  try {
    modules = fromBinary(PackageSchema, packageBytes).modules;
  } catch {
    throw notOurPackage(what, 'it is not an .spkg file');
  }
  const module = modules?.modules.find((candidate) => candidate.name === name);
  if (!module) throw notOurPackage(what, `it has no module ${name}`);
  const [params, source, ...others] = module.inputs.map(({ input }) => input);
  if (params?.case !== 'params' || source?.case !== 'source' || source.value.type !== BLOCK_TYPE || others.length > 0) {
    throw notOurPackage(what, `${name} does not take params and a block`);
  }
  if (module.kindMap?.outputType !== `proto:${OUTPUT_TYPES[name]}`) {
    throw notOurPackage(what, `${name} does not output ${OUTPUT_TYPES[name]}`);
  }
  const binary = modules?.binaries[module.binaryIndex];
  if (binary?.type !== BINARY_TYPE) throw notOurPackage(what, `${name} has no ${BINARY_TYPE} code`);
  return { module, binary };
}

export function notOurPackage(what: string, why: string): InputError {
  return new InputError(
    'bad_package',
    `${what} is not an evm-state package: ${why}. Drop --package to use the shipped one.`,
  );
}
