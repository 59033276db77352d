import { InputError } from '../chain/errors.js';
import { headerFields } from '../chain/header.js';
import { type Hash, type Hex, quote, randomId } from '../chain/hex.js';
import { isLive, type StateProvider } from '../state/provider.js';

const MAX_SUBSCRIPTIONS = 16;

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

/** The subscriptions of one connection. */
export class Subscriptions {
  readonly #open = new Map<string, Announce>();

  constructor(
    private readonly listeners: Set<Announce>,
    private readonly send: (message: string) => void,
  ) {}

  add(kind: string): Hex {
    if (kind !== 'newHeads')
      throw new InputError('bad_input', `There is no subscription ${quote(kind)} here. Ask for "newHeads".`);
    if (this.#open.size >= MAX_SUBSCRIPTIONS) {
      const message = `A connection may have ${MAX_SUBSCRIPTIONS} subscriptions. End one with eth_unsubscribe.`;
      throw new InputError('too_many_streams', message);
    }
    const id: Hex = `0x${randomId()}`;
    const announce: Announce = (header) =>
      this.send(`{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":"${id}","result":${header}}}`);
    this.#open.set(id, announce);
    this.listeners.add(announce);
    return id;
  }

  remove(id: string): boolean {
    this.listeners.delete(this.#open.get(id) as Announce);
    return this.#open.delete(id);
  }

  close(): void {
    for (const id of this.#open.keys()) this.remove(id);
  }
}
