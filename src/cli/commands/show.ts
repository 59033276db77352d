import { findCheckpoint } from '../../catalog/catalog.js';
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { type Address, parseAddress } from '../../chain/hex.js';
import { provenBundle, readAccount } from '../../checkpoint/read/verify.js';
import type { AccountState } from '../../state/account-state.js';
import { action, ID_HELP } from '../action.js';
import { briefCheckpoint } from '../brief.js';

export const define = action<{ address?: Address }, CheckpointSummary | AccountState>({
  flags: (command) =>
    command.argument('<id>', ID_HELP).option('--address <address>', 'show this account, with its code', parseAddress),
  example: 'show latest --address 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c',
  brief: (result) => ('address' in result ? result : briefCheckpoint(result)),
  async run({ args: [id = ''], options: { address }, checkpoints }) {
    const store = await checkpoints();
    const checkpoint = await findCheckpoint(store, id);
    if (address) return { snapshot_id: checkpoint.snapshot_id, ...(await readAccount(store, checkpoint, address)) };
    await provenBundle(store, checkpoint, true);
    return summarize(checkpoint);
  },
});
