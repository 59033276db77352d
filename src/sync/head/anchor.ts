import type { Checkpoint } from '../../catalog/manifest.js';
import { differingAccounts } from '../../chain/accounts.js';
import { openCheckpointView } from '../../checkpoint/read/checkpoint-view.js';
import { lease } from '../../checkpoint/read/hold.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { HeadBlock } from '../../state/head-block.js';
import type { Store } from '../../store/store.js';

/** A checkpoint with its verified proofs. */
export interface Published {
  checkpoint: Checkpoint;
  proofs: ProofBundle;
}

const slotsOf = ({ slots }: ProvenAccount): string | undefined => slots && [...slots.keys()].join();

/** Whether two checkpoints hold the same accounts and slots, under the same rules. */
export function holdsTheSame(one: Published, other: Published): boolean {
  const differing = differingAccounts(one.proofs.accounts, other.proofs.accounts, (a, b) => slotsOf(a) === slotsOf(b));
  return differing.length === 0 && one.checkpoint.fork === other.checkpoint.fork;
}

/** A checkpoint's own block, as the first on a new anchor. `track` is given the release of its lease, once that begins. */
export async function anchorBlock(
  store: Store,
  { checkpoint, proofs }: Published,
  track: (release: Promise<void>) => void,
): Promise<HeadBlock> {
  const view = await openCheckpointView(store, checkpoint, { ...proofs, extras: undefined, transactions: undefined });
  const held = await lease(store, checkpoint, 'head');
  const { header, accounts, ancestors = [], nodeForks } = proofs;
  const anchor = { view, bytes: 0, release: () => track(held.release()) };
  return { header, ancestors, accounts, fork: checkpoint.fork, nodeForks, anchor, overlays: new Map(), bytes: 0 };
}
