import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { resolveChain } from '../../../src/chain/chains.js';
import { assetPath } from '../../../src/disk/assets.js';
import { instantiate } from '../../../src/mapper/host.js';
import { findModule, mapperParams, readPackageFile } from '../../../src/mapper/package.js';
import { corpusJson, corpusPath, hasCorpus } from '../../support/corpus.js';
import { TOKEN, tokenChain } from '../../support/grpc-sources.js';
import { has } from '../../support/prerequisites.mjs';

const LIBRARY = assetPath('localdata/wasmtime');
const spkg = await readPackageFile();
const chain = resolveChain(1515, 'never');

function underWasmtime(name, accounts, blocks) {
  const { module, binary } = findModule(spkg, name);
  const hex = (bytes) => Buffer.from(bytes).toString('hex');
  const job = { code: hex(binary.content), entrypoint: module.binaryEntrypoint, params: mapperParams(chain, accounts) };
  const printed = execFileSync('python3', [assetPath('test/tools/wasmtime/run.py')], {
    input: JSON.stringify({ ...job, blocks: blocks.map(hex) }),
    env: { ...process.env, PYTHONPATH: LIBRARY },
    maxBuffer: 2 ** 28,
  });
  return JSON.parse(String(printed));
}

describe.skipIf(!has('wasmtime'))("under wasmtime, with only a provider's imports", () => {
  test.for(['map_block_state', 'map_state_changes', 'db_out'])('%s gives what the local host gives', (name) => {
    const real = hasCorpus ? readdirSync(corpusPath('devnet/blocks')) : [];
    const blocks = [
      ...tokenChain(3).map(({ bytes }) => bytes),
      ...real.map((file) => readFileSync(corpusPath(`devnet/blocks/${file}`))),
    ];
    const accounts = [TOKEN, ...(hasCorpus ? Object.keys(corpusJson('devnet/answers-26.json').accounts) : [])];
    const map = instantiate(spkg, name, Buffer.from(mapperParams(chain, accounts)));
    const local = blocks.map((block) => ({ output: Buffer.from(map(block)).toString('hex') }));
    expect(local.filter(({ output }) => output === '')).toEqual([]);
    expect(underWasmtime(name, accounts, blocks)).toMatchObject(local);
  });

  test('a refusal registers its text and traps', () => {
    const [{ bytes }] = tokenChain(1, () => ({ ver: 9 }));
    expect(underWasmtime('map_block_state', [TOKEN], [bytes])).toEqual([
      { panic: expect.stringMatching(/^unknown_block_version: /), trapped: true },
    ]);
  });
});
