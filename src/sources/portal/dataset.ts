import { type Chain, describeChain } from '../../chain/chains.js';
import { InputError, RefusedError } from '../../chain/errors.js';

export const PUBLIC_PORTAL = 'https://portal.sqd.dev';
export const CORRECT_CHAIN = 'Correct --chain, --endpoint or --rpc.';

/** The Portal does not state a dataset's chain id, so its name has to tell. */
const DATASETS = [
  { name: 'binance-mainnet', chainId: 56, stateDiffs: true },
  { name: 'ethereum-mainnet', chainId: 1, stateDiffs: true },
  { name: 'binance-testnet', chainId: 97, stateDiffs: false },
  { name: 'opbnb-mainnet', chainId: 204, stateDiffs: false },
  { name: 'opbnb-testnet', chainId: 5611, stateDiffs: false },
];

const datasetOf = (chain: Chain) => DATASETS.find(({ chainId }) => chainId === chain.id);

function assertPublicStateDiffs(chain: Chain): void {
  if (datasetOf(chain)?.stateDiffs !== false) return;
  throw new InputError(
    'no_state_diffs',
    `The public SQD Portal has no state diffs for chain ${describeChain(chain.id)}. Use another --source.`,
  );
}

export function publicDatasetUrl(chain: Chain): string {
  const dataset = datasetOf(chain);
  if (dataset) return `${PUBLIC_PORTAL}/datasets/${dataset.name}`;
  throw new InputError(
    'no_endpoint',
    `No Portal dataset is built in for chain ${chain.id}. Give one as ` +
      `--endpoint ${PUBLIC_PORTAL}/datasets/NAME, or use another --source.`,
  );
}

export const hasPublicStateDiffs = (chain: Chain): boolean => datasetOf(chain)?.stateDiffs === true;

export function defaultDatasetUrl(chain: Chain): string {
  assertPublicStateDiffs(chain);
  return publicDatasetUrl(chain);
}

/** Refuses a dataset whose names show that it holds another chain. Someone's own Portal may use any name. */
export function assertChain(chain: Chain, origin: string, names: readonly string[]): void {
  const named = DATASETS.find(({ name }) => names.includes(name));
  if (named ? named.chainId !== chain.id : origin === PUBLIC_PORTAL && datasetOf(chain)) {
    throw anotherChain(
      chain,
      `The Portal dataset holds ${named ? `chain ${describeChain(named.chainId)}` : 'another chain'}`,
    );
  }
}

export function assertDataset(chain: Chain, origin: string, names: readonly string[]): void {
  assertChain(chain, origin, names);
  if (origin === PUBLIC_PORTAL) assertPublicStateDiffs(chain);
}

export function anotherChain(chain: Chain, finding: string): RefusedError {
  return new RefusedError(
    'wrong_chain',
    `${finding}, but this run is for chain ${describeChain(chain.id)}. ${CORRECT_CHAIN}`,
  );
}
