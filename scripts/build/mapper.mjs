// Compiles the mapper and wraps it in the .spkg. Neither file holds a time or a path, so a build is reproducible.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { create, toBinary } from '@bufbuild/protobuf';
import asc from 'assemblyscript/asc';
import { file_evm_state_v1_state } from '../../dist/mapper/gen/evm_state/v1/state_pb.js';
import { PackageSchema } from '../../dist/mapper/gen/sf/substreams/v1/package_pb.js';
import { BINARY_TYPE, BLOCK_TYPE, OUTPUT_TYPES, shippedPackagePath } from '../../dist/mapper/package.js';

const WASM = 'dist/mapper/mapper.wasm';
const DOCS = {
  map_block_state: 'The final value of each key that a block changes in the chosen accounts.',
  map_state_changes: 'Every persisted change of the chosen accounts, with its transaction and old and new values.',
};
// BSC's rules. The mapper refuses to run until the accounts are filled in.
const DEFAULT_PARAMS = 'cancun=1718863500&parlia=true&accounts=';

const { error } = await asc.main(
  [
    'src/mapper/assembly/index.ts',
    ...['--outFile', WASM, '--runtime', 'stub', '--optimizeLevel', '3', '--shrinkLevel', '0'],
    ...['--use', 'abort=src/mapper/assembly/refusal/abort'],
  ],
  { stderr: process.stderr },
);
if (error) throw error;

const { version, description } = JSON.parse(readFileSync('package.json', 'utf8'));
const modules = Object.entries(OUTPUT_TYPES).map(([name, type]) => ({
  name,
  kindMap: { outputType: `proto:${type}` },
  binaryEntrypoint: name,
  inputs: [
    { input: { case: 'params', value: { value: DEFAULT_PARAMS } } },
    { input: { case: 'source', value: { type: BLOCK_TYPE } } },
  ],
  output: { type: `proto:${type}` },
}));
const spkg = create(PackageSchema, {
  protoFiles: [file_evm_state_v1_state.proto],
  version: 1n,
  modules: { modules, binaries: [{ type: BINARY_TYPE, content: readFileSync(WASM) }] },
  moduleMeta: modules.map(({ name }) => ({ doc: DOCS[name] })),
  packageMeta: [{ name: 'evm_state', version: `v${version}`, description }],
});
rmSync('spkg', { recursive: true, force: true });
mkdirSync('spkg');
writeFileSync(shippedPackagePath(), toBinary(PackageSchema, spkg));
