import { getOrAdd } from '../../chain/collections.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import type { Hash } from '../../chain/hex.js';
import type { Served, StateProvider } from '../../state/provider.js';
import type { StateView } from '../../state/state-view.js';
import type { BlockChoice } from './params.js';
import type { Subscriptions } from './subscriptions.js';

/** One request or batch. All of its calls see the same `latest`, and the same block under one number. */
export class RequestScope {
  #latest: Served | undefined;
  #numbered: Map<number, Hash> | undefined;

  constructor(
    readonly provider: StateProvider,
    /** Aborted when the caller has gone. It is made on demand, since most calls end too soon to need it. */
    readonly signal: () => AbortSignal | undefined = () => undefined,
    /** Only a WebSocket has these. */
    readonly subscriptions?: Subscriptions,
  ) {}

  async view(choice?: BlockChoice | null): Promise<StateView> {
    if (choice && typeof choice === 'object') {
      const view = await this.provider.at(choice.block, choice.canonical);
      return typeof choice.block === 'number' ? this.#same(view) : view;
    }
    this.#latest ??= this.provider.latest();
    const { view, finality, finalized } = this.#latest;
    if (choice !== 'finalized' || finality === 'finalized') return this.#numbered ? this.#same(view) : view;
    if (finalized) return finalized();
    throw new InputError(
      'not_finalized',
      `Block ${view.header.number} is not known to be finalized: it has ${finality}. Ask for "latest".`,
    );
  }

  #same(view: StateView): StateView {
    const { number, hash } = view.header;
    const latest = this.#latest?.view.header;
    this.#numbered ??= new Map(latest && [[latest.number, latest.hash]]);
    if (getOrAdd(this.#numbered, number, () => hash) === hash) return view;
    throw new RefusedError(
      'block_replaced',
      `A reorganization has replaced block ${number} while the request ran. Send it again.`,
    );
  }
}
