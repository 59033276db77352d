import type { RequestListener } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import { streamSSE } from 'hono/streaming';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { CheckpointProvider } from '../checkpoint/read/checkpoint-provider.js';
import { type RunMetrics, runMetrics } from '../runner/metrics.js';
import type { HeadSource } from '../state/head-provider.js';
import { isLive, type StateProvider } from '../state/provider.js';
import { type Access, accessCheck } from './access.js';
import { chosenAccounts, HEARTBEAT_MS, MAX_STREAMS, streamChanges } from './change-stream.js';
import { CLIENT_VERSION } from './methods/methods.js';
import { serverMetrics } from './metrics.js';
import { HttpError, problemOf } from './problem.js';
import { describeServed, type Health, healthOf, readProviderStatus, readRuns } from './report.js';
import { readJson } from './request-body.js';
import { rpcListener } from './rpc-listener.js';
import { socketListener } from './sockets.js';

export interface RouteOptions {
  /** /healthz fails once the served block is older than this. */
  maxLagMs?: number;
  /** Databases of runs to report, besides those that fed the served checkpoint. */
  runs?(): readonly string[];
  /** Why no newer checkpoint can be expected, if there is a reason. /healthz fails with it. */
  trouble?(): string | undefined;
  /** More fields for /v1/status. */
  status?(): object | Promise<object>;
  /** The metrics of runs in this process. Without them, /metrics reports what the runs have recorded. */
  metrics?: RunMetrics;
  /** Answers POST /v1/replays, which always needs the token. An `InputError` gives 400, and a `RefusedError` 409. */
  replays?(body: unknown): Reply | Promise<Reply>;
}

interface Reply {
  status: number;
  body: object;
}

/** What lies behind a provider, for the reports. */
export interface Behind {
  kept?: CheckpointProvider;
  head?: HeadSource;
}

export function routes(provider: StateProvider, access: Access, options: RouteOptions, { kept, head }: Behind) {
  const app = new Hono<{ Bindings: HttpBindings }>();
  const check = accessCheck(access);
  const live = isLive(provider) ? provider : undefined;
  const own = serverMetrics(head !== undefined);
  const health = (): Health => ({
    ...healthOf(
      () => live?.peek() ?? provider.latest(),
      kept?.trouble ?? kept?.stuck ?? options.trouble?.() ?? head?.trouble,
      options.maxLagMs,
    ),
    ...head?.lag(),
  });
  let ofRuns = options.metrics;
  let streams = 0;

  app.onError((error, context) => {
    const { status, headers, body } = problemOf(error);
    return context.json(body, status, headers);
  });
  app.notFound(() => {
    throw new HttpError(
      404,
      'not_found',
      'Use POST / for JSON-RPC, or GET /healthz, /metrics, /v1/status or /v1/changes.',
    );
  });
  app.use((context, next) => {
    check(context.env.incoming);
    return next();
  });

  app.get('/healthz', (context) => {
    const now = health();
    return context.json(now, now.ok ? 200 : 503);
  });

  app.get('/metrics', async (context) => {
    ofRuns ??= runMetrics();
    // In an outage the rest is needed most, and `healthy` tells of it.
    const runs =
      !options.metrics && kept && !kept.trouble
        ? await readRuns(kept, options.runs?.() ?? []).catch(() => undefined)
        : undefined;
    if (runs) ofRuns.forget();
    for (const { database, activity } of runs ?? []) if (activity) ofRuns.observe(database, activity);
    const texts = [await ofRuns.registry.metrics(), await own.text(health(), streams)];
    return context.body(texts.join('\n'), 200, { 'content-type': ofRuns.registry.contentType });
  });

  app.get('/v1/status', async (context) => {
    const stored = kept
      ? await readProviderStatus(kept, options.runs?.() ?? [])
      : { runs: [], checkpoints: [], pins: [] };
    const served = kept && !head?.blocks.head ? kept.head : provider.latest();
    const serving = served ? describeServed(served) : null;
    return context.json({
      version: CLIENT_VERSION,
      health: health(),
      serving,
      ...stored,
      ...(await options.status?.()),
    });
  });

  app.get('/v1/changes', async (context) => {
    if (!live) throw new HttpError(404, 'no_changes', 'An export never changes. Serve a database to stream changes.');
    const id = context.req.header('last-event-id') || context.req.query('from');
    const from = id === undefined ? live.latest().view : await live.byId(id);
    const only = chosenAccounts(live.peek().view, context.req.queries('address'));
    if (streams >= MAX_STREAMS) {
      throw new HttpError(429, 'too_many_streams', `${MAX_STREAMS} streams are open already. Close one first.`);
    }
    // The router answers HEAD by running this and dropping the body, which would leave a stream that never ends.
    if (context.env.incoming.method === 'HEAD') return context.body(null);
    streams++;
    // Heartbeats keep an idle stream alive, so this ends only a client that has stopped reading.
    context.env.outgoing.setTimeout(4 * HEARTBEAT_MS);
    return streamSSE(context, (stream) => streamChanges(live, from, stream, only).finally(() => streams--));
  });

  app.post('/v1/replays', async (context) => {
    if (!options.replays) throw new HttpError(404, 'no_replays', 'Only `sync --follow --serve` takes replays.');
    if (!access.token) {
      throw new HttpError(
        403,
        'token_needed',
        'Replays need a bearer token. Start the server with EVM_STATE_TOKEN set.',
      );
    }
    const { status, body } = await options.replays(await readJson(context.env.incoming));
    return context.json(body, status as ContentfulStatusCode);
  });

  // The adapter would otherwise replace the global Request and Response of the program that embeds the server.
  const routed = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const rpc = rpcListener(provider, check, own.observe);
  const request: RequestListener = (incoming, response) =>
    void (incoming.method === 'POST' && /^\/(\?|$)/.test(incoming.url ?? '') ? rpc : routed)(incoming, response);
  return { request, sockets: socketListener(provider, check, own.observe) };
}
