import type { Rpc } from '../../net/rpc/rpc.js';

/** After this many silences the node is asked for nothing more. */
const MOST_SILENCES = 2;

/** For requests that can be done without. A slow node or a rate limit is waited for, but a silent node is not. */
export class SilenceGuard {
  /** Requests that were given up on and are still open, with what each is about. That is not asked for again meanwhile. */
  readonly #hanging = new Map<Promise<unknown>, unknown>();

  constructor(
    private readonly rpc: Rpc,
    private readonly silenceMs: number,
  ) {}

  /** Runs `work` with a client whose open requests all fail when none has been answered for `silenceMs`. */
  async run<T>(work: (rpc: Rpc) => Promise<T>): Promise<T> {
    const open = new Map<Promise<unknown>, () => void>();
    let silences = 0;
    const silence = setTimeout(() => {
      silences++;
      for (const giveUp of open.values()) giveUp();
      open.clear();
      silence.refresh();
    }, this.silenceMs);
    const request: Rpc['request'] = (method, params) =>
      new Promise((resolve, reject) => {
        const subject = method === 'eth_getBlockByNumber' ? method : params[0];
        const goWithout = () => reject(new Error('The capture has gone on without this answer.'));
        if (silences >= MOST_SILENCES || [...this.#hanging.values()].includes(subject)) return goWithout();
        const answer = this.rpc.request(method, params);
        open.set(answer, () => {
          this.#hanging.set(answer, subject);
          goWithout();
        });
        const end = () => {
          this.#hanging.delete(answer);
          if (open.delete(answer)) silence.refresh();
        };
        answer.then(end, end);
        answer.then(resolve, reject);
      });
    try {
      return await work({ request });
    } finally {
      silences = MOST_SILENCES;
      open.clear();
      clearTimeout(silence);
    }
  }
}
