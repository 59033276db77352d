import { describe, expect, test } from 'vitest';
import { resolveChain } from '../../../src/chain/chains.js';
import { describePackage, mapperParams, readPackageFile } from '../../../src/mapper/package.js';
import { decode } from '../../support/grpc-server.mjs';
import { TOKEN, testProvider, tokenChain } from '../../support/grpc-sources.js';
import { has } from '../../support/prerequisites.mjs';
import { blocksFrame } from '../../support/substreams-server.mjs';

const isInstalled = has('substreams-core');
// Named by a variable, so that the file still loads where the package is missing.
const name = '@substreams/core';
const [core, proto] = isInstalled ? [await import(name), await import(`${name}/proto`)] : [];
const spkg = await readPackageFile();
const chain = resolveChain('bsc');

function configuredPackage() {
  const pkg = core.createSubstream(spkg);
  core.applyParams([`map_block_state=${mapperParams(chain, [TOKEN])}`], pkg.modules.modules);
  return pkg;
}

describe.skipIf(!isInstalled)('@substreams/core', () => {
  test('accepts the package and finds all output types in it', () => {
    const pkg = core.createSubstream(spkg);
    core.validatePackageAndModules(pkg);
    const registry = core.createRegistry(pkg);
    const types = pkg.modules.modules.map((module) => [module.name, core.getOutputType(module, registry)?.typeName]);
    expect(types).toEqual([
      ['map_block_state', 'evm_state.v1.BlockState'],
      ['map_state_changes', 'evm_state.v1.StateChanges'],
      ['db_out', 'sf.substreams.sink.database.v1.DatabaseChanges'],
    ]);
  });

  test('computes the module hash that a run records', async () => {
    const hash = await core.createModuleHashHex(configuredPackage().modules, 'map_block_state');
    expect(describePackage(spkg, chain, [TOKEN]).moduleHash).toBe(hash);
  });

  test('builds the request that the client sends', async (context) => {
    const provider = await testProvider(context, 'substreams', { blocks: tokenChain(9), versions: [2] });
    await provider.numbers({ startBlock: 3, stopBlock: 8 });
    const theirs = core.createRequest({
      substreamPackage: configuredPackage(),
      outputModule: 'map_block_state',
      startBlockNum: 3,
      stopBlockNum: 8,
      productionMode: true,
      finalBlocksOnly: true,
    });
    expect(proto.Request.fromBinary(provider.calls.at(-1).bytes).toJson()).toEqual(theirs.toJson());
    expect(decode(provider.calls[0].bytes)[7][0].equals(spkg)).toBe(true);
  });

  test("reads the test provider's messages", () => {
    const block = { number: 7, hash: '0xab', output: Uint8Array.of(8, 1, 16, 7) };
    const message = blocksFrame([block], { version: 2, finalHeight: 9, gzip: false }).subarray(5);
    const response = proto.Response.fromBinary(message);
    expect(response.message.value).toMatchObject({ clock: { id: 'ab', number: 7n }, finalBlockHeight: 9n });
    expect(core.unpackMapOutput(response, core.createRegistry(core.createSubstream(spkg))).number).toBe(7n);
  });
});
