import { setTimeout as sleep } from 'node:timers/promises';
import { UnreachableError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { socketUrl } from '../../chain/urls.js';
import { headerFromBlock } from './block-header.js';
import { type Rpc, RpcError, requestBlock } from './rpc.js';
import { RpcSocket } from './socket.js';

export interface HeadListener {
  /** The node's newest block, each time that it is heard of. That may be the same again, or one of another branch. */
  onHead(header: Header): void;
  onFailure(error: unknown): void;
}

const POLL_MS = { shortest: 20, longest: 1000, afterFailure: 250 };
/** A request times out only after half a minute, which is too late to learn that a node hangs. */
const SILENT_MS = 3000;
/** A node that is still starting refuses a subscription too. */
const SUBSCRIBE_AGAIN_MS = 30_000;
/** The pace of the chain is judged by so many of the last gaps between its blocks. */
const GAPS = 9;
/** Polls are close together from this share of the usual gap on, and so many fit into a whole gap. */
const DUE = { share: 0.8, polls: 16 };

/** How long to wait before the next poll, `sinceMs` after a block came. Few go out until the next one is due. */
export function pollPause(gapsMs: readonly number[], sinceMs: number): number {
  const usual = gapsMs.toSorted((a, b) => a - b)[gapsMs.length >> 1] ?? 0;
  const pause = Math.max(DUE.share * usual - sinceMs, Math.max(usual, sinceMs) / DUE.polls, POLL_MS.shortest);
  return Math.min(pause, POLL_MS.longest);
}

/** Follows the node's newest block until the signal is aborted. A WebSocket announces it, and any other node is polled. */
export async function watchHeads(url: string, rpc: Rpc, signal: AbortSignal, listener: HeadListener): Promise<void> {
  const address = socketUrl(url);
  const socket = address && RpcSocket.of(address);
  let subscribeAfter = 0;
  let subscription: unknown;
  let newest: Header | undefined;
  let [cameAt, announcedAt] = [0, 0];
  let gapsMs: number[] = [];

  const see = (block: unknown): void => {
    const isSame = newest !== undefined && (block as { hash?: unknown } | null)?.hash === newest.hash;
    const header = isSame ? (newest as Header) : headerFromBlock(block);
    if (header.number > (newest?.number ?? -1)) {
      const now = performance.now();
      if (newest) gapsMs = [...gapsMs, (now - cameAt) / (header.number - newest.number)].slice(-GAPS);
      cameAt = now;
    }
    newest = header;
    listener.onHead(header);
  };
  const onNotification = (id: unknown, block: unknown): void => {
    if (id !== subscription) return;
    try {
      see(block);
      announcedAt = performance.now();
    } catch {
      // Some nodes announce a header without all of its fields. A poll brings them.
      void poll().catch(listener.onFailure);
    }
  };
  const onLost = (): void => {
    [subscription, subscribeAfter] = [undefined, 0];
  };
  const poll = async (): Promise<void> => {
    const askedAt = performance.now();
    const block = await requestBlock(rpc, 'latest');
    if (announcedAt < askedAt) see(block);
  };
  const subscribe = (): Promise<unknown> =>
    rpc.request('eth_subscribe', ['newHeads']).catch((error) => {
      if (!(error instanceof RpcError)) throw error;
      subscribeAfter = performance.now() + SUBSCRIBE_AGAIN_MS;
    });
  const onSilence = (): void =>
    listener.onFailure(new UnreachableError('rpc_timeout', 'The node does not answer. Check that it is running.'));

  socket?.on('notification', onNotification).on('lost', onLost);
  while (!signal.aborted) {
    let pause = POLL_MS.afterFailure;
    const silence = setTimeout(onSilence, SILENT_MS);
    try {
      const isSubscribed = subscription !== undefined;
      if (socket && !isSubscribed && performance.now() >= subscribeAfter) subscription = await subscribe();
      // A subscription can fall silent without an error.
      if (!isSubscribed || performance.now() - announcedAt > POLL_MS.longest) await poll();
      if (subscription === undefined) pause = pollPause(gapsMs, performance.now() - cameAt);
    } catch (error) {
      if (!signal.aborted) listener.onFailure(error);
    }
    clearTimeout(silence);
    const isQuiet = subscription !== undefined && performance.now() - announcedAt > POLL_MS.longest;
    await sleep(isQuiet ? POLL_MS.longest : pause, undefined, { signal }).catch(() => {});
  }
  socket?.off('notification', onNotification).off('lost', onLost);
  if (subscription !== undefined) socket?.unsubscribe(subscription);
}
