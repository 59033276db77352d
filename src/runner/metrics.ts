import { createServer } from 'node:http';
import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { gateStatistics } from '../net/gate/gate.js';
import { listenOn } from '../net/listen.js';
import type { Activity } from './activity.js';

const GAUGES = {
  last_block: 'The last durable block',
  last_block_time: 'Unix time of the last durable block',
  head: 'The newest block that the source has',
  lag_blocks: 'Blocks between the last durable one and the head',
  lag_seconds: 'The age of the last durable block when it was written',
  blocks_per_second: 'The recent rate of ingestion',
  seconds_left: 'Estimated time to the stop block or the head',
} as const;

export interface RunMetrics {
  registry: Registry;
  /** Sets a database's gauges, and counts a batch if `blocks` is given. */
  observe(database: string, activity: Activity, blocks?: number): void;
  /** Removes the gauges of a database whose run has ended, or those of all. */
  forget(database?: string): void;
}

const ENDPOINT_GAUGES = {
  requests: 'Requests sent so far',
  throttled: 'Replies so far that asked to slow down',
  failed: 'Requests that have failed so far',
  concurrency: 'Requests allowed at once',
} as const;

function registerEndpointGauges(registry: Registry): void {
  for (const [field, help] of Object.entries(ENDPOINT_GAUGES) as [keyof typeof ENDPOINT_GAUGES, string][]) {
    const gauge: Gauge = new Gauge({
      name: `evm_state_endpoint_${field}`,
      help,
      labelNames: ['origin'],
      registers: [registry],
      collect() {
        for (const statistics of gateStatistics()) gauge.set({ origin: statistics.origin }, statistics[field]);
      },
    });
  }
}

/** Prometheus metrics of this process and of runs, by database. */
export function runMetrics(): RunMetrics {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  registerEndpointGauges(registry);
  const common = { labelNames: ['database'], registers: [registry] };
  const gauges = Object.entries(GAUGES).map(([field, help]) => ({
    field: field as keyof typeof GAUGES,
    gauge: new Gauge({ name: `evm_state_run_${field}`, help, ...common }),
  }));
  const counter = (name: string, help: string): Counter => new Counter({ name, help, ...common });
  const written = counter('evm_state_blocks_written_total', 'Blocks written by this process');
  const batches = counter('evm_state_batches_written_total', 'Inserts made by this process');
  return {
    registry,
    observe(database, activity, blocks) {
      for (const { field, gauge } of gauges) {
        const value = activity[field];
        if (value === null) gauge.remove({ database });
        else gauge.set({ database }, value);
      }
      if (blocks === undefined) return;
      written.inc({ database }, blocks);
      batches.inc({ database });
    },
    forget(database) {
      for (const { gauge } of gauges) {
        if (database === undefined) gauge.reset();
        else gauge.remove({ database });
      }
    },
  };
}

/** Serves GET /metrics on loopback until `signal` is aborted. */
export async function serveMetrics(registry: Registry, port: number, signal: AbortSignal): Promise<void> {
  const server = createServer(async (request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') response.writeHead(404).end();
    else response.writeHead(200, { 'content-type': registry.contentType }).end(await registry.metrics());
  });
  signal.addEventListener('abort', () => server.close().closeAllConnections());
  const refusal = (reason: string) => `Cannot serve metrics: ${reason}. Choose another --metrics-port.`;
  await listenOn(server, { host: '127.0.0.1', port }, 'port_taken', refusal);
}
