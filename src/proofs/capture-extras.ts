import { addressesOf, without } from '../chain/accounts.js';
import type { Header } from '../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, type Hex } from '../chain/hex.js';
import { forkReads, HISTORY, historySlots, KEPT_ANCESTORS } from '../chain/rules/fork-reads.js';
import type { Rpc } from '../net/rpc/rpc.js';
import { type ProvenAccount, proveSlot } from './account-proof.js';
import { requestAncestors } from './ancestors.js';
import type { ProofBundle } from './bundle.js';
import type { ExtraAccount } from './extras.js';
import { NodeSet } from './node-set.js';
import { requestAccount, requestStorageNodes } from './request-proof.js';

/** The capture goes on without the rest after this long with no answer. A slow node or a rate limit is waited for. */
const SILENCE_MS = 30_000;

/** What one capture leaves for the next from the same client. */
interface Memory {
  /** Requests cannot be withdrawn, so an account is not asked for again while its last request hangs. */
  asking: Set<Address>;
  number: number;
  storageNodes: Map<Address, Hex[]>;
  /** The last capture's header and its ancestors. */
  headers: Header[];
  isAskingHeaders?: boolean;
}

const memories = new WeakMap<Rpc, Memory>();

/** Whatever the node proves of what fork clients read. It never fails: `describeMissingExtras` tells what is lacking. */
export async function captureExtras(
  rpc: Rpc,
  header: Header,
  complete: readonly Address[],
  silenceMs = SILENCE_MS,
): Promise<{ extras: ExtraAccount[]; ancestors: Header[] }> {
  const memory: Memory = memories.get(rpc) ?? {
    asking: new Set(),
    number: header.number,
    storageNodes: new Map(),
    headers: [],
  };
  memories.set(rpc, memory);

  const wanted = forkReads(header);
  for (const address of [...complete, ...memory.asking]) wanted.delete(address);
  const extras: ExtraAccount[] = [];
  const ancestors: Header[] = [];
  const addAncestors = async (watched: Rpc) => {
    if (memory.isAskingHeaders) return;
    memory.isAskingHeaders = true;
    try {
      for await (const ancestor of requestAncestors(watched, header, KEPT_ANCESTORS, memory.headers))
        ancestors.push(ancestor);
    } finally {
      memory.isAskingHeaders = false;
    }
  };
  await untilSilence(rpc, silenceMs, (watched) =>
    Promise.allSettled([
      addAncestors(watched),
      ...[...wanted].map(async ([address, slots]) => {
        memory.asking.add(address);
        try {
          const extra: ExtraAccount = { account: await requestAccount(watched, header, address), slots: new Map() };
          extras.push(extra);
          extra.slots = await proveSlots(watched, header, extra.account, slots, memory);
        } finally {
          memory.asking.delete(address);
        }
      }),
    ]),
  );
  memory.number = header.number;
  memory.headers = [header, ...ancestors];
  // Copies, so that a late answer changes no bundle.
  return {
    extras: extras.map((extra) => ({ ...extra })).sort((a, b) => (a.account.address < b.account.address ? -1 : 1)),
    ancestors: [...ancestors],
  };
}

/** A note for the user, if a bundle that was captured with extras lacks some. */
export function describeMissingExtras({ header, accounts, extras = [] }: ProofBundle): string | undefined {
  const wanted = forkReads(header);
  const whole = extras.filter(
    ({ account, slots }) => account.storageRoot === EMPTY_ROOT || slots.size === wanted.get(account.address)?.length,
  );
  const missing = without([...wanted.keys()], addressesOf([...accounts, ...whole.map(({ account }) => account)]));
  if (missing.length === 0) return undefined;
  return (
    `The node refused or did not answer the proofs of ${missing.length} accounts that anvil and Hardhat read, such as ${missing[0]}. ` +
    'A fork may fail to start on this checkpoint. Use another node, or serve it with --upstream.'
  );
}

/** Waits for `work` while the node keeps answering. After a silence, the client that it was given makes no requests. */
function untilSilence(rpc: Rpc, silenceMs: number, work: (rpc: Rpc) => Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    let over = false;
    const stop = (): void => {
      over = true;
      clearTimeout(silence);
      resolve();
    };
    const silence = setTimeout(stop, silenceMs);
    void work({
      async request(method, params) {
        if (over) throw new Error('The capture has gone on without this answer.');
        const result = await rpc.request(method, params);
        if (!over) silence.refresh();
        return result;
      },
    }).then(stop);
  });
}

/** Asks only for the slots that the previous capture's nodes do not prove. A slot that stays unproven is left out. */
async function proveSlots(
  rpc: Rpc,
  header: Header,
  account: ProvenAccount,
  slots: Hash[],
  memory: Memory,
): Promise<ExtraAccount['slots']> {
  const { address } = account;
  const proven: ExtraAccount['slots'] = new Map();
  if (account.storageRoot === EMPTY_ROOT) return proven;

  const nodes = [...(memory.storageNodes.get(address) ?? [])];
  const request = async (asked: Hash[]) =>
    nodes.push(...new Set(await requestStorageNodes(rpc, header, address, asked).catch(() => [])));
  const unproven = (): Hash[] => {
    const known = new NodeSet(nodes);
    return slots.filter((slot) => {
      try {
        proven.set(slot, proven.get(slot) ?? proveSlot(account, slot, known));
        return false;
      } catch {
        return true;
      }
    });
  };

  // Once the ring is full, each changed node lies on the path of a slot that the blocks since have written.
  const [then, now] = [memory.number, header.number];
  if (address === HISTORY.address && nodes.length > 0 && now > then && now - then < HISTORY.ahead / 2) {
    await request([...historySlots(then, now - 1), ...historySlots(then + HISTORY.ahead, now + HISTORY.ahead - 1)]);
  }
  const missing = nodes.length > 0 ? unproven() : slots;
  if (missing.length > 0) {
    await request(missing);
    unproven();
  }
  memory.storageNodes.set(address, [...new Set([...proven.values()].flatMap(({ proof }) => proof))]);
  return new Map([...proven].sort(([a], [b]) => (a < b ? -1 : 1)));
}
