import { RefusedError } from '../errors.js';

const AVALANCHE = 'it changes the layout of headers, accounts and storage keys';
const COSMOS = 'its state is a Cosmos store, not an Ethereum trie';
const OTHER_TREE = 'it keeps its state in another kind of tree';

/** Chains whose headers commit to no Ethereum state trie. On Avalanche, half of all keys would read as a proven zero. */
const UNPROVABLE: readonly { name: string; ids: readonly number[]; reason: string }[] = [
  { name: 'Avalanche', ids: [43114, 43113], reason: AVALANCHE },
  { name: 'Flare', ids: [14, 114, 19, 16], reason: AVALANCHE },
  { name: 'Cronos', ids: [25, 338], reason: COSMOS },
  { name: 'Evmos', ids: [9001], reason: COSMOS },
  { name: 'Kava', ids: [2222], reason: COSMOS },
  { name: 'Hedera', ids: [295, 296], reason: OTHER_TREE },
  { name: 'Moonbeam', ids: [1284, 1285, 1287], reason: OTHER_TREE },
  { name: 'Rootstock', ids: [30, 31], reason: OTHER_TREE },
];

function unsupported(chain: string, reason: string): RefusedError {
  return new RefusedError(
    'unsupported_chain',
    `${chain} is not supported: ${reason}, so evm-state cannot prove its state. If you meant another chain, check the endpoint.`,
  );
}

export function assertProvable(chainId: number): void {
  const chain = UNPROVABLE.find(({ ids }) => ids.includes(chainId));
  if (chain) throw unsupported(`${chain.name} (chain ${chainId})`, chain.reason);
}

/** For a chain of any id whose headers or accounts show Avalanche's layout. */
export const avalancheKin = (): RefusedError => unsupported("This chain runs Avalanche's EVM, which", AVALANCHE);
