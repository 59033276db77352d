import { InputError } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';

const FETCH_AGAIN = 'Fetch the block again, or use another source.';

/** The mapper's refusals, each with the user's next step. */
const NEXT_STEPS = {
  empty_account_filter: 'Name at least one.',
  bad_params: 'Use the package of this evm-state version.',
  not_extended_block: 'Use a provider of Extended blocks, or another source.',
  unknown_block_version: 'Upgrade evm-state, or use another source.',
  bad_block_identity: FETCH_AGAIN,
  incomplete_trace: 'Use unfiltered Extended blocks, or another source.',
  truncated_block: FETCH_AGAIN,
  malformed_block: FETCH_AGAIN,
  unexplained_change: 'Use another source for this chain.',
  mapper_failed: 'Report this with the block.',
};

const REFUSAL = new RegExp(`\\b(${Object.keys(NEXT_STEPS).join('|')}): ([^.\\n]{1,300}\\.)`);

/** The named error for a refusal of the mapper, found in its own message or in a provider's report of it. */
export function findRefusal(text: string): InputError | undefined {
  const [, name, sentence] = REFUSAL.exec(text) ?? [];
  if (name === undefined || sentence === undefined) return undefined;
  const code = name as keyof typeof NEXT_STEPS;
  return new InputError(code, `${redact(sentence)} ${NEXT_STEPS[code]}`);
}
