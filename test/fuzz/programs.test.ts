import { expect, test } from 'vitest';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { createMapper } from '../../src/mapper/host.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { ingest } from '../../src/runner/ingest.js';
import { openSource } from '../../src/sources/open.js';
import { writeBundles } from '../support/firehose.js';
import { ModelChain, pageOut } from '../support/model-chain.js';
import { seeded } from '../support/seeded.mjs';
import { unpackChanges } from '../support/unpack-changes.js';
import { casesOf } from '../support/vm-cases.js';
import { FORKS, VM_CHAIN, VmChain } from '../support/vm-chain.js';
import { testWorkspace } from '../support/workspace.js';
import { SCALE } from './fuzz.js';

const SEEDS = Array.from({ length: 3 * SCALE }, (_, seed) => seed);
const chains = new Map();
function chainOf(seed) {
  if (!chains.has(seed)) chains.set(seed, VmChain.run(seed, { ver: 3 + (seed % 3), losesOrdinals: seed % 2 === 1 }));
  return chains.get(seed);
}

/**
 * A checkpoint takes a field that no block mentions from the proof, and a later write hides an earlier mistake. So the
 * mapper's output alone must also give the VM's state root after every block.
 */
async function replay({ accounts, blocks }) {
  const mapper = createMapper(await readPackageFile(), VM_CHAIN, accounts);
  const model = new ModelChain();
  for (const { number, bytes, header } of blocks) {
    const { deleted, storage, balances, nonces, codes, unobserved } = unpackChanges(mapper.blockState(bytes));
    expect(unobserved).toEqual([]);
    const changes = new Map();
    const of = (address) => changes.get(address) ?? changes.set(address, { address }).get(address);
    for (const address of deleted) of(address).deleted = true;
    for (const field of [...balances, ...nonces, ...codes]) Object.assign(of(field.address), field);
    for (const { address, slot, value } of storage)
      of(address).storage = [...(of(address).storage ?? []), [slot, value]];
    await model.mine(...changes.values());
    expect(model.headers[number].stateRoot, `the state root of block ${number}`).toBe(header.stateRoot);
  }
  return model;
}

test.for(SEEDS)("seed %i: the mapper and a series of checkpoints reproduce the VM's state", async (seed, context) => {
  const chain = await chainOf(seed);
  const model = await replay(chain);
  const { store, path } = testWorkspace(context);
  const { below } = seeded(`checkpoints ${seed}`);
  const { accounts, blocks } = chain;
  writeBundles(path('blocks'), blocks, 5);
  const source = await openSource({ name: 'files', endpoint: path('blocks') }, VM_CHAIN);
  let checkpoint;
  for (let stopBlock = 0; stopBlock < blocks.length; ) {
    stopBlock = Math.min(stopBlock + 7 + below(3), blocks.length);
    await ingest(store, { chain: VM_CHAIN, accounts, source, startBlock: 0, stopBlock });
    const bundle = await chain.bundle(accounts, stopBlock - 1);
    checkpoint = await createCheckpoint(store, { bundle, base: checkpoint?.snapshot_id });
    expect(checkpoint.accounts.map((account) => account.slot_count)).toEqual(
      accounts.map((account) => model.entries(account, stopBlock - 1).length),
    );
  }
  for (const { address } of checkpoint.accounts.toSorted((a, b) => b.layers.length - a.layers.length).slice(0, 3)) {
    expect(await pageOut(store, checkpoint, address)).toEqual(model.entries(address));
  }
});

const ON_EVERY_FORK = [
  'a cleared slot',
  'a write by DELEGATECALL',
  'a write in a failed call',
  'a write under a failed call',
  'a transfer',
  'an undone transfer',
  'a revert',
  'out of gas',
  'a failed transaction',
  'CREATE',
  'CREATE2',
  'a failed inner creation',
  'SELFDESTRUCT of a new contract',
  'SELFDESTRUCT of an older contract',
  'an undone SELFDESTRUCT',
];
const ON_SOME_FORK = [
  'a write by CALLCODE',
  'a CREATE2 collision',
  'a failed creation transaction',
  'creation at an address that was paid',
  'a transfer after SELFDESTRUCT',
  'SELFDESTRUCT by DELEGATECALL',
  'shanghai: re-creation in one block',
  'shanghai: re-creation in a later block',
  'prague: a delegation',
  'prague: a cleared delegation',
  "prague: the sender's own delegation",
  'prague: a delegation in a failed transaction',
  "prague: a write to a delegated account's storage",
];

test('the random programs reach every interesting case', async () => {
  const all = await Promise.all(SEEDS.map(chainOf));
  const seen = [...new Set(all.flatMap((chain) => [...casesOf(chain)]))];
  const wanted = [...FORKS.flatMap((fork) => ON_EVERY_FORK.map((name) => `${fork}: ${name}`)), ...ON_SOME_FORK];
  if (SCALE > 1) {
    const transactions = all.flatMap(({ blocks }) => blocks.slice(1).flatMap((block) => block.transactions)).length;
    console.log(`${all.reduce((sum, chain) => sum + chain.programs, 0)} programs, ${transactions} transactions`);
  }
  expect(wanted.filter((name) => !seen.some((found) => found.endsWith(name)))).toEqual([]);
});
