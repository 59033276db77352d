import { InputError } from '../chain/errors.js';
import type { Served, StateProvider } from '../state/provider.js';
import type { StateView } from '../state/state-view.js';
import type { BlockChoice } from './params.js';

/** One request or batch. All of its calls see the same `latest`. */
export class RequestScope {
  #latest: Served | undefined;

  constructor(
    readonly provider: StateProvider,
    /** Aborted when the caller has gone. It is made on demand, since most calls end too soon to need it. */
    readonly signal: () => AbortSignal | undefined = () => undefined,
  ) {}

  async view(choice?: BlockChoice | null): Promise<StateView> {
    if (choice && typeof choice === 'object') return this.provider.at(choice.block, choice.canonical);
    this.#latest ??= this.provider.latest();
    const { view, finality } = this.#latest;
    if (choice !== 'finalized' || finality === 'finalized') return view;
    throw new InputError(
      'not_finalized',
      `Block ${view.header.number} is not known to be finalized: it has ${finality}. Ask for "latest".`,
    );
  }
}
