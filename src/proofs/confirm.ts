import { setTimeout as sleep } from 'node:timers/promises';
import { wrongChain } from '../chain/chains.js';
import { InputError, UnreachableError, VerificationError } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import { type Rpc, readCanonicalHash, readChainId, readFinalized } from '../net/rpc/rpc.js';

/** A little more than one Ethereum slot. */
const LAG_MS = 15_000;
const POLL_MS = 100;

/** Refuses a second provider that is the first one again. Neither URL is repeated, since it may hold a key. */
export function assertSecondProvider(rpc: string, confirmRpc: string | undefined): void {
  const place = (text: string): string => {
    const url = URL.parse(text);
    return url ? url.origin + url.pathname.replace(/\/+$/, '') + url.search : text;
  };
  if (confirmRpc === undefined || place(rpc) !== place(confirmRpc)) return;
  throw new InputError(
    'same_provider',
    '--confirm-rpc names the same endpoint as --rpc, which would confirm nothing. Give an independent provider.',
  );
}

/** Requires a second provider to be on the chain and to have the same block, waiting while it lags. */
export async function confirmHeader(
  second: Rpc,
  chainId: number,
  header: Pick<Header, 'number' | 'hash'>,
  { signal, lagMs = LAG_MS }: { signal?: AbortSignal; lagMs?: number } = {},
): Promise<void> {
  const deadline = performance.now() + lagMs;
  const id = await readChainId(second).catch(blameSecond);
  if (id !== chainId) {
    throw wrongChain('--confirm-rpc serves', id, '--rpc serves', chainId, 'Correct one of them.');
  }
  for (; ; await sleep(POLL_MS, undefined, { signal })) {
    const hash = await readCanonicalHash(second, header.number, signal).catch(blameSecond);
    if (hash === header.hash) return;
    const isLate = performance.now() > deadline;
    if (hash !== undefined && (isLate || (await hasFinalized(second, header.number, hash)))) {
      throw new VerificationError(
        'providers_disagree',
        `Block ${header.number} has hash ${header.hash} at --rpc and ${hash} at --confirm-rpc. ` +
          'One of them is wrong or on a fork: check the block with a third source before trusting either.',
      );
    }
    if (isLate) {
      throw new UnreachableError(
        'unconfirmed_block',
        `--confirm-rpc still lacks block ${header.number} after ${lagMs / 1000} s. Use a provider that keeps up with the chain.`,
      );
    }
  }
}

/** Until a provider has finalized its block, that may be a sibling which it is about to drop. */
async function hasFinalized(rpc: Rpc, number: number, hash: string): Promise<boolean> {
  const finalized = await readFinalized(rpc, { patienceMs: 0 }).catch(() => undefined);
  if (finalized === undefined || finalized.number < number) return false;
  return (await readCanonicalHash(rpc, number).catch(blameSecond)) === hash;
}

function blameSecond(cause: unknown): never {
  if (!(cause instanceof UnreachableError)) throw cause;
  throw new UnreachableError('unconfirmed_block', `--confirm-rpc failed. ${cause.message}`, { cause });
}
