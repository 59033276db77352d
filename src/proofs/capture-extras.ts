import { addressesOf, without } from '../chain/accounts.js';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash } from '../chain/hex.js';
import { blockWrites, forkReads, HISTORY, historySlots, KEPT_ANCESTORS } from '../chain/rules/fork-reads.js';
import type { Rpc } from '../net/rpc/rpc.js';
import { type ProvenLeaf, proveAccount, proveSlot } from './account-proof.js';
import { requestAncestors } from './ancestors.js';
import type { ProofBundle } from './bundle.js';
import type { ExtraAccount } from './extras.js';
import type { NodeSet } from './node-set.js';
import { requestLeaf, requestStorageNodes, withRequestedCode } from './request-proof.js';
import { SlotTries, SparseTrie } from './sparse-trie.js';
import { hasLeftWindow } from './waiting/proof-window.js';
import { SilenceGuard } from './waiting/silence.js';

/** The capture goes on without the answers that it waits for after this long with none. */
const SILENCE_MS = 30_000;

/** Proves what fork clients read, at one block after another, and asks the node only for what is new. */
export class ExtrasProver {
  readonly #guard: SilenceGuard;
  readonly #accounts: SparseTrie<Address>;
  /** Only a few system contracts have slots among the extras. */
  readonly #slots = new SlotTries();
  /** The last block's header and its ancestors. */
  #headers: Header[] = [];

  /** `stateNodes` are those of the complete accounts. */
  constructor(rpc: Rpc, stateNodes?: NodeSet, silenceMs = SILENCE_MS) {
    this.#guard = new SilenceGuard(rpc, silenceMs);
    this.#accounts = new SparseTrie(stateNodes);
  }

  remember({ header, extras = [], ancestors = [] }: Pick<ProofBundle, 'header' | 'extras' | 'ancestors'>): void {
    this.#headers = [header, ...ancestors];
    for (const { account, slots } of extras) {
      this.#accounts.remember(account.address, account.proof);
      this.#slots.remember(account.address, slots);
    }
  }

  /** Whatever the node proves besides the `complete` accounts. It never fails: `describeMissingExtras` tells what is lacking. */
  async prove(header: Header, complete: readonly Address[]): Promise<{ extras: ExtraAccount[]; ancestors: Header[] }> {
    const wanted = forkReads(header);
    for (const address of complete) wanted.delete(address);
    const ancestors: Header[] = [];
    const addAncestors = async (rpc: Rpc) => {
      for await (const parent of requestAncestors(rpc, header, KEPT_ANCESTORS, this.#headers)) ancestors.push(parent);
    };
    const [, extras] = await this.#guard.run((rpc) =>
      Promise.all([addAncestors(rpc).catch(() => {}), this.#proveAccounts(rpc, header, wanted)]),
    );
    this.#headers = [header, ...ancestors];
    return { extras, ancestors };
  }

  async #proveAccounts(rpc: Rpc, header: Header, wanted: Map<Address, Hash[]>): Promise<ExtraAccount[]> {
    const trie = this.#accounts;
    const addresses = [...wanted.keys()].sort();
    trie.keepOnly(addresses);
    const askFor = async (address: Address) => trie.nodes.add((await requestLeaf(rpc, header, address)).proof);
    const written = blockWrites(header).filter((address) => wanted.has(address));
    await trie.prove(header.stateRoot, addresses, (asked) => Promise.allSettled(asked.map(askFor)), written);
    return fulfilled(addresses, async (address) => {
      const leaf = proveAccount(header.stateRoot, address, trie);
      const account = await withRequestedCode(rpc, header, leaf);
      return { account, slots: await this.#proveSlots(rpc, header, leaf, wanted.get(address) ?? []) };
    });
  }

  /** A slot that stays unproven is left out. */
  async #proveSlots(rpc: Rpc, header: Header, account: ProvenLeaf, slots: Hash[]): Promise<ExtraAccount['slots']> {
    const { address, storageRoot } = account;
    if (storageRoot === EMPTY_ROOT || slots.length === 0) return new Map();
    const trie = this.#slots.of(address);
    trie.keepOnly(slots);
    const ask = async (asked: Hash[]) => trie.nodes.add(await requestStorageNodes(rpc, header, address, asked));
    // One call takes any number of slots, so where the written ones are not known, all are asked for.
    const [then, now] = [this.#headers[0]?.number ?? header.number, header.number];
    const isRecent = address === HISTORY.address && now > then && now - then < HISTORY.ahead / 2;
    await trie.prove(storageRoot, slots, ask, isRecent ? historySlots(then, now - 1) : slots).catch(() => {});
    return new Map(await fulfilled(slots.toSorted(), async (slot) => [slot, proveSlot(account, slot, trie)] as const));
  }
}

async function fulfilled<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const outcomes = await Promise.allSettled(items.map(work));
  return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
}

function missingExtras({ header, accounts, extras = [] }: ProofBundle): Address[] {
  const wanted = forkReads(header);
  const whole = extras.filter(
    ({ account, slots }) => account.storageRoot === EMPTY_ROOT || slots.size === wanted.get(account.address)?.length,
  );
  const missing = without([...wanted.keys()], addressesOf(whole.map(({ account }) => account)));
  return missing.length === 0 ? missing : without(missing, addressesOf(accounts));
}

/** A note for the user, if a bundle that was captured with extras lacks some. */
export function describeMissingExtras(bundle: ProofBundle): string | undefined {
  const missing = missingExtras(bundle);
  if (missing.length === 0) return undefined;
  return (
    `The node refused or did not answer the proofs of ${missing.length} accounts that anvil and Hardhat read, such as ${missing[0]}. ` +
    'A fork may fail to start on this checkpoint. Use another node, or serve it with --upstream.'
  );
}

/** Whether a newer block may bring more extras: this one has left the proof window, and lacks fewer than the one before. */
export async function mayGainExtras(rpc: Rpc, bundle: ProofBundle, before?: ProofBundle): Promise<boolean> {
  const lacking = missingExtras(bundle).length;
  if (lacking === 0 || (before && lacking >= missingExtras(before).length)) return false;
  return hasLeftWindow(rpc, bundle).catch(() => false);
}
