// Takes the tables from what they hold to one view, inside the caller's transaction.
import { addressesOf, differingAccounts, findAccount } from '../../chain/accounts.js';
import { inPieces } from '../../chain/collections.js';
import { type Address, ZERO_HASH } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import { type AccountState, completeOf } from '../../state/account-state.js';
import { changesBetween } from '../../state/changes.js';
import { narrowedTo, type StateView } from '../../state/state-view.js';
import { statement } from '../../store/statement.js';
import type { Session } from './session.js';
import { SLOT_COLUMNS, slotLines } from './slot-lines.js';

const SLOTS_PER_STATEMENT = 10_000;
const CODES_PER_STATEMENT = 100;

export interface Step {
  to: StateView;
  /** The accounts that the tables hold, in address order. */
  held: readonly AccountState[];
  /** The checkpoint that they were last written from, if it is still kept. */
  base?: StateView;
  /** `rows` compares every row. `counts` relies on `held`, and `nothing` also on the table of code. */
  doubts: 'rows' | 'counts' | 'nothing';
  progress: Progress;
}

const STORAGE_FIELDS = ['storage', 'storage_root', 'slot_count', 'unknown_slot_count'] as const;
const ROW_FIELDS = ['exists', 'nonce', 'balance', 'code_hash', 'storage_root', 'storage'] as const;

const agree = (fields: readonly (keyof AccountState)[], old?: AccountState, fresh?: AccountState): boolean =>
  fields.every((field) => old?.[field] === fresh?.[field]);

/** The accounts in the tables. An address that has only slots has null in its other fields. */
export const surveyAccounts = (session: Session): Promise<AccountState[]> => session.rows(statement('export/survey'));

/** Returns how many rows of `storage` it has written or deleted. */
export async function writeStep(session: Session, step: Step): Promise<number> {
  const { to, held, base, doubts } = step;
  // The same root and count can stand for other slots of a partial account.
  const isSame = (old: AccountState, fresh: AccountState): boolean =>
    doubts !== 'rows' &&
    fresh.storage === 'complete' &&
    agree(STORAGE_FIELDS, old, fresh) &&
    agree(ROW_FIELDS, old, fresh);
  const differing = differingAccounts(held, to.accounts, isSame);

  const removed: AccountState[] = [];
  const slots: Record<'copied' | 'patched' | 'merged', AccountState[]> = { copied: [], patched: [], merged: [] };
  for (const { address, old, fresh } of differing) {
    const isAsBase = base && agree(STORAGE_FIELDS, old, findAccount(base.accounts, address));
    if (!fresh) removed.push(old as AccountState);
    else if (!old?.slot_count) slots.copied.push(fresh);
    else if (doubts === 'rows') slots.merged.push(fresh);
    else if (fresh.storage === 'complete' && agree(STORAGE_FIELDS, old, fresh)) continue;
    else slots[isAsBase && old.storage === fresh.storage ? 'patched' : 'merged'].push(fresh);
  }

  const rows = differing.filter(({ old, fresh }) => !agree(ROW_FIELDS, old, fresh));
  const written = rows.flatMap(({ fresh }) => fresh ?? []);
  if (written.length > 0) await session.rows(statement('export/write-accounts'), JSON.stringify(written));
  for (const table of removed.length > 0 ? ['storage', 'accounts'] : []) {
    await session.rows(`DELETE FROM ${table} WHERE address = ANY ($1)`, addressesOf(removed));
  }
  if (doubts !== 'nothing' || rows.some(({ old, fresh }) => !agree(['code_hash'], old, fresh))) {
    await writeCode(session, step);
  }

  const whole = [...slots.copied, ...slots.merged];
  const position = { task: 'Mirroring', unit: 'slots', done: 0, total: slotCount(completeOf(whole)) };
  const linesOf = (accounts: AccountState[]) =>
    slotLines(to, accounts, (count) => {
      position.done += count;
      step.progress.step({ ...position });
    });
  let count = slotCount(removed);
  if (slotCount(slots.copied) > 0) count += await session.copy(`storage ${SLOT_COLUMNS}`, linesOf(slots.copied));
  if (slots.merged.length > 0) count += await mergeSlots(session, addressesOf(slots.merged), linesOf(slots.merged));
  if (base && slots.patched.length > 0) count += await patchSlots(session, base, to, addressesOf(slots.patched));
  return count;
}

const slotCount = (accounts: readonly AccountState[]): number =>
  accounts.reduce((sum, account) => sum + account.slot_count, 0);

async function writeCode(session: Session, { to, doubts }: Step): Promise<void> {
  const owners = new Map(to.accounts.map(({ code_hash, address }) => [code_hash as string, address]));
  await session.rows('DELETE FROM code WHERE code_hash NOT IN (SELECT code_hash FROM accounts)');
  const kept = doubts === 'rows' ? [] : await session.rows<{ code_hash: string }>('SELECT code_hash FROM code');
  for (const { code_hash } of kept) owners.delete(code_hash);
  for (const addresses of inPieces([...owners.values()], CODES_PER_STATEMENT)) {
    const accounts = await Promise.all(addresses.map((address) => to.account(address)));
    await session.rows(
      `INSERT INTO code (code_hash, code) SELECT * FROM unnest($1::text[], $2::text[])
        ON CONFLICT (code_hash) DO UPDATE SET code = excluded.code WHERE code.code <> excluded.code`,
      accounts.map(({ codeHash }) => codeHash),
      accounts.map(({ code }) => code),
    );
  }
}

/** Without a base, PostgreSQL finds the differences, so that rows which are right are not written again. */
async function mergeSlots(session: Session, addresses: Address[], lines: AsyncIterable<Buffer | string>) {
  await session.rows(`CREATE TEMPORARY TABLE staged ON COMMIT DROP
    AS SELECT address, hashed_slot, slot, value FROM storage WITH NO DATA`);
  await session.copy('staged', lines);
  await session.rows('ANALYZE staged');
  const [merged] = await session.rows<{ count: number }>(statement('export/merge-slots'), addresses);
  return merged?.count ?? 0;
}

/** Writes what differs from the base in these accounts. */
async function patchSlots(session: Session, base: StateView, to: StateView, addresses: Address[]): Promise<number> {
  let rows: (string | null)[][] = [];
  let count = 0;
  async function send(): Promise<void> {
    const columns = [0, 1, 2, 3].map((column) => rows.map((row) => row[column]));
    if (rows.length > 0) await session.rows(statement('export/write-slots'), ...columns);
    count += rows.length;
    rows = [];
  }
  for await (const change of changesBetween(narrowedTo(base, addresses), narrowedTo(to, addresses), {
    withSlots: true,
  })) {
    if (change.kind !== 'slot') continue;
    // A partial account's zero is proven, and has a row.
    const value = change.to === ZERO_HASH && !change.storage ? null : change.to;
    if (rows.push([change.address, change.hashed_slot, change.slot, value]) === SLOTS_PER_STATEMENT) await send();
  }
  await send();
  return count;
}
