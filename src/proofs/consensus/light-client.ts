// The seam behind which a chain's own consensus vouches for a header. Each kind of chain has a folder beside this file.
import { describeChain, knownChain } from '../../chain/chains.js';
import { InputError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import type { Hash } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import type { Rpc } from '../../net/rpc/rpc.js';

/** Proves blocks final from a block that the user trusts. The node only carries the evidence. Calls may overlap. */
export interface LightClient {
  readonly chainId: number;
  /** The newest block that can be proven final. It is never below an earlier answer. */
  newestFinal(): Promise<Header>;
  /** Throws unless this block is final. For a recent answer of `newestFinal` it does no work. */
  assertFinal(header: Header): Promise<void>;
}

export interface LightClientOptions<State = unknown> {
  rpc: Rpc;
  chainId: number;
  trustedHash: Hash;
  /** What `save` was last given on the way from this hash. The trusted block itself is then not read again. */
  state?: State;
  /** Is given plain JSON, all of it verified, whenever that is worth keeping. */
  save?(state: State): Promise<void>;
  /** `newestFinal` waits for this block at least. */
  lowest?: number;
  progress?: Progress;
  signal?: AbortSignal;
}

/** It asks the node nothing until it is used. */
export async function openLightClient(options: LightClientOptions): Promise<LightClient> {
  if (knownChain(options.chainId)?.parlia) return (await import('./bsc/client.js')).openBscClient(options);
  throw new InputError(
    'no_light_client',
    `--trusted-hash verifies the finality votes of BSC and its testnet, and the node serves chain ${describeChain(options.chainId)}. Correct the endpoint. On that chain, use --confirm-rpc instead.`,
  );
}
