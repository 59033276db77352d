// Builds the modules in dist/trie.
import { mkdirSync, writeFileSync } from 'node:fs';
import asc from 'assemblyscript/asc';
import { keccakSource } from '../keccak.mjs';

mkdirSync('src/trie/assembly/gen', { recursive: true });
writeFileSync('src/trie/assembly/gen/keccak.ts', keccakSource());

const flags = '-O3 --runtime stub --enable simd --noAssert --use abort=';
for (const name of ['kernel', 'miner']) {
  const command = `src/trie/assembly/${name}.ts -o dist/trie/${name}.wasm ${flags}`;
  const { error, stderr } = await asc.main(command.split(' '));
  if (error) throw new Error(`The trie ${name} does not compile:\n${stderr}`, { cause: error });
}
