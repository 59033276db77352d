import { type Command, InvalidArgumentError, Option } from 'commander';
import ms, { type StringValue } from 'ms';
import type { ListenOptions } from '../../library/start-server.js';
import { SERVE_DEFAULTS } from '../../serve/defaults.js';
import { forkOption, upstreamOption } from './calls.js';
import { ListOption } from './repeats.js';
import { wholeNumber } from './values.js';

export interface ServeFlags {
  port: number;
  host: string;
  allowHost?: string[];
  lease: number;
  maxLag?: number;
  upstream?: string;
  fork?: string;
}

const LONGEST_MS = 365 * 86_400_000;

/** Parses `90s`, `10m` or `2h` to milliseconds. A bare number is seconds. */
export function duration(text: string): number {
  const trimmed = text.trim();
  const value = trimmed && ms((/\d$/.test(trimmed) ? `${trimmed}s` : trimmed) as StringValue);
  if (value && value > 0 && value <= LONGEST_MS) return value;
  throw new InvalidArgumentError('Expected a duration above 0 and up to a year, such as 90s, 10m or 2h.');
}

export function addServeFlags(command: Command): Command {
  return command
    .option('--port <n>', 'the port, or 0 for any free one', wholeNumber(0, 65_535), SERVE_DEFAULTS.port)
    .option(
      '--host <address>',
      'the address to bind; beyond loopback, EVM_STATE_TOKEN must be set',
      SERVE_DEFAULTS.host,
    )
    .addOption(new ListOption('--allow-host <name>', 'a host name that clients use'))
    .addOption(
      new Option('--lease <duration>', 'how long a checkpoint is kept after a read')
        .argParser(duration)
        .default(SERVE_DEFAULTS.leaseMs, ms(SERVE_DEFAULTS.leaseMs)),
    )
    .option('--max-lag <duration>', 'fail /healthz once the served block is older than this', duration)
    .addOption(upstreamOption())
    .addOption(forkOption());
}

export function listenOptions({ port, host, allowHost, lease, maxLag, upstream, fork }: ServeFlags): ListenOptions {
  return { port, host, allowHosts: allowHost, leaseMs: lease, maxLagMs: maxLag, upstream, fork };
}
