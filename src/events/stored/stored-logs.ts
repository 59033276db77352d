// Answers from the stored logs, but only where they are complete and of the chain that is asked about.

import { addressesOf, listAddresses, without } from '../../chain/accounts.js';
import { getOrAdd } from '../../chain/collections.js';
import { InputError, RefusedError, VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import {
  assertOrdered,
  type BlockLog,
  type BlockRange,
  type LogFilter,
  type LogSource,
  type Tip,
} from '../../chain/logs.js';
import type { Store } from '../../store/store.js';
import { type Coverage, type Covered, type Group, groupsOf, noCoverage, spanAt } from './coverage.js';
import { hasAllRows, readCoverage, scanLogs, storedHash, storedNumber } from './log-tables.js';

export function notStored(accounts: Address[]): InputError {
  const message = `No logs are stored for ${listAddresses(accounts)}. \`sync --logs\` stores those of the tracked accounts.`;
  return new InputError('uncovered_logs', message, { accounts });
}

/** A group's blocks that are known to be ancestors of the tip. `isLinked` says that the tip's own hash is stored. */
function usableSpans(group: Group, { header }: Tip, isLinked: boolean): BlockRange[] {
  return group.spans.flatMap((span) => {
    const holdsTip = span === spanAt(group, header.number);
    const to = holdsTip ? (isLinked ? header.number : -1) : span.to < header.number ? span.final : -1;
    return span.from <= to ? [{ from: span.from, to }] : [];
  });
}

function uncovered({ accounts, start }: Group, spans: BlockRange[], { from, to }: BlockRange): InputError {
  const have = spans.slice(-3).map((span) => `${span.from} to ${span.to}`);
  const command = `\`sync --logs${from < start ? ` --start-block ${from}` : ''}\``;
  const advice = have.length > 0 ? `They are for blocks ${have.join(' and ')}. Ask for those, or let` : 'Let';
  return new InputError(
    'uncovered_logs',
    `The logs of ${listAddresses(accounts)} are not complete for blocks ${from} to ${to}. ${advice} ${command} fetch the rest.`,
    { accounts },
  );
}

/** Without `from`, each account's range begins where its logs do. */
async function check(store: Store, tip: Tip, addresses: readonly Address[], from: number | undefined, to: number) {
  const stored = await readCoverage(store);
  const coverage = stored?.chain_id === tip.chainId ? stored : noCoverage(tip.chainId);
  const groups = groupsOf(coverage, addresses);
  const unknown = without(
    addresses,
    groups.flatMap(({ accounts }) => accounts),
  );
  if (unknown.length > 0) throw notStored(unknown);
  const isLinked = (await storedHash(store, coverage, tip.header.number)) === tip.header.hash;
  const covered = groups.map((group): Covered => {
    const spans = usableSpans(group, tip, isLinked);
    const holding = spans.find((span) => span.from <= to && to <= span.to);
    const range = { from: from ?? Math.min(group.start, holding?.from ?? to), to };
    if (!holding || range.from < holding.from) throw uncovered(group, spans, range);
    return { accounts: group.accounts, ...range };
  });
  return { coverage, covered };
}

/** A reader takes no lock. It looks afterwards whether rows were deleted meanwhile that it may have needed. */
async function assertUndisturbed(store: Store, before: Coverage, covered: readonly Covered[]): Promise<void> {
  const after = (await readCoverage(store)) ?? noCoverage(before.chain_id);
  const cuts = after.branch_ends.slice(before.branch_ends.length);
  const isWhole = ({ accounts, from, to }: Covered): boolean => {
    if (cuts.some((last) => last < to)) return false;
    if (after.deletions === before.deletions) return true;
    const groups = groupsOf(after, accounts).filter((group) => (spanAt(group, to)?.from ?? to + 1) <= from);
    return groups.flatMap((group) => group.accounts).length === accounts.length;
  };
  if (covered.every(isWhole)) return;
  throw new RefusedError('pruned', 'A prune or a reorganization removed logs while they were being read. Ask again.');
}

async function assertAllRows(store: Store, coverage: Coverage, covered: readonly Covered[]): Promise<void> {
  const byStart = new Map<number, Covered>();
  for (const part of covered)
    getOrAdd(byStart, part.from, () => ({ ...part, accounts: [] })).accounts.push(...part.accounts);
  for (const part of byStart.values()) {
    if (await hasAllRows(store, coverage, part)) continue;
    await assertUndisturbed(store, coverage, covered);
    throw new VerificationError(
      'damaged_logs',
      `Rows of the stored logs are missing or were added, in blocks ${part.from} to ${part.to}. To fetch the logs again, run \`prune-logs --keep-blocks 0\` and then \`sync --logs --start-block N\`.`,
      { accounts: part.accounts },
    );
  }
}

/** Throws before it gives anything unless the logs are covered, and all there. If they are removed meanwhile, the list ends with an error. */
export async function openLogs(store: Store, tip: Tip, filter: LogFilter, range: { from?: number; to: number }) {
  const { coverage, covered } = await check(store, tip, [...new Set(filter.addresses)], range.from, range.to);
  await assertAllRows(store, coverage, covered);
  const starts = new Map(covered.flatMap(({ accounts, from }) => accounts.map((address) => [address, from])));
  async function* batches(): AsyncGenerator<BlockLog[]> {
    const whole = { from: Math.min(range.to, ...covered.map(({ from }) => from)), to: range.to };
    for await (const logs of scanLogs(store, coverage, filter, whole))
      yield logs.filter(({ address, blockNumber }) => blockNumber >= (starts.get(address) as number));
    await assertUndisturbed(store, coverage, covered);
  }
  return { covered, batches: batches() };
}

export interface LogsQuery {
  /** Default: all accounts of the checkpoint. */
  addresses?: readonly Address[];
  /** Default: where each account's logs begin. */
  fromBlock?: number;
  /** Default: the checkpoint's block. */
  toBlock?: number;
}

export function openCheckpointLogs(
  store: Store,
  { chain_id, header, accounts }: { chain_id: number; header: Tip['header']; accounts: { address: Address }[] },
  { addresses = addressesOf(accounts), fromBlock, toBlock = header.number }: LogsQuery,
) {
  const beyond = [fromBlock ?? 0, toBlock].find((block) => block > header.number);
  if (beyond !== undefined) {
    const message = `Block ${beyond} is above the checkpoint, which is at block ${header.number}. Ask for blocks up to that.`;
    throw new InputError('uncovered_logs', message);
  }
  assertOrdered(fromBlock ?? 0, toBlock);
  return openLogs(store, { chainId: chain_id, header }, { addresses }, { from: fromBlock, to: toBlock });
}

export function storedLogs(store: Store): LogSource {
  return {
    async *read(tip, filter, range, signal) {
      yield* (await openLogs(signal ? store.until(signal) : store, tip, filter, range)).batches;
    },
    async numberOf(hash) {
      const coverage = await readCoverage(store);
      return coverage && storedNumber(store, coverage, hash);
    },
  };
}
