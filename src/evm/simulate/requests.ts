// The simulations of one call on a view. They take JSON-RPC's parameters unchecked, and give geth's replies.
import * as z from 'zod';
import { InputError } from '../../chain/errors.js';
import { type Hex, quote } from '../../chain/hex.js';
import { parseInput } from '../../chain/schemas.js';
import type { StateView } from '../../state/state-view.js';
import { type Call, optional, parseCall, parseCallFields, parseOverrides, withDefaults } from '../call-params.js';
import { dataOf } from '../eth-call.js';
import { type Job, type JobName, loadJob, type ResultOf, type Trial } from '../jobs.js';
import { type RunOptions, runJob } from '../run.js';
import { ViewSource } from '../view-source.js';
import type { AccessListResult } from './access-list.js';
import { blockOverridesSchema, overrideHeader, rulesAt } from './block-overrides.js';
import type { CallFrame, CallTracerConfig } from './call-tracer.js';
import type { Prestate } from './prestate-tracer.js';

export interface CallRequest {
  call: unknown;
  stateOverrides?: unknown;
  blockOverrides?: unknown;
}

const flag = optional(z.boolean());
const callTracerSchema = z.object({ onlyTopCall: flag, withLog: flag });
const prestateSchema = z
  .object({ diffMode: flag, disableCode: flag, disableStorage: flag, includeEmpty: flag })
  .refine(({ diffMode, includeEmpty }) => !diffMode || !includeEmpty, 'cannot use diffMode with includeEmpty');
const traceSchema = z.object({
  tracer: optional(z.string()),
  tracerConfig: z.unknown().optional(),
  stateOverrides: z.unknown().optional(),
  blockOverrides: z.unknown().optional(),
  txIndex: z.null('a checkpoint has only the state after its block, so leave this out').optional(),
});

async function runTrial<Name extends JobName>(
  view: StateView,
  call: Call,
  { stateOverrides, blockOverrides }: Omit<CallRequest, 'call'>,
  jobOf: (trial: Trial) => Job<Name>,
  options?: RunOptions,
): Promise<ResultOf<Name>> {
  const source = ViewSource.of(view);
  const block = parseInput(optional(blockOverridesSchema), blockOverrides, 'The block override');
  const rules = block && rulesAt(view, source.rules, overrideHeader(source.rules.header, block));
  const job = jobOf({ call, overrides: parseOverrides(stateOverrides), blobFee: block?.blobBaseFee });
  await loadJob(job.name);
  return runJob(source, job, { ...options, rules });
}

/** eth_call with block overrides. */
export async function callInBlock(view: StateView, request: CallRequest, options?: RunOptions): Promise<Hex> {
  const jobOf = (input: Trial): Job<'ethCall'> => ({ name: 'ethCall', input });
  return dataOf(await runTrial(view, parseCall(request.call), request, jobOf, options));
}

export async function estimateGas(view: StateView, request: CallRequest, options?: RunOptions): Promise<Hex> {
  const fields = parseCallFields(request.call);
  const jobOf = (input: Trial): Job<'estimateGas'> => ({ name: 'estimateGas', input });
  return dataOf(await runTrial(view, withDefaults({ ...fields, gas: fields.gas ?? 0n }), request, jobOf, options));
}

export async function createAccessList(
  view: StateView,
  request: CallRequest,
  options?: RunOptions,
): Promise<AccessListResult> {
  const fields = parseCallFields(request.call);
  // For this method alone, geth gives a tip the cap that a wallet would.
  if (fields.maxPriorityFeePerGas !== undefined)
    fields.maxFeePerGas ??=
      fields.maxPriorityFeePerGas + 2n * BigInt(ViewSource.of(view).rules.header.baseFeePerGas ?? 0);
  const jobOf = (input: Trial): Job<'createAccessList'> => ({ name: 'createAccessList', input });
  return runTrial(view, withDefaults(fields), request, jobOf, options);
}

export function traceCalls(
  view: StateView,
  request: CallRequest,
  config: CallTracerConfig,
  options?: RunOptions,
): Promise<CallFrame> {
  const jobOf = (trial: Trial): Job<'traceCalls'> => ({ name: 'traceCalls', input: { ...trial, config } });
  return runTrial(view, parseCall(request.call), request, jobOf, options);
}

/** debug_traceCall, with its first and third parameters. */
export async function traceCall(
  view: StateView,
  { call, settings }: { call: unknown; settings?: unknown },
  options?: RunOptions,
): Promise<CallFrame | Prestate> {
  const { tracer, tracerConfig, ...overrides } = parseInput(traceSchema, settings ?? {}, 'The trace configuration');
  const configBy = <Config>(schema: z.ZodType<Config>) => parseInput(schema, tracerConfig ?? {}, 'The tracerConfig');
  if (tracer === 'callTracer') return traceCalls(view, { call, ...overrides }, configBy(callTracerSchema), options);
  if (tracer !== 'prestateTracer') {
    const asked = tracer === undefined ? 'The default tracer, which lists opcodes,' : `The tracer ${quote(tracer)}`;
    throw new InputError('bad_input', `${asked} is not available. Set \`tracer\` to "callTracer" or "prestateTracer".`);
  }
  const config = configBy(prestateSchema);
  const jobOf = (trial: Trial): Job<'tracePrestate'> => ({ name: 'tracePrestate', input: { ...trial, config } });
  return runTrial(view, parseCall(call), overrides, jobOf, options);
}
