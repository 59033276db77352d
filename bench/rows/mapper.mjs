// Twelve Ethereum blocks, in memory, on one thread. Our side copies each block into the WebAssembly module, maps it and
// decodes the output. The peer only decodes. Each side's figure is its median pass over the blocks.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { resolveChain } from '../../dist/chain/chains.js';
import { assetPath } from '../../dist/disk/assets.js';
import { createMapper } from '../../dist/mapper/host.js';
import { readPackageFile } from '../../dist/mapper/package.js';
import { readBlockFile } from '../../dist/sources/files/block-file.js';
import { inTurn, secondsOf } from '../harness.mjs';
import { hasPeer, runPeer } from '../peers.mjs';

const BLOCKS = join(process.env.CORPUS_DIR || join(assetPath('.'), '../shared/corpus'), 'ethereum-2023/blocks');
const WETH = '0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2';
const USDC = '0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48';
const USDT = '0xdac17f958d2ee523a2206206994597c13d831ec7';
const ACCOUNTS = [USDC, WETH, USDT];
const PASSES = 21;

const sortedRecords = ({ storage }) =>
  Buffer.from(storage)
    .toString('hex')
    .match(/.{168}/g)
    .sort()
    .join('');

export async function measureMapper({ runs, note }) {
  if (!existsSync(BLOCKS)) return { mapper: { needs: BLOCKS } };
  if (!hasPeer('prost-decode')) return { mapper: { needs: 'Rust' } };
  note('Mapper');
  const blocks = [];
  for (const name of readdirSync(BLOCKS).sort()) {
    for await (const { bytes } of readBlockFile(join(BLOCKS, name))) blocks.push(bytes);
  }
  const mapper = createMapper(await readPackageFile(), resolveChain('ethereum'), ACCOUNTS);
  const mapAll = () => blocks.map((bytes) => mapper.blockState(bytes));
  const storage = mapAll().map(sortedRecords);

  const directory = assetPath('localdata/bench/mapper');
  const files = blocks.map((_, at) => join(directory, `${at}.binpb`));
  mkdirSync(directory, { recursive: true });
  try {
    for (const [at, file] of files.entries()) writeFileSync(file, blocks[at]);
    const times = await inTurn(3 * runs, {
      async prost_ms() {
        const peer = await runPeer('prost-decode', PASSES, ACCOUNTS.join(), ...files);
        assert.deepEqual(storage, peer.storage, 'The mapper and prost found different storage');
        return peer.seconds * 1000;
      },
      mapper_ms: async () => (await inTurn(PASSES, { pass: () => secondsOf(mapAll) })).pass * 1000,
    });
    const bytes = blocks.reduce((sum, block) => sum + block.length, 0);
    return { mapper: { ratio: times.prost_ms / times.mapper_ms, ...times, blocks: blocks.length, bytes } };
  } finally {
    rmSync(directory, { recursive: true });
  }
}
