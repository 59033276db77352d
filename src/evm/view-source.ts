import pMap from 'p-map';
import { InputError } from '../chain/errors.js';
import { type Address, type Hash, ZERO_HASH } from '../chain/hex.js';
import { BLOCKHASH_REACH, HISTORY, historySlot } from '../chain/rules/fork-reads.js';
import { type BlockRules, rulesOf } from '../chain/rules/fork-rules.js';
import { reaches } from '../chain/rules/forks.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import { holdsComplete } from '../state/account-state.js';
import type { StateView } from '../state/state-view.js';
import { UntrackedError } from '../state/untracked.js';
import { unknownBlockHash } from './errors.js';
import type { Answer, Leaf, Question, Source } from './reads.js';

const READS_AT_ONCE = 32;

const sources = new WeakMap<StateView, ViewSource>();
let lastId = 0;

/** A view as calls read it, with the rules of its block. */
export class ViewSource implements Source {
  readonly id = ++lastId;
  readonly snapshotId: string;
  readonly rules: BlockRules;
  readonly #view: StateView;

  static of(view: StateView): ViewSource {
    let source = sources.get(view);
    if (!source) {
      source = new ViewSource(view);
      sources.set(view, source);
    }
    return source;
  }

  private constructor(view: StateView) {
    this.snapshotId = view.snapshotId;
    this.rules = rulesOf(view);
    this.#view = view;
  }

  peek(question: Question): Leaf | Hash | undefined {
    const view = this.#view;
    if ('block' in question) return this.#hashInHeader(question.block);
    if (question.slot) return view.cachedStorageAt(question.address, question.slot);
    const account = view.cachedAccount(question.address);
    return account && this.#leafOf(question.address, account);
  }

  load(questions: Question[]): Promise<Answer[]> {
    const answer = (question: Question): Promise<Answer> =>
      this.#read(question).then(
        (value) => ({ value }),
        (error) => ({ error }),
      );
    return pMap(questions, answer, { concurrency: READS_AT_ONCE });
  }

  async #read(question: Question): Promise<Leaf | Hash> {
    if ('block' in question) return this.#hashInHeader(question.block) ?? this.#storedHash(question.block);
    const { address, slot } = question;
    return slot ? this.#view.storageAt(address, slot) : this.#leafOf(address, await this.#view.account(address));
  }

  #leafOf(address: Address, { nonce, balance, code, codeHash, storageRoot }: ProvenAccount): Leaf {
    const isComplete = holdsComplete(this.#view.accounts, address);
    return { nonce, balance, code, codeHash, storageRoot, isComplete };
  }

  /** The block's own hash can be asked for once a simulation has gone past it. */
  #hashInHeader(number: number): Hash | undefined {
    const { header } = this.#view;
    if (this.rules.quirks.parentChainBlocks) return undefined;
    return number === header.number ? header.hash : number === header.number - 1 ? header.parentHash : undefined;
  }

  async #storedHash(number: number): Promise<Hash> {
    const { header } = this.#view;
    if (this.rules.quirks.parentChainBlocks) {
      throw new InputError(
        'unproven_block_hash',
        "The call uses BLOCKHASH, which on this chain stands for the parent chain's blocks. Make it on a node.",
      );
    }
    if (number > header.number) throw unknownBlockHash(number);
    const isInRing =
      reaches(this.rules.fork, 'prague') && number < header.number && number > header.number - HISTORY.ring;
    const untracked = (error: unknown) => (error instanceof UntrackedError ? ZERO_HASH : Promise.reject(error));
    const stored = isInRing
      ? await this.#view.storageAt(HISTORY.address, historySlot(number)).catch(untracked)
      : ZERO_HASH;
    if (stored !== ZERO_HASH) return stored;
    const ancestors = await this.#view.ancestors(Math.min(header.number - number - 1, BLOCKHASH_REACH));
    const child = ancestors.find((ancestor) => ancestor.number === number + 1);
    if (child) return child.parentHash;
    throw new InputError(
      'unproven_block_hash',
      `The call reads the hash of block ${number}, which the checkpoint of block ${header.number} does not prove. ` +
        `Give \`call\` or \`serve\` an --upstream or, where the chain has EIP-2935, run \`track ${HISTORY.address}\`.`,
    );
  }
}
