// Builds dist/evm/runtime.wasm, after generating its tables from the ones that the host and the compiler use.
// It runs after trie.mjs, whose Keccak it shares.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import asc from 'assemblyscript/asc';
import * as codes from '../../dist/evm/engine/codes.js';
import { OPCODES } from '../../dist/evm/engine/opcodes.js';
import { SCHEDULES } from '../../dist/evm/engine/schedule.js';

const FOLDER = 'src/evm/assembly';
const opcodes = [...OPCODES.values()];
const enumOf = (name, pairs) => `export enum ${name} { ${pairs.map((pair) => pair.join(' = ')).join(', ')} }`;

const tables = [
  enumOf(
    'Op',
    opcodes.map(({ name, byte }) => [name, byte]),
  ),
  ...Object.entries(codes).map(([name, members]) => enumOf(name, Object.entries(members))),
  `@unmanaged export class Schedule { ${Object.keys(SCHEDULES.byzantium).join(': i64; ')}: i64; }`,
];

const functions = opcodes.filter(({ kind }) => kind !== 'stack' && kind !== 'jump');
const links = readdirSync(`${FOLDER}/opcodes`).flatMap((file) => {
  const text = readFileSync(`${FOLDER}/opcodes/${file}`, 'utf8');
  const names = functions.map(({ name }) => name).filter((name) => text.includes(`export function ${name}(`));
  return ['import', 'export'].map((verb) => `${verb} { ${names} } from '../opcodes/${file.replace('.ts', '')}';`);
});
const operate = [
  ...links,
  'export function operate(op: u32, top: usize): i32 { switch (op) {',
  ...functions.map(
    ({ name, byte, kind }) => `case ${byte}: ${kind === 'pure' ? `${name}(top); break` : `return ${name}(top)`};`,
  ),
  '} return 0; }',
];

mkdirSync(`${FOLDER}/gen`, { recursive: true });
writeFileSync(`${FOLDER}/gen/tables.ts`, tables.join('\n'));
writeFileSync(`${FOLDER}/gen/operate.ts`, operate.join('\n'));

const flags = '-O3 --runtime stub --enable simd --noAssert --use abort= --exportTable --disableWarning 201';
const { error, stderr } = await asc.main(`${FOLDER}/index.ts -o dist/evm/runtime.wasm ${flags}`.split(' '));
if (error) throw new Error(`The EVM's runtime does not compile:\n${stderr}`, { cause: error });
