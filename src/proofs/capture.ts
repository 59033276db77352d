import * as z from 'zod';
import { MAX_ACCOUNTS } from '../chain/accounts.js';
import { knownChain, wrongChain } from '../chain/chains.js';
import { sortedSet } from '../chain/collections.js';
import { InputError, RefusedError, UnreachableError, VerificationError } from '../chain/errors.js';
import { finalityOf, needlessConfirmations } from '../chain/finality.js';
import type { Header } from '../chain/header.js';
import { type Address, type Hash, parseHash } from '../chain/hex.js';
import { SILENT } from '../chain/progress.js';
import { parseFork } from '../chain/rules/schedule.js';
import { assertProvable } from '../chain/rules/unprovable.js';
import { countSchema, parseInput } from '../chain/schemas.js';
import { headerFromBlock } from '../net/rpc/block-header.js';
import {
  type Rpc,
  readCanonicalHash,
  readChainId,
  readFinalized,
  readHeight,
  requestBlockPatiently,
} from '../net/rpc/rpc.js';
import type { ProvenAccount } from './account-proof.js';
import { AccountProver, type ProofRequest } from './account-prover.js';
import { assertExpectedHash, MAX_BUNDLE_BYTES, type ProofBundle } from './bundle.js';
import { ExtrasProver, mayGainExtras } from './capture-extras.js';
import { confirmHeader } from './confirm.js';
import { type LightClient, openLightClient } from './consensus/light-client.js';
import { markVerified } from './consensus/verified-here.js';
import { askForForks } from './node-config.js';
import { requestProof } from './request-proof.js';
import type { SparseTrie } from './sparse-trie.js';
import { askForTransactions } from './transactions.js';
import { explainRefusal } from './waiting/proof-window.js';
import { WindowChase } from './waiting/window-chase.js';

export interface CaptureOptions {
  accounts: readonly Address[];
  block?: 'finalized' | number;
  /** The block's hash, from somewhere that the user trusts more than this node. */
  expectedHash?: Hash;
  /** The hash of any recent BSC block that the user trusts. From there, the validators' votes must prove the block final. */
  trustedHash?: string;
  /** A second provider, which must give the same hash for the block. */
  confirmRpc?: Rpc;
  /** For a chain without `finalized`: a block counts as final with this many blocks on top of it. */
  confirmations?: number;
  /** Whether to add what fork clients read besides the accounts, as far as the node gives it. On by default. */
  extras?: boolean;
  /** The rules for calls on this state, where they cannot be known: `prague`, `osaka` and so on. */
  fork?: string;
}

/** Tries of a capture whose block is replaced under it. */
const REORG_ATTEMPTS = 3;

const confirmationsSchema = z.int().min(0).max(999_999_999).optional();

const badCount = (count: number): InputError =>
  new InputError(
    'bad_account_count',
    `A capture takes 1 to ${MAX_ACCOUNTS} accounts, and ${count} were given. Change the list.`,
  );

/** Each client's last capturer, while it is idle. */
const idle = new WeakMap<Rpc, Capturer>();

/** Takes a finalized header from a node, with each account's proof and code, and checks them all. */
export async function captureProofs(rpc: Rpc, options: CaptureOptions): Promise<ProofBundle> {
  if (options.accounts.length === 0) throw badCount(0);
  const capturer = new Capturer(rpc, options, SILENT, idle.get(rpc));
  idle.delete(rpc);
  const bundle = await capturer.capture(options.accounts);
  idle.set(rpc, capturer);
  return bundle;
}

/** Takes one capture after another, never two at once. Each asks the node only for what the last ones do not prove. */
export class Capturer {
  readonly #accounts: AccountProver;
  readonly extras: ExtrasProver;
  #lightClient: LightClient | undefined;

