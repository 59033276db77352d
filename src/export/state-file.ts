import { dirname, resolve } from 'node:path';
import { addressesOf, listAddresses } from '../chain/accounts.js';
import { RefusedError } from '../chain/errors.js';
import { type Address, asBuffer, toQuantity } from '../chain/hex.js';
import { SILENT } from '../chain/progress.js';
import { rulesOf } from '../chain/rules/fork-rules.js';
import { openCheckpointView } from '../checkpoint/read/checkpoint-view.js';
import { withLease } from '../checkpoint/read/hold.js';
import { leafCounter } from '../checkpoint/read/verify.js';
import { addToLedger } from '../disk/ledger.js';
import { writeOutputFile } from '../disk/output-file.js';
import { partialOf } from '../state/account-state.js';
import type { StateView } from '../state/state-view.js';
import { outputBudget } from '../store/budget.js';
import type { Store } from '../store/store.js';
import { LEAF, LEAF_BYTES } from '../trie/leaves.js';
import { STATE_FORMATS, type StateFormat, type StateFormatName } from './state-file-formats.js';
import { type Exported, exported } from './write-export.js';

const SLOTS_PER_PIECE = 8192;

function hashedOnly(address: Address): RefusedError {
  return new RefusedError(
    'unknown_slots',
    `Some slots of ${address} are known only by their hash, and this format needs the slots themselves. ` +
      'Run `sync --require-slots` to learn them, or fork from `serve`, which finds a slot by hashing it.',
  );
}

async function* storageMembers(view: StateView, address: Address, onLeaves: (count: number) => void) {
  let separator = '';
  for await (const chunk of view.leaves(address)) {
    for (let start = 0; start < chunk.length; start += SLOTS_PER_PIECE * LEAF_BYTES) {
      const leaves = asBuffer(chunk).subarray(start, start + SLOTS_PER_PIECE * LEAF_BYTES);
      const word = (at: number): string => leaves.toString('hex', at, at + 32);
      let text = '';
      for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
        if (!leaves[at + LEAF.known]) throw hashedOnly(address);
        text += `${separator}\n"0x${word(at + LEAF.slot)}":"0x${word(at + LEAF.value)}"`;
        separator = ',';
      }
      onLeaves(leaves.length / LEAF_BYTES);
      yield text;
    }
  }
}

/** A view's accounts as another tool's JSON, in pieces of ASCII text. */
export async function* stateFileText(
  view: StateView,
  name: StateFormatName,
  onLeaves: (count: number) => void = () => {},
): AsyncGenerator<string> {
  const accounts = addressesOf(partialOf(view.accounts));
  if (accounts.length > 0) {
    throw new RefusedError(
      'partial_account',
      `Only some slots of ${listAddresses(accounts)} are proven, and a tool that loads this format would read the others as zero. Complete each with \`track ADDRESS\`, fork from \`serve\`, or export without --format.`,
      { accounts },
    );
  }
  const hashed = view.accounts.find((account) => account.unknown_slot_count > 0);
  if (hashed) throw hashedOnly(hashed.address);
  const { wrapper, includes, nonce, storageName }: StateFormat = STATE_FORMATS[name];
  yield wrapper ? `${JSON.stringify(wrapper.members(rulesOf(view))).slice(0, -1)},"${wrapper.name}":{` : '{';
  let separator = '';
  for (const { address } of view.accounts) {
    const account = await view.account(address);
    if (!includes(account)) continue;
    const fields = `"balance":"${toQuantity(account.balance)}","nonce":${nonce(account.nonce)},"code":"${account.code}"`;
    yield `${separator}\n"${address}":{${fields},"${storageName}":{`;
    yield* storageMembers(view, address, onLeaves);
    yield '}}';
    separator = ',';
  }
  yield wrapper ? '\n}}\n' : '\n}\n';
}

/** Writes a state file. The view checks each slot against the proofs, so a damaged checkpoint yields no file. */
export function writeStateFile(
  store: Store,
  id: string,
  output: string,
  format: StateFormatName,
  progress = SILENT,
): Promise<Exported> {
  return withLease(store, id, 'export', async (checkpoint) => {
    const view = await openCheckpointView(store, checkpoint);
    const claimRoom = outputBudget(store, dirname(resolve(output)));
    let bytes = 0;
    async function* withinBudget(): AsyncGenerator<string> {
      await addToLedger(store.home, 'exports', resolve(output));
      for await (const text of stateFileText(view, format, leafCounter(progress, 'Exporting', checkpoint))) {
        await claimRoom(text.length);
        bytes += text.length;
        yield text;
      }
    }
    await writeOutputFile(output, withinBudget());
    return exported(checkpoint, output, bytes);
  });
}
