// What `make bench` holds evm-state to. Each target belongs to a row, which is the unit that ROWS picks.
const atLeast = (row, name, target, title) => ({ row, name, title, bound: 'at least', target });
const atMost = (row, name, target, title) => ({ row, name, title, bound: 'at most', target });

export const CLI_MEGABYTES = 512;
export const ENGINE_MEGABYTES = 800;

const TARGETS = [
  atLeast('calls', 'call', 2, 'state.call: speed / revm'),
  atLeast('calls', 'call-worst', 1, 'state.call, worst above 50,000 gas: speed / revm'),
  atLeast('calls', 'interpreter', 0.8, 'The interpreter alone: speed / revm'),
  atLeast('calls', 'call-many', 1.7, 'callMany: speed / one thread'),
  atLeast('calls', 'http-batch', 2, 'eth_call in batches: speed / faster peer'),
  atLeast('calls', 'http-single', 1.2, 'eth_call singly: speed / faster peer'),
  atMost('calls', 'first-quote', 3, 'A first quote: time / show'),
  atMost('calls', 'factory-compilations', 1, '1,000 pools: times compiled'),
  atMost('calls', 'factory-memory', 1, "1,000 pools: code / the engine's budget"),
  atLeast('root', 'root', 2.8, 'Storage root: speed / faster peer'),
  atLeast('root', 'root-one-thread', 1.5, 'Storage root, one thread: speed / faster peer'),
  atLeast('mapper', 'mapper', 3, 'Mapper: speed / prost decode'),
  atLeast('ingest', 'ingest', 0.8, 'Substreams ingest: rate / bare inserts'),
  atLeast('ingest', 'ingest-single', 0.5, 'The same, one block a message: rate / bare inserts'),
  atMost('ingest', 'ingest-memory', 1, `Ingest: peak memory / ${CLI_MEGABYTES} MB`),
  atMost('checkpoint', 'checkpoint', 1.2, 'First checkpoint: time / StackTrie'),
  atMost('continuation', 'continuation-small', 1 / 30, 'Continuation, 100 slots: time / first checkpoint'),
  atMost('continuation', 'continuation-large', 0.4, 'Continuation, 2% of slots: time / StackTrie'),
  atMost('export', 'export', 0.6, 'export: time / StackTrie'),
  atMost('export', 'verify-export', 1, 'verify-export: time / first checkpoint'),
  atMost('export', 'import-export', 1, 'import-export: time / StackTrie'),
  atMost('export', 'export-size', 45, 'Export: bytes / slot'),
  atMost('page', 'page-first', 2, 'First page: time / bare query'),
  atMost('page', 'page-last', 2, 'Last page: time / bare query'),
  // Two timings are never the same, so "equal at both ends" is taken to mean within a quarter.
  atMost('page', 'page-ends', 1.25, 'Pages: slower end / faster end'),
  atMost('growth', 'growth', 12, 'Growth: time / time at a tenth of the size'),
  atMost('memory', 'cli-memory', 1, `CLI: peak memory / ${CLI_MEGABYTES} MB`),
  atMost('memory', 'engine-memory', 1, `Engine: peak memory / ${ENGINE_MEGABYTES} MB`),
  atMost('growth', 'cli-memory-tenth', 1, `CLI, a tenth of the size: peak memory / ${CLI_MEGABYTES} MB`),
  atMost('growth', 'engine-memory-tenth', 1, `Engine, a tenth of the size: peak memory / ${ENGINE_MEGABYTES} MB`),
  atMost('startup', 'startup-help', 2, '--help: time / bare node'),
  atMost('startup', 'startup-show', 5, 'show: time / bare node'),
  atLeast('serve', 'serve-cold', 2300, 'Cold eth_getStorageAt: reads / second'),
  atLeast('serve', 'serve-warm', 0.5, 'Warm eth_getStorageAt: speed / bare echo'),
  atMost('catalog', 'kept-checkpoints', 1.2, 'Publication, 8,000 kept: time / time with 10'),
  atMost('accounts', 'accounts-one', 10, 'One unchanged account: proofs'),
  atMost('accounts', 'accounts-few', 100, '2,000 accounts, 5 changed: proofs'),
  atMost('accounts', 'accounts-all', 50, '1,000 accounts, all changed: queries'),
  atMost('accounts', 'accounts-disk', 350, '10,000 accounts, 5 changed: kB'),
  atMost('accounts', 'accounts-cpu', 2, 'The same: CPU / that of 100 accounts'),
  atMost('accounts', 'onboarding-requests', 20_666, 'Onboarding 10,000 accounts: JSON-RPC calls'),
  atMost('accounts', 'onboarding-queries', 200, 'The same: queries'),
  atMost('accounts', 'onboarding-cpu', 38.8, 'The same: CPU seconds'),
  atMost('logs', 'logs-sync', 2, 'sync --logs: time / bare download'),
  atLeast('logs', 'logs-read', 2, 'eth_getLogs: speed / geth'),
  atMost('mirror', 'mirror', 2, 'First mirror: time / bare COPY'),
  atMost('snap', 'snap', 3, 'sync --peer: time / first checkpoint'),
  atLeast('snap', 'snap-geth', 2, "sync --peer: speed / geth's snap sync"),
  atLeast('head', 'head-served', 1, 'The head: blocks served / all blocks'),
  atMost('head', 'head-ws', 0.25, 'Its delay, traces over WebSocket / block interval'),
  atMost('head', 'head-http', 0.25, 'Its delay, traces over HTTP / block interval'),
  atMost('head', 'head-standard', 0.5, 'Its delay, standard methods / block interval'),
  atMost('head', 'head-cpu', 0.1, 'Its CPU for a block / block interval'),
  atLeast('head', 'head-quotes', 0.8, 'Quotes while following: rate / still checkpoint'),
];

export const ROWS = [...new Set(TARGETS.map(({ row }) => row))];

/** One entry for every target. `measured` maps a name to `{ ratio, ...figures }`; without a ratio, `holds` is null. */
export function judge(measured) {
  return TARGETS.map(({ name, title, bound, target }) => {
    const { ratio, ...figures } = measured[name] ?? {};
    if (!Number.isFinite(ratio)) return { name, ratio: null, target, holds: null, bound, title, figures };
    const holds = bound === 'at least' ? ratio >= target : ratio <= target;
    return { name, ratio, target, holds, bound, title, figures };
  });
}
