// Compiles the mapper and wraps it in the .spkg. Neither file holds a time or a path, so a build is reproducible.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { create, toBinary } from '@bufbuild/protobuf';
import asc from 'assemblyscript/asc';
import { file_evm_state_v1_state } from '../../dist/mapper/gen/evm_state/v1/state_pb.js';
import { file_sf_substreams_sink_database_v1_database } from '../../dist/mapper/gen/sf/substreams/sink/database/v1/database_pb.js';
import {
  file_sf_substreams_sink_sql_v1_services,
  Service_Engine,
  ServiceSchema,
} from '../../dist/mapper/gen/sf/substreams/sink/sql/v1/services_pb.js';
import { PackageSchema } from '../../dist/mapper/gen/sf/substreams/v1/package_pb.js';
import { BINARY_TYPE, BLOCK_TYPE, OUTPUT_TYPES, shippedPackagePath } from '../../dist/mapper/package.js';

const DOCS = {
  map_block_state: 'The final value of each key that a block changes in the chosen accounts.',
  map_state_changes: 'Every persisted change of the chosen accounts, with its transaction and old and new values.',
  db_out: 'The changes of map_block_state as rows for the SQL sink. They are not proven.',
};
// BSC's rules. The mapper refuses to run until the accounts are filled in.
const DEFAULT_PARAMS = 'cancun=1718863500&parlia=true&accounts=';

async function compile(source, file) {
  const { error } = await asc.main(
    [
      `src/mapper/assembly/${source}`,
      ...['--outFile', file, '--runtime', 'stub', '--optimizeLevel', '3', '--shrinkLevel', '0'],
      ...['--use', 'abort=src/mapper/assembly/refusal/abort'],
    ],
    { stderr: process.stderr },
  );
  if (error) throw error;
  return { type: BINARY_TYPE, content: readFileSync(file) };
}

// A module's hash covers its whole binary. `db_out` has one of its own, so a change to it keeps providers' caches of the others.
const binaries = [
  await compile('index.ts', 'dist/mapper/mapper.wasm'),
  await compile('db-out.ts', 'dist/mapper/db-out.wasm'),
];
const sink = create(ServiceSchema, {
  schema: readFileSync('sql/mapper/sink.sql', 'utf8'),
  engine: Service_Engine.postgres,
});

const { version, description } = JSON.parse(readFileSync('package.json', 'utf8'));
const modules = Object.entries(OUTPUT_TYPES).map(([name, type]) => ({
  name,
  kindMap: { outputType: `proto:${type}` },
  binaryIndex: name === 'db_out' ? 1 : 0,
  binaryEntrypoint: name,
  inputs: [
    { input: { case: 'params', value: { value: DEFAULT_PARAMS } } },
    { input: { case: 'source', value: { type: BLOCK_TYPE } } },
  ],
  output: { type: `proto:${type}` },
}));
const spkg = create(PackageSchema, {
  protoFiles: [
    file_evm_state_v1_state,
    file_sf_substreams_sink_database_v1_database,
    file_sf_substreams_sink_sql_v1_services,
  ].map(({ proto }) => proto),
  version: 1n,
  modules: { modules, binaries },
  sinkModule: 'db_out',
  // Older sinks take the type's name only without a host before it.
  sinkConfig: { typeUrl: ServiceSchema.typeName, value: toBinary(ServiceSchema, sink) },
  moduleMeta: modules.map(({ name }) => ({ doc: DOCS[name] })),
  packageMeta: [{ name: 'evm_state', version: `v${version}`, description }],
});
rmSync('spkg', { recursive: true, force: true });
mkdirSync('spkg');
writeFileSync(shippedPackagePath(), toBinary(PackageSchema, spkg));
