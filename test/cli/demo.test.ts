import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { testWorkspace } from '../support/workspace.js';

test('the demo runs the main job on a real node and the embedded engine', async (context) => {
  const demo = [assetPath('scripts/demo/demo.mjs'), testWorkspace(context).path('démo dir')];
  const { stdout } = await promisify(execFile)(process.execPath, demo);
  expect(stdout).toMatch(
    /was sent (\d+)\.\n\$ evm-state track .*"result": "\1".*sync --serve.*eth_call at block \d+ gives/s,
  );
  expect(stdout).toMatch(/"slot_count": 2\d{3}/);
  expect(stdout).toMatch(/\$ evm-state verify-export export\nerror: .*does not match its proofs/);
  expect(stdout).toMatch(/gave this holder (\d+)\.\n\$ evm-state call latest .*"result": "\1"/s);
});
