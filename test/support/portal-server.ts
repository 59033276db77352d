import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { constants, createGzip } from 'node:zlib';
import { quantity } from './hex.mjs';
import { startHttpServer } from './loopback.mjs';

const BODY_LIMIT = 256 * 1024;
const QUERY_KEYS = ['type', 'fromBlock', 'toBlock', 'includeAllBlocks', 'fields', 'stateDiffs', 'logs', 'traces'];

const pick = (object, fields = {}) => Object.fromEntries(Object.entries(object).filter(([key]) => fields[key]));

/** A node's blocks as the Portal stores them. A destroyed account has no `post`, so only its touched slots leave rows. */
export function gethDataset(geth) {
  return {
    head: geth.head,
    async block(number) {
      const block = await geth.call('eth_getBlockByNumber', quantity(number), false);
      const tracer = { tracer: 'prestateTracer', tracerConfig: { diffMode: true } };
      const traces = block.transactions.length > 0 ? await geth.call('debug_traceBlockByHash', block.hash, tracer) : [];
      const stateDiffs = traces.flatMap(({ result: { pre, post } }, transactionIndex) =>
        Object.keys({ ...pre, ...post }).flatMap((address) => {
          const [before, after] = [pre[address], post[address]].map((side = {}) => {
            const { balance, code, nonce, storage } = side;
            return { balance, code, nonce: nonce && quantity(nonce), ...storage };
          });
          return Object.keys({ ...before, ...after })
            .filter((key) => after[key] || key.startsWith('0x'))
            .map((key) => {
              const [prev, next] = [before[key], after[key]];
              return { transactionIndex, address, key, kind: prev && next ? '*' : next ? '+' : '-', prev, next };
            });
        }),
      );
      return { header: { ...block, number, timestamp: Number(block.timestamp) }, stateDiffs };
    },
  };
}

/**
 * An SQD Portal on loopback, over `dataset`: `{ head(), block(number) }`. A block is `{ header, stateDiffs, logs, traces }`.
 * `fault({ query, index, lines, response })` may take a stream request over: it returns the texts to send in place of
 * `lines`, or answers through `response` and returns true. `queries` and `times` record what arrived.
 */
export async function startPortal(
  dataset,
  { name = 'devnet', startBlock = 0, fault = (_request): unknown => undefined } = {},
) {
  const queries = [];
  const times = [];

  async function* linesOf(query, last) {
    const { fromBlock, fields, includeAllBlocks } = query;
    const list = ['stateDiffs', 'logs', 'traces'].find((key) => query[key]);
    const conditions = Object.entries(query[list][0]).map(([key, values]) => [key, new Set(values)]);
    const matches = (row) =>
      conditions.every(([key, values]) => values.has(key === 'topic0' ? row.topics[0] : row[key]));
    for (let number = fromBlock; number <= last; number++) {
      const block = await dataset.block(number);
      const rows = (block[list] ?? []).filter(matches).map((row) => pick(row, fields[list.slice(0, -1)]));
      if (rows.length === 0 && !includeAllBlocks && number < last) continue;
      yield `${JSON.stringify({ header: pick(block.header, fields.block), [list]: rows.length > 0 ? rows : undefined })}\n`;
    }
  }

  async function serve(request, response) {
    times.push(performance.now());
    const head = await dataset.head();
    const route = `${request.method} ${request.url.replace(`/datasets/${name}/`, '')}`;
    if (route === 'GET metadata') {
      return response.end(JSON.stringify({ dataset: name, aliases: [], real_time: true, start_block: startBlock }));
    }
    if (route === 'GET finalized-head') {
      return response.end(
        JSON.stringify(head < 0 ? null : { number: head, hash: (await dataset.block(head)).header.hash }),
      );
    }
    if (route !== 'POST finalized-stream') return response.writeHead(404).end('Unknown dataset');

    const body = await text(request);
    if (body.length > BODY_LIMIT) return response.writeHead(400).end('Query is too large');
    const query = JSON.parse(body);
    if (Object.keys(query).some((key) => !QUERY_KEYS.includes(key)))
      return response.writeHead(400).end('Unknown field');
    if (head >= 0) response.setHeader('x-sqd-finalized-head-number', head);
    const lines = linesOf(query, Math.min(query.toBlock ?? head, head));
    const instead = await fault({ query, index: queries.push(query) - 1, lines, response });
    if (instead === true) return;
    if (!instead && query.fromBlock > head) return response.writeHead(204).end();
    response.setHeader('content-encoding', 'gzip');
    await pipeline(instead ?? lines, createGzip({ flush: constants.Z_SYNC_FLUSH }), response);
  }

  const { url, close } = await startHttpServer((request, response) =>
    serve(request, response).catch(() => response.destroy()),
  );
  return { url: `${url}/datasets/${name}`, queries, times, close };
}
