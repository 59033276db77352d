import { pipeline } from 'node:stream/promises';
import type { Checkpoint } from '../../catalog/manifest.js';
import { byteLength, toQuantity } from '../../chain/hex.js';
import { openCheckpointView } from '../../checkpoint/read/checkpoint-view.js';
import { withLease } from '../../checkpoint/read/hold.js';
import { type Change, changesBetween } from '../../state/changes.js';
import { action, ID_HELP } from '../action.js';

const CHUNK_CHARACTERS = 65_536;

interface Layout {
  opening(from: Checkpoint, to: Checkpoint): string;
  entry(change: Change, index: number): string;
  closing(count: number): string;
}

const side = ({ snapshot_id, header }: Checkpoint): string => JSON.stringify({ snapshot_id, header });

const AS_JSON: Layout = {
  opening: (from, to) => `{\n  "from": ${side(from)},\n  "to": ${side(to)},\n  "changes": [`,
  entry: (change, index) => `${index > 0 ? ',' : ''}\n    ${JSON.stringify(change)}`,
  closing: (count) => `\n  ],\n  "change_count": ${count}\n}\n`,
};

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

const AS_TEXT: Layout = {
  opening: (from, to) => `From block ${from.header.number} to block ${to.header.number}\n`,
  entry: (change) => `${change.address}${change.storage ? ' (partial)' : ''}  ${describe(change)}\n`,
  closing: (count) => `${count} ${count === 1 ? 'change' : 'changes'}\n`,
};

/** The closing comes only after the last change, so output that an error cut short is not valid JSON. */
async function* render(layout: Layout, from: Checkpoint, to: Checkpoint, changes: AsyncIterable<Change>) {
  let text = layout.opening(from, to);
  let count = 0;
  for await (const change of changes) {
    text += layout.entry(change, count++);
    if (text.length < CHUNK_CHARACTERS) continue;
    yield text;
    text = '';
  }
  yield text + layout.closing(count);
}

export const define = action({
  flags: (command) => command.argument('<from>', ID_HELP).argument('<to>', 'another'),
  example: 'changes 5f0c4e0b latest',
  async run({ args: [fromId = '', toId = ''], checkpoints, json }) {
    const store = await checkpoints();
    await withLease(store, fromId, 'changes', (from) =>
      withLease(store, toId, 'changes', async (to) => {
        const changes = changesBetween(await openCheckpointView(store, from), await openCheckpointView(store, to));
        await pipeline(render(json ? AS_JSON : AS_TEXT, from, to, changes), process.stdout, { end: false });
      }),
    );
    return undefined;
  },
});
