import { expect } from 'vitest';
import { EMPTY_CODE_HASH, EMPTY_ROOT, ZERO_HASH } from '../../src/chain/hex.js';
import { quantity } from './hex.mjs';

export { DEV_ACCOUNT, hasGeth, startGeth } from './geth.mjs';
export { startFinalProxy } from './geth-proxy.mjs';
export { runScenario } from './geth-scenario.mjs';

/** An account at a block as geth itself gives it, in the fields of `show --address`. */
export async function gethAccount(geth, address, number) {
  const tag = quantity(number);
  const proof = await geth.call('eth_getProof', address, [], tag);
  const exists = proof.codeHash !== ZERO_HASH;
  return {
    address,
    exists,
    nonce: String(BigInt(proof.nonce)),
    balance: String(BigInt(proof.balance)),
    code: await geth.call('eth_getCode', address, tag),
    code_hash: exists ? proof.codeHash : EMPTY_CODE_HASH,
    storage_root: exists ? proof.storageHash : EMPTY_ROOT,
  };
}

/** Asserts that a checkpoint, as the built CLI shows it, has geth's block and geth's state for these accounts. */
export async function expectGethState(space, geth, accounts, id = 'latest') {
  const { header } = await space.ok('show', id);
  expect(header.hash).toBe((await geth.call('eth_getBlockByNumber', quantity(header.number), false)).hash);
  for (const address of accounts) {
    expect(await space.ok('show', id, '--address', address)).toMatchObject(
      await gethAccount(geth, address, header.number),
    );
  }
}
