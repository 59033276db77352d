import { UnreachableError } from '../../chain/errors.js';
import { figure } from '../../chain/figures.js';
import type { Header } from '../../chain/header.js';
import type { Address } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import type { AccountProver, ProofRequest } from '../account-prover.js';
import { ProofRefused } from '../request-proof.js';
import { proves } from './proof-window.js';

/** Windows in a row that may end with no more accounts proven than an earlier one did. */
const MAX_STALLS = 3;

const rough = (value: number): string => figure(value, 3);

/** One capture of a list that may take longer than the node's proof window, and so goes on at one newer block after another. */
export class WindowChase {
  /** The accounts that were proven at some block of this capture. */
  #gained: Address[] = [];
  /** An account that the node has proven, so that its refusal is one of the block. */
  #witness: Address | undefined;
  #answers = 0;
  #seconds = 0;
  #windows = 0;
  #mostProven = 0;
  #stalls = 0;

  constructor(
    private readonly rpc: Rpc,
    private readonly prover: AccountProver,
    private readonly addresses: readonly Address[],
    private readonly request: ProofRequest,
  ) {}

  /**
   * Gets the accounts' nodes at a block. Those of earlier windows are brought up to date first: if that alone takes a
   * window, it shows at once, and not only after the whole list has been asked for.
   */
  async fetchNodes(header: Header): Promise<void> {
    const counted: ProofRequest = async (rpc, header, address) => {
      const reply = await this.request(rpc, header, address);
      this.#answers++;
      this.#witness = address;
      return reply;
    };
    const started = performance.now();
    try {
      await this.prover.fetchNodes(header, this.#gained, counted);
      await this.prover.fetchNodes(header, this.addresses, counted);
    } finally {
      this.#seconds += (performance.now() - started) / 1000;
      this.#windows++;
    }
  }

  /** Whether `fetchNodes` failed because the block left the window. */
  async hasLost(header: Header, error: unknown): Promise<boolean> {
    const witness = this.#witness;
    return error instanceof ProofRefused && witness !== undefined && !(await proves(this.rpc, header.number, witness));
  }

  /** Takes stock of a lost block. Throws if newer ones will not do better, or if the user has named this one. */
  goOnAfter(header: Header, isNamed: boolean, progress: Progress): void {
    const { addresses, prover } = this;
    const proven = addresses.filter((address) => prover.trie.isProven(address, header.stateRoot));
    this.#gained = [...new Set([...this.#gained, ...proven])];
    this.#stalls = proven.length > this.#mostProven ? 0 : this.#stalls + 1;
    this.#mostProven = Math.max(this.#mostProven, proven.length);
    if (isNamed || this.#stalls >= MAX_STALLS) throw this.#tooSlow(header, isNamed);
    progress.note(
      `Block ${header.number} left the node's proof window with ${figure(proven.length)} of ${figure(addresses.length)} accounts proven. Going on at a newer block.`,
    );
  }

  #tooSlow({ number }: Header, isNamed: boolean): UnreachableError {
    const total = this.addresses.length;
    const [seconds, answers] = [this.#seconds / this.#windows, this.#answers / this.#windows];
    const finding =
      `Up to ${figure(total - this.#mostProven)} more proofs are needed for ${figure(total)} accounts. The node gives ` +
      `${rough(answers / seconds)} proofs a second, and ${isNamed ? `block ${number} stayed` : 'a block stays'} in its ` +
      `proof window for ${rough(seconds)} s, which makes ${rough(answers)} proofs.`;
    const advice = isNamed
      ? 'Leave out --block and --expected-hash, so that the capture can go on at newer blocks, or use a node that keeps more state.'
      : `The chain changes the accounts' paths faster than that. To go on, allow ${figure(Math.ceil((2 * total) / seconds))} requests a second ` +
        `(by --rate-limit, or with another endpoint), use a node that keeps more state, or split the list into parts of ${figure(Math.max(Math.floor(answers / 2), 1))} accounts.`;
    return new UnreachableError('too_few_proofs', `${finding} ${advice}`);
  }
}
