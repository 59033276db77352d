import { VerificationError } from '../../../chain/errors.js';
import { threadPool } from '../../../disk/threads.js';
import type { Attestation, ValidatorSet } from './extra-data.js';
import { quorumOf, votersOf } from './rules.js';
import type { Signed } from './signature-worker.js';

/** A signature takes tens of milliseconds, which the thread that serves cannot spare. */
const thread = threadPool<Signed, boolean>('dist/proofs/consensus/bsc/signature-worker.js', {
  minThreads: 1,
  maxThreads: 1,
});

/** Throws unless a quorum of this set signed. */
export async function assertVotes(votes: Attestation, set: Pick<ValidatorSet, 'number' | 'keys'>): Promise<void> {
  const { source, message, signature } = votes;
  const keys = votersOf(votes, set);
  const validators = `${set.keys.length} validators that block ${set.number} names`;
  const advice = "The node's chain is not that of the trusted block. Use another node, and check the trusted hash.";
  if (keys.length < quorumOf(set)) {
    throw new VerificationError(
      'too_few_votes',
      `Block ${source.number} has the votes of ${keys.length} of the ${validators}, and needs ${quorumOf(set)}. ${advice}`,
    );
  }
  if (await thread.run({ keys, message, signature })) return;
  throw new VerificationError(
    'bad_votes',
    `The votes for block ${source.number} are not signed by the ${validators}. ${advice}`,
  );
}
