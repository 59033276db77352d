import { pipeline } from 'node:stream/promises';
import type { Checkpoint } from '../../catalog/manifest.js';
import { findAccount, listAddresses, normalizeAccounts } from '../../chain/accounts.js';
import { InputError } from '../../chain/errors.js';
import { type Address, byteLength, toQuantity } from '../../chain/hex.js';
import { openCheckpointView } from '../../checkpoint/read/checkpoint-view.js';
import { withLease } from '../../checkpoint/read/hold.js';
import type { NamedChange } from '../../layout/named-changes.js';
import type { Value } from '../../layout/values.js';
import { type Change, changesBetween } from '../../state/changes.js';
import { narrowedTo, type StateView } from '../../state/state-view.js';
import { UntrackedError } from '../../state/untracked.js';
import { action, ID_HELP } from '../action.js';
import { asJson, laidOut } from '../listing.js';
import { addLayoutFlags, gatherKeys, type LayoutFlags, layoutOfFlags, warnOfOtherCode } from '../options/layout.js';
import { ListOption } from '../options/repeats.js';
import { inert } from '../print.js';

type Flags = LayoutFlags & { address?: string[] };

const side = ({ snapshot_id, header }: Checkpoint) => ({ snapshot_id, header });

function describe(change: Change): string {
  if (change.kind === 'removed') return 'removed';
  if (change.kind === 'added') return `added, with nonce ${change.nonce} and balance ${change.balance}`;
  if (change.kind === 'field') {
    const show = (value: string | boolean) => (change.field === 'code' ? `${byteLength(String(value))} bytes` : value);
    return `${change.field}  ${show(change.from)} -> ${show(change.to)}`;
  }
  const short = (word: string | null) => (word === null ? 'unknown' : toQuantity(BigInt(word)));
  const name = change.slot === null ? `hashed slot ${change.hashed_slot}` : `slot ${short(change.slot)}`;
  return `${name}  ${short(change.from)} -> ${short(change.to)}`;
}

function linesOf({ variables = [], ...change }: NamedChange): string[] {
  const named = variables.map(({ path, type, from, to }) => {
    const show = (value: Value | null = null) =>
      value === null ? 'unknown' : type === 'string' ? JSON.stringify(value) : value;
    return from === undefined ? `${path}  another of its slots` : `${path}  ${show(from)} -> ${show(to)}`;
  });
  const account = `${change.address}${change.storage ? ' (partial)' : ''}`;
  return (named.length > 0 ? named : [describe(change)]).map((line) => `${account}  ${inert(line)}\n`);
}

/** The chosen accounts of two views, or else all. */
function narrowed(views: [StateView, StateView], chosen: readonly Address[] | undefined): [StateView, StateView] {
  if (!chosen) return views;
  const lacking = chosen.find((address) => !views.some(({ accounts }) => findAccount(accounts, address)));
  if (lacking) throw new UntrackedError(lacking, views[1].snapshotId);
  return [narrowedTo(views[0], chosen), narrowedTo(views[1], chosen)];
}

export const define = action<Flags>({
  flags: (command) =>
    addLayoutFlags(command)
      .argument('<from>', ID_HELP)
      .argument('<to>', 'another')
      .addOption(
        new ListOption('--address <address>', 'only this account, which is then also the one that has the layout'),
      ),
  example: 'changes 5f0c4e0b latest',
  async run({ args: [fromId = '', toId = ''], options, checkpoints, json, progress }) {
    const chosen = options.address && normalizeAccounts(options.address);
    const file = await layoutOfFlags(options);
    if (options.keys && !file) throw new InputError('bad_usage', '--keys needs a --layout, whose mappings take them.');
    const store = await checkpoints();

    async function print(from: Checkpoint, to: Checkpoint): Promise<void> {
      const whole: [StateView, StateView] = [
        await openCheckpointView(store, from),
        await openCheckpointView(store, to),
      ];
      const views = narrowed(whole, chosen);
      let changes: AsyncIterable<NamedChange> = changesBetween(...views);
      let unnamed = 0;
      const passedOver = new Set<Address>();
      async function* counted(named: AsyncIterable<NamedChange>, accounts: ReadonlySet<Address>) {
        for await (const change of named) {
          if (change.variables?.length === 0) unnamed++;
          if (change.variables && !accounts.has(change.address)) passedOver.add(change.address);
          yield change;
        }
      }
      if (file) {
        const { accountsWith, nameChanges } = await import('../../layout/named-changes.js');
        const view = whole[to.header.number >= from.header.number ? 1 : 0];
        const keysOf = async (address: Address) => {
          const holder = [view, ...views].find(({ accounts }) => findAccount(accounts, address)) ?? view;
          await warnOfOtherCode(file, holder, address, progress);
          return gatherKeys(file.layout, address, { options, view, store, progress });
        };
        const accounts = new Set(chosen ?? (await accountsWith(file, views)));
        const naming = { layout: file.layout, accounts, keysOf };
        changes = counted(nameChanges(views, changes, naming), accounts);
      }
      const text = {
        opening: `From block ${from.header.number} to block ${to.header.number}\n`,
        entry: (change: NamedChange) => linesOf(change).join(''),
        closing: (count: number) =>
          `${count} ${count === 1 ? 'change' : 'changes'}${file ? `, of which ${unnamed} in unnamed slots` : ''}\n`,
      };
      const closing = (change_count: number) => ({ change_count, unnamed_slot_count: file && unnamed });
      const layout = json
        ? asJson<NamedChange>({ opening: { from: side(from), to: side(to) }, name: 'changes', closing })
        : text;
      await pipeline(laidOut(layout, changes), process.stdout, { end: false });
      if (passedOver.size === 0) return;
      const others = listAddresses([...passedOver]);
      progress.note(`The layout was not applied to ${others}, whose code is another. Name a proxy with --address.`);
    }
    await withLease(store, fromId, 'changes', (from) => withLease(store, toId, 'changes', (to) => print(from, to)));
    return undefined;
  },
});
