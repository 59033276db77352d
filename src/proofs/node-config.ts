// What a node's eth_config (EIP-7910) says of its forks. No header commits to it.

import * as z from 'zod';
import { getOrAdd } from '../chain/collections.js';
import { withinGrace } from '../chain/grace.js';
import type { NodeFork } from '../chain/rules/schedule.js';
import { addressSchema, countSchema, listOf } from '../chain/schemas.js';
import { numberOrQuantitySchema, type Rpc } from '../net/rpc/rpc.js';

const MAX_PRECOMPILES = 1000;

const nodeForkSchema = z.object({
  activation_time: countSchema,
  precompiles: listOf(addressSchema, MAX_PRECOMPILES),
  blob_fraction: z.int().positive().optional(),
});

/** The stored form: the fork of the node's head, then those that it has scheduled. */
export const nodeForksSchema = listOf(nodeForkSchema, 3, 1);

const repliedForkSchema = z.object({
  activationTime: numberOrQuantitySchema,
  precompiles: z.record(z.string(), z.string()),
  blobSchedule: z.object({ baseFeeUpdateFraction: numberOrQuantitySchema }).nullish().catch(undefined),
});
const replySchema = z.object({
  current: repliedForkSchema,
  next: repliedForkSchema.nullish().catch(undefined),
  last: repliedForkSchema.nullish().catch(undefined),
});

function readReply(reply: unknown): NodeFork[] {
  const { current, next, last } = replySchema.parse(reply);
  const byTime = new Map([current, next, last].flatMap((fork) => (fork ? [[fork.activationTime, fork]] : [])));
  const forks = [...byTime.values()].map(({ activationTime, precompiles, blobSchedule }) => ({
    activation_time: activationTime,
    // A draft of the EIP had the addresses as keys.
    precompiles: Object.entries(precompiles)
      .map(([key, value]) => (key.startsWith('0x') ? key : value).toLowerCase())
      .sort(),
    ...(blobSchedule?.baseFeeUpdateFraction && { blob_fraction: blobSchedule.baseFeeUpdateFraction }),
  }));
  return nodeForksSchema.parse(forks);
}

/** A node lists a fork days ahead, so a follower asks only this often. */
const ASK_EVERY_MS = 600_000;
/** How long a capture that has all else waits for the answer. One that comes later serves the next capture. */
const GRACE_MS = 500;

const memories = new WeakMap<Rpc, { askedAt: number; forks?: NodeFork[]; wait?(): Promise<void> }>();

/** Asks the node for its forks, unless it was asked lately. The function that it returns collects them, and never fails. */
export function askForForks(rpc: Rpc): () => Promise<NodeFork[] | undefined> {
  const memory = getOrAdd(memories, rpc, () => ({ askedAt: -Infinity }));
  if (Date.now() >= memory.askedAt + ASK_EVERY_MS) {
    memory.askedAt = Date.now();
    const ask = async () => {
      memory.forks = readReply(await rpc.request('eth_config', []));
    };
    const answered = ask().catch(() => {});
    let waited: Promise<void> | undefined;
    memory.wait = () => (waited ??= withinGrace(answered, GRACE_MS));
  }
  return async () => {
    await memory.wait?.();
    return memory.forks;
  };
}
