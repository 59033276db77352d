import type { BlockState } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { HISTORY_CONTRACT, hasKnownHistory } from '../../chain/rules/system-accounts.js';
import { portalFork } from './join.js';
import { type Range, stateDiffQuery } from './query.js';
import { type ReplyContext, readReplies } from './replies.js';
import { parseLine } from './state-diffs.js';

/** Every block of a range, once and in order, for accounts that fit one query. */
export function readRange(
  { chain, ...context }: ReplyContext & { chain: Chain },
  accounts: readonly Address[],
  range: Range,
): AsyncIterable<BlockState[]> {
  const chosen = new Set(accounts);
  const needsRequestsHash = chosen.has(HISTORY_CONTRACT) && !hasKnownHistory(chain);
  const query = (start: number) => stateDiffQuery(accounts, { ...range, start }, needsRequestsHash);
  let last: BlockState | undefined;
  return readReplies(context, range, query, (line, next) => {
    const block = parseLine(line, chain, chosen);
    if (block.number === last?.number && block.hash !== last.hash) throw portalFork(last, block);
    if (block.number > next) {
      throw new VerificationError(
        'gap',
        `The Portal sent block ${block.number} where block ${next} was due. Use another --source for that block.`,
      );
    }
    if (block.number === next) last = block;
    return block;
  });
}
