import type { Chain } from '../chain/chains.js';
import { InputError } from '../chain/errors.js';
import type { Source, SourceName } from './source.js';

export interface SourceOptions {
  name: SourceName;
  /** A host and port, a URL or a folder, as the source takes it. */
  endpoint?: string;
  /** A JSON-RPC URL. */
  rpc?: string;
}

function required(value: string | undefined, advice: string): string {
  if (value === undefined) throw new InputError('no_endpoint', advice);
  return value;
}

/** Loads a source and checks its options, without connecting. */
export async function openSource(options: SourceOptions, _chain: Chain): Promise<Source> {
  const { name, endpoint } = options;
  const finality = 'finalized';
  if (name === 'files') {
    const directory = required(endpoint, 'The files source needs --endpoint, the folder that holds the blocks.');
    const { filesBlocks } = await import('./files/files.js');
    return { name, finality, blocks: (request) => filesBlocks(request, { directory }) };
  }
  if (name === 'rpc') {
    const url = required(endpoint ?? options.rpc, 'The rpc source needs a URL in --endpoint, --rpc or RPC_URL.');
    const { rpcBlocks } = await import('./rpc/rpc.js');
    return { name, finality, blocks: (request) => rpcBlocks(request, { url }) };
  }
  throw new InputError('unknown_source', `The ${name} source is not available. Use --source files or rpc.`);
}
