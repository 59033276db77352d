import { join } from 'node:path';
import { expect, test, vi } from 'vitest';

test('under REQUIRE_TOOLS a missing tool fails the whole run, with the way to get it', async () => {
  vi.stubEnv('REQUIRE_TOOLS', '1');
  vi.stubEnv('GETH_BIN', join(import.meta.dirname, 'no-such-geth'));
  const { default: setup } = await import('../support/global-setup.js');
  await expect(setup()).rejects.toThrow('geth: run `make geth`');
});
