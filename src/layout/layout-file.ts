// Finds solc's storage layout in the files that compilers and their tools write.
import { dirname, join } from 'node:path';
import { InputError } from '../chain/errors.js';
import { type Hex, quote } from '../chain/hex.js';
import { readTextFile } from '../disk/input-file.js';
import { parseJsonText } from '../disk/json.js';
import type { Place, StructType } from './layout.js';
import { parseLayout } from './solc-layout.js';

const MAX_LAYOUT_BYTES = 256 * 2 ** 20;
/** Most of a build's file, and deeper than any other JSON may be. */
const SKIPPED = ['ast', 'AST', 'legacyAST', 'legacyAssembly', 'irAst', 'irOptimizedAst'];
const METADATA_DIGITS = 2 * 53;
const NAMES_SHOWN = 20;
const HOW_TO_GET =
  "Get one with `forge inspect CONTRACT storageLayout --json`, or add storageLayout to solc's outputSelection and compile again.";

export interface LayoutFile {
  layout: Place<StructType>;
  /** Whether an account's code is the contract's, if the file has that. */
  hasCode?(code: Hex): boolean;
}

type Fields = Record<string, unknown>;

const fieldsOf = (json: unknown): Fields => Object(json);

async function readJson(path: string, what: string): Promise<Fields> {
  const text = await readTextFile(path, what, MAX_LAYOUT_BYTES);
  if (/^\s*[|╭+]/.test(text)) throw new InputError('bad_layout', `The ${what} ${path} is a table. ${HOW_TO_GET}`);
  return fieldsOf(parseJsonText(text, `The ${what} ${path}`, SKIPPED));
}

/** A layout alone, or that of one contract's output or artifact. */
const layoutIn = (fields: Fields): unknown =>
  'storage' in fields ? fields : (fields.storageLayout ?? fields['storage-layout']);

/** The contracts of a whole compilation that have a layout, as `FILE:NAME`. */
function contractsIn(fields: Fields): [string, Fields][] {
  const entriesOf = (json: unknown) =>
    Object.entries(fieldsOf(json)).map(([name, value]): [string, Fields] => [name, fieldsOf(value)]);
  return entriesOf(fields.contracts ?? fieldsOf(fields.output).contracts)
    .flatMap(([file, inFile]): [string, Fields][] =>
      file.includes('.sol:') ? [[file, inFile]] : entriesOf(inFile).map(([name, one]) => [`${file}:${name}`, one]),
    )
    .filter(([, contract]) => layoutIn(contract));
}

function choose(fields: Fields, name: string | undefined, what: string): Fields {
  const all = contractsIn(fields);
  if (all.length === 0) throw new InputError('bad_layout', `${what} has no storage layout. ${HOW_TO_GET}`);
  const withStorage = all.filter(([, contract]) => /"slot\\?"/.test(JSON.stringify(layoutIn(contract))));
  const isNamed = ([full]: [string, Fields]) => full === name || full.endsWith(`:${name}`) || full.endsWith(`/${name}`);
  const chosen = name === undefined ? withStorage : all.filter(isNamed);
  const [[, only] = [], another] = chosen;
  if (only && !another) return only;
  const names = (another ? chosen : all).map(([full]) => full);
  const listed = `${names.slice(0, NAMES_SHOWN).join(', ')}${names.length > NAMES_SHOWN ? ' and more' : ''}`;
  const problem = another || name === undefined ? 'has several contracts' : `has no contract ${quote(name)}`;
  throw new InputError('bad_layout', `${what} ${problem}. Choose one with --contract: ${listed}.`);
}

/** Hardhat keeps the layout not in an artifact, but in the build that the artifact names. */
async function hardhatBuild(path: string, { _format, buildInfoId, sourceName }: Fields): Promise<string | undefined> {
  if (_format === 'hh-sol-artifact-1') {
    const { buildInfo } = await readJson(path.replace(/(\.json)?$/, '.dbg.json'), "artifact's debug file");
    return join(dirname(path), String(buildInfo));
  }
  if (typeof buildInfoId !== 'string') return undefined;
  const up = String(sourceName).replace(/[^/]+/g, '..');
  return join(dirname(path), up, 'build-info', `${buildInfoId}.output.json`);
}

function codeIn({ deployedBytecode, evm, 'bin-runtime': runtime }: Fields): Hex | undefined {
  const found = deployedBytecode ?? fieldsOf(evm).deployedBytecode ?? runtime;
  const code = fieldsOf(found).object ?? found;
  return typeof code === 'string' ? `0x${code.replace(/^0x/, '')}` : undefined;
}

/** `contract` chooses one where the file has several. */
export async function readLayout(path: string, contract?: string): Promise<LayoutFile> {
  const fields = await readJson(path, 'layout');
  const build = layoutIn(fields) ? undefined : await hardhatBuild(path, fields);
  const what = `The file ${build ?? path}`;
  let own = fields;
  if (build) {
    const name = `${fields.inputSourceName ?? fields.sourceName}:${fields.contractName}`;
    own = choose(await readJson(build, "artifact's build"), name, what);
  } else if (!layoutIn(fields)) own = choose(fields, contract, what);
  // Older releases of solc give these as JSON inside a string.
  const unwrap = (json: unknown): unknown => (typeof json === 'string' ? parseJsonText(json, what) : json);
  const layout = parseLayout(unwrap(layoutIn(own)), unwrap(own.abi ?? fields.abi), `The layout in ${build ?? path}`);
  const built = codeIn(own) ?? codeIn(fields);
  if (!built) return { layout };
  // Immutables and libraries are filled in later, but the hash of the sources at the end of the code stays.
  return { layout, hasCode: (code) => code.length === built.length && code.endsWith(built.slice(-METADATA_DIGITS)) };
}
