import type { Chain } from '../chain/chains.js';
import { InputError } from '../chain/errors.js';
import { finalityOf, needlessConfirmations } from '../chain/finality.js';
import type { Source, SourceName } from './source.js';

export interface SourceOptions {
  name: SourceName;
  /** A host and port, a URL or a folder, as the source takes it. */
  endpoint?: string;
  /** A JSON-RPC URL: the `rpc` source's endpoint, and what covers the blocks that the Portal still lacks. */
  rpc?: string;
  /** For `rpc` on a chain without the `finalized` tag: how far to stay behind the head. */
  confirmations?: number;
  /** For `substreams`. */
  parallelWorkers?: number;
}

function required(value: string | undefined, advice: string): string {
  if (value === undefined) throw new InputError('no_endpoint', advice);
  return value;
}

type Opener = (options: SourceOptions, chain: Chain) => Promise<Omit<Source, 'name' | 'finality'>>;

const OPENERS: Record<SourceName, Opener> = {
  async substreams({ endpoint, parallelWorkers }, chain) {
    const grpc = (await import('./grpc/options.js')).resolveGrpcOptions('substreams', chain, endpoint);
    const { substreamsBlocks } = await import('./substreams/substreams.js');
    return { blocks: (request) => substreamsBlocks(request, { ...grpc, parallelWorkers }) };
  },
  async firehose({ endpoint }, chain) {
    const grpc = (await import('./grpc/options.js')).resolveGrpcOptions('firehose', chain, endpoint);
    const { firehoseBlocks } = await import('./firehose/firehose.js');
    return { blocks: (request) => firehoseBlocks(request, grpc) };
  },
  async files({ endpoint }) {
    const directory = required(endpoint, 'The files source needs --endpoint, the folder that holds the blocks.');
    const { filesBlocks } = await import('./files/files.js');
    return { blocks: (request) => filesBlocks(request, { directory }) };
  },
  async portal({ endpoint, rpc }, chain) {
    const { assertPortalOptions, portalBlocks } = await import('./portal/portal.js');
    assertPortalOptions(chain, { url: endpoint, rpc });
    return { blocks: (request) => portalBlocks(request, { url: endpoint, rpc }) };
  },
  async rpc({ endpoint, rpc, confirmations }) {
    const url = required(endpoint ?? rpc, 'The rpc source needs a URL in --endpoint, --rpc or RPC_URL.');
    const { canonicalHash, rpcBlocks } = await import('./rpc/rpc.js');
    return {
      blocks: (request) => rpcBlocks(request, { url, confirmations }),
      canonicalHash: confirmations === undefined ? undefined : (number, signal) => canonicalHash(url, number, signal),
    };
  },
};

/** Loads a source and checks its options, without connecting. */
export async function openSource(options: SourceOptions, chain: Chain): Promise<Source> {
  const { name, confirmations } = options;
  if (confirmations !== undefined && (chain.parlia || name !== 'rpc'))
    throw needlessConfirmations(chain.parlia ? undefined : name);
  return { name, finality: finalityOf(confirmations), ...(await OPENERS[name](options, chain)) };
}
