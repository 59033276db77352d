import { Cache } from '../chain/cache.js';
import { codeOf, UnreachableError, VerificationError } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { type Rpc, wordsOf } from '../net/rpc/rpc.js';
import { type ProvenAccount, type ProvenSlot, proveSlot } from '../proofs/account-proof.js';
import { requestAncestors } from '../proofs/ancestors.js';
import { NodeSet } from '../proofs/node-set.js';
import { requestAccount, requestStorageNodes } from '../proofs/request-proof.js';
import { Coalescer } from './coalescer.js';
import type { StateView } from './state-view.js';
import { UntrackedError } from './untracked.js';

const ENTRY_BYTES = 400;
const bytesOf = (proof: readonly Hex[]): number => proof.reduce((sum, node) => sum + node.length, ENTRY_BYTES);

// What was fetched is kept under the root that proves it, for all views of the process. Nothing expires: an entry
// leaves only when memory runs short and it is the least recently read. Values are apart from their far larger proofs.
const accounts = new Cache<ProvenAccount>(({ proof, code }) => bytesOf(proof) + code.length);
const values = new Cache<Hash>(() => ENTRY_BYTES);
const slotProofs = new Cache<ProvenSlot>(({ proof }) => bytesOf(proof), 64);

/**
 * A view that fetches what `view` does not hold from a node, with its proof, and checks it against the view's state
 * root. `accounts` and `leaves` still cover the complete accounts only.
 */
export function withUpstream(view: StateView, rpc: Rpc): StateView {
  const { header } = view;
  const accountLoads = new Coalescer<string, ProvenAccount>();
  const slotLoads = new Coalescer<string, ProvenSlot>();

  function explained(error: unknown, what: string): unknown {
    if (error instanceof VerificationError) {
      return new VerificationError(
        'upstream_mismatch',
        `The upstream's answer for ${what} does not verify against block ${header.number} (${header.hash}). It is ` +
          'on another chain or fork, or gives false data. Use another upstream.',
        { cause: error },
      );
    }
    if (codeOf(error) !== 'proof_refused') return error;
    const { cause } = error as Error;
    return new UnreachableError(
      'upstream_window',
      `The upstream will not prove ${what} at block ${header.number}` +
        `${wordsOf(cause)}. Most nodes prove only the last 128 blocks. Use a ` +
        'newer checkpoint or an archive node, or add the account to --accounts.',
      { cause: error },
    );
  }

  async function fetchAccount(address: Address): Promise<ProvenAccount> {
    const key = header.stateRoot + address;
    const load = async () => {
      try {
        const account = await requestAccount(rpc, header, address);
        accounts.set(key, account);
        return account;
      } catch (error) {
        throw explained(error, address);
      }
    };
    return accounts.get(key) ?? accountLoads.run(key, load);
  }

  const account = (address: Address) => orUpstream(view.account(address), () => fetchAccount(address));

  async function fetchSlot(owner: ProvenAccount, slot: Hash): Promise<ProvenSlot> {
    if (owner.storageRoot === EMPTY_ROOT) return { value: ZERO_HASH, proof: [] };
    const key = owner.storageRoot + slot;
    const load = async () => {
      try {
        const nodes = new NodeSet(await requestStorageNodes(rpc, header, owner.address, [slot]));
        const proven = proveSlot(owner, slot, nodes);
        values.set(key, proven.value);
        slotProofs.set(key, proven);
        return proven;
      } catch (error) {
        throw explained(error, `slot ${slot} of ${owner.address}`);
      }
    };
    return slotProofs.get(key) ?? slotLoads.run(key, load);
  }

  let fetchedAncestors: readonly Header[] = [];
  const ancestorLoads = new Coalescer<number, readonly Header[]>();

  async function fetchAncestors(count: number): Promise<readonly Header[]> {
    const known = [...(await view.ancestors(count)), ...fetchedAncestors];
    const line: Header[] = [];
    try {
      for await (const ancestor of requestAncestors(rpc, header, count, known)) line.push(ancestor);
    } catch (error) {
      throw explained(error, `block ${header.number - line.length - 1}`);
    } finally {
      if (line.length > fetchedAncestors.length) fetchedAncestors = line;
    }
    return line;
  }

  return {
    ...view,
    account,
    ancestors: (count) => ancestorLoads.run(count, () => fetchAncestors(count)),
    storageAt: (address, slot) =>
      orUpstream(view.storageAt(address, slot), async () => {
        const owner = await account(address);
        return values.get(owner.storageRoot + slot) ?? (await fetchSlot(owner, slot)).value;
      }),
    storageProof: (address, slot) =>
      orUpstream(view.storageProof(address, slot), async () => fetchSlot(await account(address), slot)),
  };
}

/** Only what is untracked goes upstream. A damaged or pruned checkpoint stays an error. */
function orUpstream<T>(local: Promise<T>, fetch: () => Promise<T>): Promise<T> {
  return local.catch((error) => (error instanceof UntrackedError ? fetch() : Promise.reject(error)));
}
