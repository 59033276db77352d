import { Counter, Gauge, Registry } from 'prom-client';
import type { Observer } from './json-rpc.js';
import type { Health } from './report.js';

/** A registry for each server, since several may share one process and its run metrics. */
export function serverMetrics(hasHead: boolean): {
  observe: Observer;
  text(health: Health, streams: number): Promise<string>;
} {
  const registry = new Registry();
  const registers = [registry];
  const counter = (name: string, help: string, labelNames: string[]) =>
    new Counter({ name: `evm_state_rpc_${name}_total`, help, labelNames, registers });
  const gauge = (name: string, help: string) => new Gauge({ name: `evm_state_serve_${name}`, help, registers });
  const calls = counter('calls', 'JSON-RPC calls answered', ['method']);
  const errors = counter('errors', 'JSON-RPC calls answered with an error', ['method', 'code']);
  const healthy = gauge('healthy', '1 while /healthz passes');
  const block = gauge('block', 'The served block');
  const lag = gauge('lag_seconds', 'The age of the served block');
  const open = gauge('streams', 'Open streams of changes');
  const lagBlocks = hasHead ? gauge('lag_blocks', "How far the served block is behind the node's newest") : undefined;
  const lagMs = hasHead
    ? gauge('lag_ms', 'How long the oldest unserved block has waited, or the last one took')
    : undefined;
  return {
    observe(method, failure) {
      calls.inc({ method });
      if (failure) errors.inc({ method, code: failure.code });
    },
    text(health, streams) {
      healthy.set(Number(health.ok));
      block.set(health.block ?? Number.NaN);
      lag.set(health.lag_seconds ?? Number.NaN);
      lagBlocks?.set(health.lag_blocks ?? Number.NaN);
      lagMs?.set(health.lag_ms ?? Number.NaN);
      open.set(streams);
      return registry.metrics();
    },
  };
}