  /** It takes over all that `earlier` has proven. */
  constructor(
    private readonly rpc: Rpc,
    private readonly options: Omit<CaptureOptions, 'accounts'> & { lightClient?: LightClient },
    private readonly progress = SILENT,
    earlier?: Capturer,
  ) {
    this.#lightClient = options.lightClient;
    this.#accounts = earlier ? earlier.#accounts : new AccountProver(rpc);
    this.extras = earlier?.extras ?? new ExtrasProver(rpc, this.#accounts.trie.nodes);
  }

  get stateTrie(): SparseTrie<Address> {
    return this.#accounts.trie;
  }

  /** Builds on a verified bundle of any block, as if it had been captured here. */
  remember(bundle: ProofBundle): void {
    this.#accounts.remember(bundle.accounts);
    if (bundle.extras || bundle.ancestors) this.extras.remember(bundle);
  }

  /** The same for accounts alone. */
  rememberAccounts(accounts: readonly ProvenAccount[]): void {
    this.#accounts.remember(accounts);
  }

  /** `final` is a block that the caller knows to be final, in place of the node's newest. */
  async capture(
    accounts: readonly Address[],
    request: ProofRequest = requestProof,
    final?: Header,
  ): Promise<ProofBundle> {
    const addresses = sortedSet(accounts);
    this.#assertValid(addresses);
    let bundle = await this.#captureOnce(addresses, request, final);
    if (this.options.extras === false || this.#isNamed) return bundle;
    for (let before: ProofBundle | undefined; await mayGainExtras(this.rpc, bundle, before); ) {
      before = bundle;
      bundle = (await this.#captureOnce(addresses, request).catch(unlessUnreachable)) ?? bundle;
    }
    return bundle;
  }

  /** Whether only one block will do. */
  get #isNamed(): boolean {
    return typeof this.options.block === 'number' || this.options.expectedHash !== undefined;
  }

  #assertValid(addresses: readonly Address[]): void {
    const { block = 'finalized', confirmations, confirmRpc } = this.options;
    if (addresses.length > MAX_ACCOUNTS) throw badCount(addresses.length);
    if (block !== 'finalized') parseInput(countSchema, block, 'The block number');
    parseInput(confirmationsSchema, confirmations, 'The number of confirmations');
    if (confirmRpc !== undefined && typeof confirmRpc?.request !== 'function')
      throw new InputError('bad_input', 'The option `confirmRpc` is not a client. Give `openRpc(url)`.');
  }

  async #lightClientOn(chainId: number): Promise<LightClient | undefined> {
    const { rpc, options, progress } = this;
    if (options.trustedHash !== undefined)
      this.#lightClient ??= await openLightClient({
        rpc,
        chainId,
        trustedHash: parseHash(options.trustedHash),
        progress,
      });
    const { chainId: verified = chainId } = this.#lightClient ?? {};
    if (verified === chainId) return this.#lightClient;
    throw wrongChain('The node serves', chainId, 'the votes are verified on', verified, 'Correct the endpoint.');
  }

  async #captureOnce(addresses: Address[], request: ProofRequest, final?: Header): Promise<ProofBundle> {
    const { rpc, options } = this;
    const { block = 'finalized', expectedHash, confirmations, confirmRpc } = options;
    const chainId = await readChainId(rpc);
    assertProvable(chainId);
    if (confirmations !== undefined && knownChain(chainId)?.parlia) throw needlessConfirmations();
    const fork = options.fork === undefined ? undefined : parseFork(options.fork, chainId);
    const lightClient = await this.#lightClientOn(chainId);
    const withoutVotes = expectedHash ? 'expected-hash' : confirmRpc ? 'two-providers' : 'provider';
    const headerTrust = lightClient ? 'consensus' : withoutVotes;
    const facts = { chainId, headerTrust, finality: finalityOf(confirmations), ...(fork && { fork }) } as const;
    // Ahead of the proofs, so that it shares no batch with them that it could hold up or have refused.
    const collectForks = askForForks(rpc);
    const chase = new WindowChase(rpc, this.#accounts, addresses, request);
    // An expected hash is of the node's finalized block, which votes may prove only a moment later.
    const resolve = () =>
      lightClient && !this.#isNamed ? lightClient.newestFinal() : resolveHeader(rpc, block, confirmations);
    let header = final ?? (await resolve());
    for (let reorgs = 0; ; ) {
      assertExpectedHash(header, expectedHash);
      await lightClient?.assertFinal(header).then(() => markVerified(header));
      // The second provider may lag, so it is asked beside the proofs and awaited only once they are in.
      const ended = new AbortController();
      const confirmed = confirmRpc && confirmHeader(confirmRpc, chainId, header, { signal: ended.signal });
      confirmed?.catch(() => {});
      try {
        await chase.fetchNodes(header);
        const accounts = await this.#accounts.accounts(header, addresses);
        assertStorable(accounts);
        const collectTransactions = options.extras === false ? undefined : await askForTransactions(rpc, header);
        const { extras = [], ancestors = [] } =
          options.extras === false ? {} : await this.extras.prove(header, addresses);
        await confirmed;
        const nodeForks = await collectForks();
        const transactions = await collectTransactions?.();
        return {
          ...facts,
          header,
          accounts,
          ...(extras.length > 0 && { extras }),
          ...(ancestors.length > 0 && { ancestors }),
          ...(transactions && { transactions }),
          ...(nodeForks && { nodeForks }),
        };
      } catch (error) {
        const isLost = await chase.hasLost(header, error);
        const mayBeReplaced = !isLost && confirmations !== undefined && ++reorgs < REORG_ATTEMPTS;
        const isReplaced = mayBeReplaced && (await readCanonicalHash(rpc, header.number)) !== header.hash;
        const next = isLost || isReplaced ? await resolve() : header;
        if (isLost && (this.#isNamed || next.number > header.number))
          chase.goOnAfter(header, this.#isNamed, this.progress);
        else if (!isReplaced) throw await explainRefusal(rpc, error, { chainId, isNamed: block !== 'finalized' });
        header = next;
      } finally {
        ended.abort();
      }
    }
  }
}

/** For a further capture that can be done without. */
export function unlessUnreachable(error: unknown): undefined {
  if (!(error instanceof UnreachableError)) throw error;
}

async function resolveHeader(rpc: Rpc, wanted: 'finalized' | number, confirmations?: number): Promise<Header> {
  if (confirmations !== undefined) return confirmedHeader(rpc, wanted, confirmations);
  const finalized = await readFinalized(rpc);
  if (wanted === 'finalized' || wanted === finalized.number) return headerFromBlock(finalized.block);
  if (wanted > finalized.number) {
    throw new RefusedError(
      'not_finalized',
      `Block ${wanted} is above the node's finalized block, ${finalized.number}, so it could still be replaced. ` +
        'Wait until it is final, or use --block finalized.',
    );
  }
  return requestHeader(rpc, wanted);
}

async function confirmedHeader(rpc: Rpc, wanted: 'finalized' | number, confirmations: number): Promise<Header> {
  const height = await readHeight(rpc);
  const number = wanted === 'finalized' ? Math.max(height - confirmations, 0) : wanted;
  if (number + confirmations <= height) return requestHeader(rpc, number);
  throw new RefusedError(
    'not_finalized',
    `Block ${number} does not have ${confirmations} confirmations yet: the node's head is block ${height}. ` +
      `Wait for block ${number + confirmations}.`,
  );
}

async function requestHeader(rpc: Rpc, wanted: number): Promise<Header> {
  const block = await requestBlockPatiently(rpc, wanted);
  if (block === null) {
    throw new UnreachableError('missing_block', `The node does not have block ${wanted}. Use a node with its history.`);
  }
  const header = headerFromBlock(block);
  if (header.number !== wanted) {
    throw new VerificationError(
      'wrong_block',
      `The node was asked for block ${wanted} and sent block ${header.number}. Use another node.`,
    );
  }
  return header;
}

/** Refuses a bundle that could be written but never read back. */
function assertStorable(accounts: ProvenAccount[]): void {
  const layoutBytes = 1000;
  const extrasBytes = 10_000_000;
  const bytes = accounts.reduce(
    (sum, { code, proof }) => proof.reduce((sum, node) => sum + node.length + 1, sum + code.length + layoutBytes),
    extrasBytes,
  );
  if (bytes <= MAX_BUNDLE_BYTES) return;
  throw new InputError(
    'bundle_too_large',
    `The proofs and code of these ${accounts.length} accounts take about ${bytes} bytes, above the limit of ` +
      `${MAX_BUNDLE_BYTES}. Capture fewer accounts.`,
  );
}
