// The simulations on a view. They take JSON-RPC's parameters unchecked, and give geth's replies.
import * as z from 'zod';
import { InputError } from '../../chain/errors.js';
import { type Hex, quote } from '../../chain/hex.js';
import { parseInput } from '../../chain/schemas.js';
import type { StateView } from '../../state/state-view.js';
import { type Call, flag, optional, parseCall, parseCallFields, parseOverrides, withDefaults } from '../call-params.js';
import { NumberedError } from '../errors.js';
import { dataOf } from '../eth-call.js';
import { type Job, type JobName, loadJob, type ResultOf, type Trial } from '../jobs.js';
import { type RunOptions, runJob } from '../run.js';
import { ViewSource } from '../view-source.js';
import type { AccessListResult } from './access-list.js';
import { blockOverridesSchema, overrideHeader, rulesAt } from './block-overrides.js';
import { planBlocks } from './block-plan.js';
import type { CallFrame, CallTracerConfig } from './call-tracer.js';
import type { Prestate } from './prestate-tracer.js';

export interface CallRequest {
  call: unknown;
  stateOverrides?: unknown;
  blockOverrides?: unknown;
}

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

/** geth's codes for a simulated call that is not valid, by how the message begins. */
const INVALID_CALLS: [RegExp, number][] = [
  [/^nonce too low/, -38010],
  [/^nonce too high/, -38011],
  [/^max fee per gas less/, -38012],
  [/^intrinsic gas/, -38013],
  [/^insufficient funds/, -38014],
  [/^block gas limit/, -38015],
  [/^max initcode size/, -38025],
  [/^(max priority fee|transaction gas limit)/, -32602],
];

/** eth_simulateV1, whose first parameter is `call`. */
export async function simulateV1(view: StateView, { call }: CallRequest, options?: RunOptions): Promise<object[]> {
  const source = ViewSource.of(view);
  const input = planBlocks(view, source.rules, call);
  await loadJob('simulateBlocks');
  const result = await runJob(source, { name: 'simulateBlocks', input }, { ...options, rules: input.rules });
  if (typeof result !== 'string') return result;
  // geth calls the rest internal errors, which clients would take for a revert.
  const [, code = -32000] = INVALID_CALLS.find(([start]) => start.test(result)) ?? [];
  throw new NumberedError(code, 'invalid_call', result);
}
