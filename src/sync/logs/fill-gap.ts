// One step of storing logs: the top of a gap, or the removal of a branch that the chain has left.

import { VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type BlockLog, type BlockRef, sizeOf } from '../../chain/logs.js';
import { Emitters, proveLogs } from '../../events/proven/block-logs.js';
import { type BlockLogs, headersDown, withLogs } from '../../events/proven/walk.js';
import { type Gap, spanAt } from '../../events/stored/coverage.js';
import { storedHash, storedHashes } from '../../events/stored/log-tables.js';
import { type LogWriter, PARTITION_BLOCKS } from '../../events/stored/log-writer.js';
import type { Rpc } from '../../net/rpc/rpc.js';

/** A kill loses no more work than one batch. */
const BATCH = { blocks: 4096, bytes: 32 << 20, milliseconds: 10_000 };

/** What is in memory already, and need not be asked of the node. */
export interface KnownLogs {
  header(number: number): Header | undefined;
  logs(header: Header, emitters: Emitters): BlockLog[] | undefined;
}

export interface Filler {
  writer: LogWriter;
  rpc: Rpc;
  known?: KnownLogs;
}

/** If the stored block at this height is another, drops the stored blocks above the last one that both chains have. */
export async function dropRivalOf({ writer, rpc }: Filler, block: BlockRef): Promise<boolean> {
  const isRival = async ({ number, hash }: BlockRef): Promise<boolean> => {
    const stored = await storedHash(writer.store, writer.coverage, number);
    if (stored === undefined || stored === hash) return false;
    if (writer.coverage.groups.every((group) => (spanAt(group, number)?.final ?? -1) < number)) return true;
    throw new VerificationError(
      'finalized_reorg',
      `Logs are stored for the finalized block ${number}, ${stored}, but the node's chain has ${hash} there. Check the endpoint. To start afresh, run \`prune-logs --keep-blocks 0\`.`,
    );
  };
  if (!(await isRival(block))) return false;
  let last = block.number - 1;
  for await (const { number, parentHash } of headersDown(rpc, block, 1)) {
    if (!(await isRival({ number: number - 1, hash: parentHash }))) break;
    last = number - 2;
  }
  await writer.dropAbove(last);
  return true;
}

/** Stores one batch from the top of a gap of the chain that ends at `tip`. Once `isOver`, it ends with what it has. */
export async function fillGap(filler: Filler, gap: Gap, tip: BlockRef, isOver: () => boolean): Promise<void> {
  const { writer, rpc, known } = filler;
  const above = gap.to + 1;
  const hash = gap.to < tip.number && (await storedHash(writer.store, writer.coverage, above));
  if (hash === undefined) {
    const message = `The stored logs are damaged: the row of block ${above} is missing. Remove them with \`prune-logs --keep-blocks 0\`.`;
    throw new VerificationError('damaged_layer', message);
  }
  const lowest = Math.max(gap.from, above - BATCH.blocks, gap.to - (gap.to % PARTITION_BLOCKS));
  const emitters = new Emitters(gap.accounts);
  const headers = headersDown(rpc, hash ? { number: above, hash } : tip, lowest, known?.header);
  const logsOf = (header: Header) =>
    header.number === above ? [] : (known?.logs(header, emitters) ?? proveLogs(rpc, header, emitters));
  const blocks: BlockLogs[] = [];
  const deadline = performance.now() + BATCH.milliseconds;
  let bytes = 0;
  try {
    for await (const block of withLogs(headers, logsOf)) {
      if (block.header.number === above) continue;
      blocks.push(block);
      for (const log of block.logs) bytes += sizeOf(log);
      if (bytes >= BATCH.bytes || performance.now() > deadline || isOver()) break;
    }
  } finally {
    // What was proven before a failure is kept.
    await store(filler, gap, blocks);
  }
}

async function store(filler: Filler, gap: Gap, blocks: BlockLogs[]): Promise<void> {
  const { writer } = filler;
  const last = blocks.at(-1)?.header;
  if (!last) return;
  const line = [...blocks.map(({ header }) => header), { number: last.number - 1, hash: last.parentHash }];
  const stored = await storedHashes(writer.store, writer.coverage, { from: last.number - 1, to: gap.to });
  const rival = line.find(({ number, hash }) => (stored.get(number) ?? hash) !== hash);
  if (rival) await dropRivalOf(filler, rival);
  else await writer.add({ ...gap, from: last.number }, blocks);
}
