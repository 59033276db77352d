import { InputError } from '../../chain/errors.js';
import { withinGrace } from '../../chain/grace.js';
import { headerFields } from '../../chain/header.js';
import { type Hash, type Hex, quote, randomId } from '../../chain/hex.js';
import type { LogSource } from '../../chain/logs.js';
import { parseInput } from '../../chain/schemas.js';
import { isLive, type StateProvider } from '../../state/provider.js';
import { filterOf, logReply } from './logs.js';
import { logParams } from './params.js';

const MAX_SUBSCRIPTIONS = 16;
/** How long a block may hold up later ones, which meanwhile take up the connection's requests in progress. */
const HOLD_MS = 2000;

type Announce = (header: string) => void;

/** Tells listeners of each new `latest` block, once that can be queried. Gives the set to add them to. */
export function newHeads(provider: StateProvider): Set<Announce> {
  const listeners = new Set<Announce>();
  if (!isLive(provider)) return listeners;
  const latest = () => {
    try {
      return provider.peek().view.header;
    } catch {
      return undefined;
    }
  };
  let last: Hash | undefined = latest()?.hash;
  provider.on('move', () => {
    const header = latest();
    if (!header || header.hash === last) return;
    last = header.hash;
    const text = listeners.size > 0 ? JSON.stringify(headerFields(header.rlp)) : '';
    for (const announce of listeners) announce(text);
  });
  return listeners;
}

/** Where a connection's notifications go. */
interface Outlet {
  send(messages: string[]): void;
  /** Closes the connection, since JSON-RPC has no other way to say that a subscription has ended. */
  end(reason: string): void;
}

/** The subscriptions of one connection. */
export class Subscriptions {
  /** What ends each of them. */
  readonly #open = new Map<string, () => void>();
  #lastBlock: Promise<unknown> | undefined;

  constructor(
    private readonly listeners: Set<Announce>,
    private readonly logs: LogSource | undefined,
    private readonly outlet: Outlet,
  ) {}

  add(kind: string, filter: unknown): Hex {
    if (kind !== 'newHeads' && kind !== 'logs')
      throw new InputError('bad_input', `There is no subscription ${quote(kind)} here. Ask for "newHeads" or "logs".`);
    if (this.#open.size >= MAX_SUBSCRIPTIONS) {
      const message = `A connection may have ${MAX_SUBSCRIPTIONS} subscriptions. End one with eth_unsubscribe.`;
      throw new InputError('too_many_streams', message);
    }
    const id: Hex = `0x${randomId()}`;
    const notice = (result: string): string =>
      `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":"${id}","result":${result}}}`;
    this.#open.set(id, kind === 'logs' ? this.#hearLogs(filter, notice) : this.#hearHeads(notice));
    return id;
  }

  remove(id: string): boolean {
    this.#open.get(id)?.();
    return this.#open.delete(id);
  }

  close(): void {
    for (const id of this.#open.keys()) this.remove(id);
  }

  /**
   * Keeps a subscriber's blocks in the order that it asked for them. viem's watcher asks for each announced block and reports
   * the replies as they come, so a block whose transactions are slow to arrive would be reported after its successor.
   */
  inOrder(block: Promise<object>): Promise<object> {
    if (this.#open.size === 0) return block;
    const inTurn = Promise.allSettled([this.#lastBlock, block]).then(() => block);
    this.#lastBlock = withinGrace(Promise.allSettled([inTurn]), HOLD_MS);
    return inTurn;
  }

  #hearHeads(notice: (result: string) => string): () => void {
    const announce: Announce = (header) => this.outlet.send([notice(header)]);
    this.listeners.add(announce);
    return () => this.listeners.delete(announce);
  }

  #hearLogs(filter: unknown, notice: (result: string) => string): () => void {
    if (!this.logs?.listen) {
      const message = 'A subscription to logs needs `sync --serve --head --logs`. Here, ask with eth_getLogs.';
      throw new InputError('uncovered_logs', message);
    }
    return this.logs.listen({
      filter: filterOf(parseInput(logParams, filter ?? {}, 'The filter')),
      tell: (logs, removed) => this.outlet.send(logs.map((log) => notice(JSON.stringify(logReply(log, removed))))),
      end: this.outlet.end,
    });
  }
}
