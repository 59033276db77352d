import { summarizeHeader } from '../../catalog/manifest.js';
import { findAccount } from '../../chain/accounts.js';
import { hasCode, InputError } from '../../chain/errors.js';
import { figure } from '../../chain/figures.js';
import { type Address, parseAddress, quote } from '../../chain/hex.js';
import { is, type Place } from '../../layout/layout.js';
import {
  findPlace,
  isOneValue,
  type Named,
  nameOf,
  parsePath,
  readValue,
  type Step,
  slotReader,
} from '../../layout/path.js';
import { slotsOf } from '../../layout/slots.js';
import type { Value } from '../../layout/values.js';
import { type Found, Walk } from '../../layout/walk.js';
import { namesExport, openTarget } from '../../library/target.js';
import type { StateView } from '../../state/state-view.js';
import { action, type Context } from '../action.js';
import { type FormatFlags, formatOption, type ListFormat, type Listing, listFormat, printListing } from '../listing.js';
import { forkOption } from '../options/calls.js';
import { addLayoutFlags, gatherKeys, type LayoutFlags, layoutOfFlags, warnOfOtherCode } from '../options/layout.js';
import { toJson } from '../print.js';

type Flags = LayoutFlags & FormatFlags & { fork?: string };
type Row = Named & { value: Value | null };

const ROWS: Omit<Listing<Row>, 'rows'> = {
  name: 'variables',
  columns: { path: 'text', key: 'text', second_key: 'text', type: 'text', value: 'text', slot: 'text' },
  flat: (row) => ({ ...row, key: row.keys[0], second_key: row.keys[1] }),
  line: ({ path, type, value }) => `${path}  ${type === 'string' ? JSON.stringify(value) : value}`,
};

const NARROWED =
  'There are too many keys to try each under every other in a nested mapping. Put the keys of one entry on one line of --keys, or give a path with the first key.';

/** One account's storage, by a layout or else as a token's balances. */
interface Subject {
  view: StateView;
  address: Address;
  layout: Place;
  token?: typeof import('../../layout/erc20.js');
}

const rowOf = ({ place, value }: Found): Row => ({ ...nameOf(place), value });
const checked = ({ view, address, token }: Subject, found: AsyncIterable<Found> | Found[]) =>
  token ? token.confirmed(view, address, found) : found;

async function asToken(view: StateView, address: Address, [first]: Step[]): Promise<Subject> {
  const token = await import('../../layout/erc20.js');
  if (first && 'name' in first && first.name !== token.BALANCES) {
    const message = `Without a layout, only a token's ${token.BALANCES} has a name. Give --layout to read ${first.name}.`;
    throw new InputError('bad_storage_path', message);
  }
  return { view, address, token, layout: await token.findBalances(view, address) };
}

async function list(context: Context<Flags>, format: ListFormat, subject: Subject, place: Place, opening: object) {
  const { options, progress, store, checkpoints, args } = context;
  const { view, address, layout, token } = subject;
  const storage = findAccount(view.accounts, address)?.storage;
  const slots = await slotsOf(view, address);
  const logs = namesExport(args[0] ?? '') ? undefined : await checkpoints();
  const book = await gatherKeys(layout, address, { options, view, store: logs, progress });
  const walk = new Walk(slots, book);
  const unproven = (error: unknown) =>
    hasCode(error, ['untracked_slot', 'untracked_account']) ? undefined : Promise.reject(error);
  const supply = await token?.totalSupplyOf(view, address).catch(unproven);
  let total = 0n;

  async function* rows(): AsyncGenerator<Row> {
    for await (const found of checked(subject, walk.from(place))) {
      if (token) total += BigInt(found.value ?? 0);
      yield rowOf(found);
    }
    // The other variables' slots are not unnamed, though they are not listed.
    if (place.parent && !token) for await (const _ of walk.from(layout));
  }
  const closing = (variable_count: number) => ({
    variable_count,
    slot_count: slots.count,
    unnamed_slot_count: slots.unnamed,
    ...(token && { total: `${total}`, total_supply: supply?.toString() ?? null }),
  });
  await printListing(format, await store(), { ...ROWS, opening: { ...opening, storage }, rows: rows(), closing });

  // CSV and Parquet have no place for the counts.
  const isTable = format === 'csv' || format === 'parquet';
  const isShort = token ? supply !== undefined && supply !== total : slots.unnamed > 0;
  const sum = `The listed balances come to ${total}, and the total supply is ${supply ?? 'not known'}.`;
  const unnamed = `${figure(slots.unnamed)} of ${figure(slots.count)} slots are left unnamed.`;
  const more = 'For more keys, give --keys or store logs with `sync --logs`.';
  if (storage === 'partial') progress.note(`${address} is partial, so only what is proven of it is listed.`);
  else if (isTable || (token && isShort))
    progress.note([token && sum, unnamed, isShort && more].filter(Boolean).join(' '));
  if (isShort && book.hasNarrowed) progress.note(NARROWED);
}

export const define = action<Flags>({
  flags: (command) =>
    addLayoutFlags(command)
      .argument('<id>', 'a snapshot id, a unique prefix of one, "latest", or an export directory')
      .argument('<address>', 'the contract, or its proxy')
      .argument('[path]', "such as 'balanceOf[0x...]' or 'pools[3].fee' (default: every variable)")
      .addOption(formatOption())
      .addOption(forkOption()),
  example: 'storage latest 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c balanceOf --keys holders.txt --format csv',
  async run(context) {
    const { args, options, checkpoints, store, progress } = context;
    const [id = '', account = '', path] = args;
    const format = listFormat(context);
    const address = parseAddress(account);
    const steps = path === undefined ? [] : parsePath(path);
    const file = await layoutOfFlags(options);
    const target = namesExport(id) ? { directory: id } : { checkpoints: await checkpoints(), id, purpose: 'storage' };
    const { provider, close } = await openTarget(target, { fork: options.fork, progress });
    try {
      const { view } = provider.latest();
      const subject = file ? { view, address, layout: file.layout } : await asToken(view, address, steps);
      if (file) await warnOfOtherCode(file, view, address, progress);
      const read = slotReader(view, address);
      const place = await findPlace(subject.layout, steps, read);
      const opening = { snapshot_id: view.snapshotId, header: summarizeHeader(view.header), address };
      if (!isOneValue(place)) {
        await list(context, format, subject, place, opening);
        return undefined;
      }
      const value = await readValue(place, read);
      if (value === null && is(place, 'bytes')) {
        const problem = `The slot of ${quote(path ?? '')} in ${address} holds no ${place.type.label}.`;
        throw new InputError('bad_layout', `${problem} Check that the layout is this contract's.`);
      }
      const rows: Row[] = [];
      for await (const found of checked(subject, [{ place, value, slots: [] }])) rows.push(rowOf(found));
      if (format === 'csv' || format === 'parquet') await printListing(format, await store(), { ...ROWS, rows });
      else if (format === 'json') process.stdout.write(toJson({ ...opening, ...rows[0] }));
      else return { ...rows[0], keys: undefined };
      return undefined;
    } finally {
      await close();
    }
  },
});
