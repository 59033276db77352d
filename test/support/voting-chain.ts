// A model chain whose headers carry BSC's validator sets and votes, with real signatures.
import { epochPart, extraDataOf } from './bsc-genesis.mjs';
import { address, ModelChain } from './model-chain.js';
import { startModelNode } from './model-node.js';
import { attestation, validators } from './votes.mjs';

export { canceller, validators } from './votes.mjs';

export const ACCOUNT = address(0xacc);
export const DAY = 86_400;

const isEpoch = (number) => number % 1000 === 0 || [200, 400, 500].includes(number);

/**
 * Epochs fall as on a devnet with every fork. Each names `set` and `turnLength`, which a test may change. Only the headers
 * that `vote` makes carry votes, since signing is slow, and by default also the one that finalizes an epoch's first block.
 */
export class VotingChain extends ModelChain {
  finalized = 0;
  finalizesEpochs = true;
  turnLength = 4;
  /** Replaces what the next header has between its vanity bytes and its seal. */
  nextExtra;
  #votes = '';

  constructor(
    public set = validators(1, 2, 3, 4, 5, 6),
    public time = Math.floor(Date.now() / 1000) - DAY,
  ) {
    super();
  }

  /** The set that the last epoch but one named, and the last. */
  named = [];

  sealOf(number) {
    if (isEpoch(number)) this.named = [this.named[1] ?? this.set, this.set];
    const extra = this.nextExtra ?? (isEpoch(number) ? epochPart(this.set, this.turnLength) : '') + this.#votes;
    [this.#votes, this.nextExtra] = ['', undefined];
    return { timestamp: this.time++, extraData: extraDataOf(extra) };
  }

  /**
   * Adds a block with votes, by default those of all of `set` for its parent and grandparent. `voters` are indexes of
   * `set`, and `signers` those who really sign.
   */
  async vote({
    set = this.set,
    voters = [...set.keys()],
    signers = voters.flatMap((at) => set[at] ?? []),
    span = 1,
  } = {}) {
    const [source, target] = [this.headers.at(-1 - span), this.headers.at(-1)];
    this.#votes = attestation(source, target, voters, signers);
    await this.mine({ address: ACCOUNT, balance: this.head + 1 });
    this.finalized = source.number;
    return source;
  }

  async mineTo(number) {
    if (this.head < 0) await this.mine({ address: ACCOUNT, balance: 1, storage: [[1, 2]] });
    while (this.head < number) {
      const followsEpoch = this.finalizesEpochs && this.head > 1 && isEpoch(this.head - 1);
      await (followsEpoch ? this.vote({ set: this.named[0] }) : this.mine());
    }
  }

  /** Goes on until votes finalize this block, and gives its header. */
  async finalize(number, votes = {}) {
    await this.mineTo(number + 1);
    return this.vote(votes);
  }
}

/** The chain behind a node with BSC's id, until the test ends. */
export async function serveVotes({ onTestFinished }, chain) {
  const node = await startModelNode(chain, { accounts: [ACCOUNT] });
  onTestFinished(() => node.close());
  node.state.chainId = 56;
  return node;
}
