import { knownChain } from '../../chain/chains.js';
import { UnreachableError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { type Rpc, readHeight } from '../../net/rpc/rpc.js';
import type { ProofBundle } from '../bundle.js';
import { ProofRefused, requestProofAt } from '../request-proof.js';

/** What a capture asked for, as far as it decides the advice. */
interface Asked {
  chainId: number;
  /** Whether the user named the block, rather than taking the newest final one. */
  isNamed: boolean;
}

export function proves(rpc: Rpc, block: number, address: Address): Promise<boolean> {
  return requestProofAt(rpc, block, address).then(
    () => true,
    (error) => (error instanceof ProofRefused ? false : Promise.reject(error)),
  );
}

/** Whether the node no longer proves the block of a bundle that it gave. */
export async function hasLeftWindow(rpc: Rpc, { header, accounts: [account] }: ProofBundle): Promise<boolean> {
  return account !== undefined && !(await proves(rpc, header.number, account.address));
}

/** Gives a refused proof the advice that fits this node, by finding how far back it proves. Other errors pass through. */
export async function explainRefusal(rpc: Rpc, error: unknown, asked: Asked): Promise<unknown> {
  if (!(error instanceof ProofRefused)) return error;
  const advice = await adviceFor(rpc, error, asked).catch(() => undefined);
  return advice ? new UnreachableError(error.code, `${error.finding} ${advice}`, { cause: error.cause }) : error;
}

async function adviceFor(rpc: Rpc, { address, block }: ProofRefused, { chainId, isNamed }: Asked): Promise<string> {
  /** Depths count from the head as it is at each try, since the chain moves during the search. */
  const provesAt = async (depth: number) => proves(rpc, Math.max((await readHeight(rpc)) - depth, 0), address);
  const lag = (await readHeight(rpc)) - block;
  if (await provesAt(lag)) return 'It proves other blocks of that age, so run the command again.';
  if (!(await provesAt(0))) {
    return 'It does not prove its newest block either, so it keeps no tries or is still syncing. Use another node.';
  }
  let [proven, refused] = [0, lag];
  while (refused - proven > 1) {
    const depth = Math.floor((proven + refused) / 2);
    if (await provesAt(depth)) proven = depth;
    else refused = depth;
  }
  const reach = proven === 0 ? 'only its newest block' : `only the last ${proven} blocks below its head`;
  const which = isNamed ? 'that block' : 'the newest final block';
  const steps = [
    isNamed && 'name a later --block',
    `use a node that keeps more state (on reth, --rpc.eth-proof-window ${Math.max(2 * lag, 128)})`,
    !isNamed &&
      !knownChain(chainId)?.parlia &&
      `give --confirmations ${Math.floor(proven / 2)}, which takes a block that could still be replaced`,
  ].filter((step) => typeof step === 'string');
  return `It proves ${reach}, and ${which} is ${lag} below the head. To go on, ${steps.join(', or ')}.`;
}
