import { type Address, EMPTY_ROOT, type Hash, type Hex } from '../chain/hex.js';
import type { ProvenAccount } from './account-proof.js';
import type { Extra } from './extras.js';
import { forkReads, HISTORY, historySlots } from './fork-reads.js';
import type { Header } from './header.js';
import { NodeSet } from './node-set.js';
import { requestAccount, requestStorageNodes } from './request-proof.js';
import type { Rpc } from './rpc.js';
import { proveSlot } from './storage-proof.js';

/** The capture goes on without the rest after this long with no answer, or this long in all. */
const PATIENCE_MS = { silence: 1500, total: 5000 };

/** What one capture leaves for the next from the same client. */
interface Memory {
  /** Requests cannot be withdrawn, so no more are made while earlier ones hang. */
  hanging: number;
  number: number;
  storageNodes: Map<Address, Hex[]>;
}

const memories = new WeakMap<Rpc, Memory>();

/** Whatever the node proves, in good time, of what fork clients read. It never fails. */
export async function captureExtras(rpc: Rpc, header: Header, complete: readonly Address[]): Promise<Extra[]> {
  const memory = memories.get(rpc) ?? { hanging: 0, number: header.number, storageNodes: new Map() };
  memories.set(rpc, memory);
  if (memory.hanging > 0) return [];

  const wanted = forkReads(header);
  for (const address of complete) wanted.delete(address);
  const extras: Extra[] = [];
  let open = wanted.size;
  const late = await withinPatience(rpc, (hurried) =>
    Promise.allSettled(
      [...wanted].map(async ([address, slots]) => {
        try {
          const extra: Extra = { account: await requestAccount(hurried, header, address), slots: new Map() };
          extras.push(extra);
          extra.slots = await proveSlots(hurried, header, extra.account, slots, memory);
        } finally {
          open--;
        }
      }),
    ),
  );
  if (open > 0) {
    memory.hanging++;
    void late.finished.then(() => memory.hanging--);
  }
  memory.number = header.number;
  // Copies, so that a late answer changes no bundle.
  return extras.map((extra) => ({ ...extra })).sort((a, b) => (a.account.address < b.account.address ? -1 : 1));
}

/** Waits for `work` until patience runs out. From then on, the client that it was given makes no requests. */
function withinPatience(rpc: Rpc, work: (rpc: Rpc) => Promise<unknown>): Promise<{ finished: Promise<unknown> }> {
  return new Promise((resolve) => {
    let over = false;
    const stop = (): void => {
      over = true;
      clearTimeout(silence);
      clearTimeout(total);
      resolve({ finished });
    };
    const silence = setTimeout(stop, PATIENCE_MS.silence);
    const total = setTimeout(stop, PATIENCE_MS.total);
    const finished = work({
      async request(method, params) {
        if (over) throw new Error('The capture has gone on without this answer.');
        const result = await rpc.request(method, params);
        if (!over && result !== null) silence.refresh();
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
): Promise<Extra['slots']> {
  const { address } = account;
  const proven: Extra['slots'] = new Map();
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
