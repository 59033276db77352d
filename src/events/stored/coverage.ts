// For which accounts and blocks the stored logs are complete, and what is to be fetched next. All of it is pure.

import { without } from '../../chain/accounts.js';
import { getOrAdd } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';
import type { BlockRange } from '../../chain/logs.js';

/** Blocks that link to one another, and whose logs are all stored. */
export interface Span extends BlockRange {
  /** The highest of them that a finalized checkpoint descends from, or -1. */
  final: number;
}

/** Accounts that are covered alike. */
export interface Group {
  accounts: Address[];
  /** The first block whose logs are wanted. */
  start: number;
  /** In order, with a gap between any two. */
  spans: Span[];
}

export interface Coverage {
  version: 1;
  chain_id: number;
  groups: Group[];
  /** For each branch that a reorganization has ended, its last block that still counts. New rows are of the next branch. */
  branch_ends: number[];
  /** How many prunes have deleted rows. */
  deletions: number;
}

/** Some blocks of some accounts. */
export interface Covered extends BlockRange {
  accounts: Address[];
}

/** Blocks to fetch. The one above them is covered, unless it is above the newest. */
export type Gap = Covered;

export const noCoverage = (chainId: number): Coverage => ({
  version: 1,
  chain_id: chainId,
  groups: [],
  branch_ends: [],
  deletions: 0,
});

export const spanAt = ({ spans }: Group, block: number): Span | undefined =>
  spans.find(({ from, to }) => from <= block && block <= to);

/** The groups of these accounts, each with those accounts alone. */
export function groupsOf({ groups }: Coverage, accounts: readonly Address[]): Group[] {
  const wanted = new Set(accounts);
  return groups
    .map((group) => ({ ...group, accounts: group.accounts.filter((address) => wanted.has(address)) }))
    .filter((group) => group.accounts.length > 0);
}

function withGroups(coverage: Coverage, groups: Group[]): Coverage {
  const alike = new Map<string, Group>();
  for (const { accounts, start, spans } of groups) {
    if (accounts.length === 0) continue;
    const group = getOrAdd(alike, JSON.stringify([start, spans]), () => ({ accounts: [], start, spans }));
    group.accounts = group.accounts.concat(accounts);
  }
  return { ...coverage, groups: [...alike.values()] };
}

function changing(coverage: Coverage, accounts: readonly Address[], change: (group: Group) => Partial<Group>) {
  const changed = groupsOf(coverage, accounts).map((group) => ({ ...group, ...change(group) }));
  const moved = new Set(accounts);
  const others = coverage.groups.map((group) => ({
    ...group,
    accounts: group.accounts.filter((address) => !moved.has(address)),
  }));
  return withGroups(coverage, [...others, ...changed]);
}

const withSpans = (coverage: Coverage, change: (spans: Span[]) => Span[]): Coverage =>
  withGroups(
    coverage,
    coverage.groups.map((group) => ({ ...group, spans: change(group.spans).filter(({ from, to }) => from <= to) })),
  );

/** Those of the tracked accounts that are new begin at `start`. Any other account is forgotten once nothing of it is left. */
export function tracking(coverage: Coverage, accounts: readonly Address[], start: number): Coverage {
  const empty = { ...coverage, groups: coverage.groups.filter(({ spans }) => spans.length === 0) };
  const groups = [...coverage.groups.filter(({ spans }) => spans.length > 0), ...groupsOf(empty, accounts)];
  const known = groups.flatMap((group) => group.accounts);
  return withGroups(coverage, [...groups, { accounts: without(accounts, known), start, spans: [] }]);
}

export const startingAt = (coverage: Coverage, accounts: readonly Address[], start: number): Coverage =>
  changing(coverage, accounts, () => ({ start }));

/** The caller has seen that the blocks link to the stored ones on both sides. */
export function filled(coverage: Coverage, { accounts, from, to }: Gap): Coverage {
  return changing(coverage, accounts, ({ spans }) => {
    const touching = spans.filter((span) => span.to >= from - 1 && span.from <= to + 1);
    const joined = {
      from: Math.min(from, ...touching.map((span) => span.from)),
      to: Math.max(to, ...touching.map((span) => span.to)),
      final: Math.max(-1, ...touching.map((span) => span.final)),
    };
    return { spans: [...spans.filter((span) => !touching.includes(span)), joined].sort((a, b) => a.from - b.from) };
  });
}

/** `block` is stored, and is that of a finalized checkpoint. */
export const finalized = (coverage: Coverage, block: number): Coverage =>
  withSpans(coverage, (spans) =>
    spans.map((span) =>
      span.from <= block && block <= span.to ? { ...span, final: Math.max(span.final, block) } : span,
    ),
  );

/** After a reorganization: nothing above `last` counts. */
export function cutAbove(coverage: Coverage, last: number): Coverage {
  const cut = withSpans(coverage, (spans) =>
    spans.map(({ from, to, final }) => ({ from, to: Math.min(to, last), final: Math.min(final, last) })),
  );
  return { ...cut, branch_ends: [...coverage.branch_ends.map((end) => Math.min(end, last)), last] };
}

/** After a prune: nothing below `first` is covered or wanted. */
export function cutBelow(coverage: Coverage, first: number): Coverage {
  const groups = coverage.groups.map((group) => ({ ...group, start: Math.max(group.start, first) }));
  return withSpans({ ...coverage, groups }, (spans) =>
    spans.map((span) => ({ ...span, from: Math.max(span.from, first) })),
  );
}

/** The highest blocks up to `top` that some of these accounts lack. It ends where another account would join, or one is done. */
export function nextGap(coverage: Coverage, accounts: readonly Address[], top: number): Gap | undefined {
  const gaps = groupsOf(coverage, accounts).flatMap((group): Gap[] => {
    const to = (spanAt(group, top)?.from ?? top + 1) - 1;
    const from = Math.max(group.start, (group.spans.findLast((span) => span.to < to)?.to ?? -1) + 1);
    return from <= to ? [{ accounts: group.accounts, from, to }] : [];
  });
  if (gaps.length === 0) return undefined;
  const to = Math.max(...gaps.map((gap) => gap.to));
  const from = Math.max(...gaps.map((gap) => (gap.to === to ? gap.from : gap.to + 1)));
  return { accounts: gaps.flatMap((gap) => (gap.to === to ? gap.accounts : [])), from, to };
}

/** From the lowest to the highest covered block of any account. */
export function extentOf(coverage: Coverage | undefined): BlockRange | undefined {
  const spans = coverage?.groups.flatMap((group) => group.spans) ?? [];
  if (spans.length === 0) return undefined;
  return { from: Math.min(...spans.map(({ from }) => from)), to: Math.max(...spans.map(({ to }) => to)) };
}
