import type { CheckpointSummary } from '../../catalog/manifest.js';
import { without } from '../../chain/accounts.js';
import { EvmStateError, InputError } from '../../chain/errors.js';
import type { Hex } from '../../chain/hex.js';
import { readJsonFile } from '../../disk/input-file.js';
import { type TrackOptions, track } from '../../sync/track/track.js';
import { parseCalls } from '../../sync/track/tracked-call.js';
import { action } from '../action.js';
import { addCallFlags, type CallFlags, explainRevert, readCall, shownResult } from '../call-arguments.js';
import { explain } from '../failure.js';
import { forkOption } from '../options/calls.js';
import { rpcUrl } from '../options/rpc.js';
import { addNodeFlags, assertEndpointHasSource } from '../options/sync.js';
import { inert } from '../print.js';

interface Flags extends Omit<TrackOptions, 'calls'>, CallFlags {
  calls?: string;
  peer?: string[];
}

type Result = CheckpointSummary & { result?: unknown; data?: Hex; calls?: object[] };

export const define = action<Flags, Result>({
  flags: (command) =>
    addNodeFlags(
      addCallFlags(command)
        .argument('[to]', 'the contract; without a signature, the account to hold complete')
        .argument('[signature]', "such as 'balanceOf(address)(uint256)', or raw 0x calldata")
        .argument('[args...]', 'arrays as [1,2], tuples as (1,2)')
        .option('--calls <file>', 'a JSON list of eth_call objects')
        .addOption(forkOption()),
    ),
  example: "track 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c 'balanceOf(address)(uint256)' 0x...",
  async run({ args: [to, signature, ...args], options: { calls: file, ...flags }, store, progress }) {
    assertEndpointHasSource(flags);
    if ((to === undefined) === (file === undefined))
      throw new InputError('bad_usage', 'Give track an address, a call, or --calls FILE, and only one of them.');
    if (signature === undefined && (flags.from ?? flags.value) !== undefined)
      throw new InputError(
        'bad_usage',
        '--from and --value belong to a call. Add its signature, or put them in the file.',
      );
    const run = async (wanted: Pick<TrackOptions, 'accounts' | 'calls'>) => {
      const { checkpoint, onboarded, results } = await track(await store(), {
        ...flags,
        ...wanted,
        peers: flags.peer,
        rpc: rpcUrl(flags),
        progress,
      });
      return { summary: { ...checkpoint, onboarded }, results };
    };
    if (to !== undefined && signature === undefined) return (await run({ accounts: [to] })).summary;
    if (to !== undefined && signature !== undefined) {
      const { call, abi, decode } = await readCall(to, signature, args, flags);
      const { summary, results } = await run({ calls: [call] }).catch((error) => explainRevert(error, abi));
      const data = results[0] as Hex | EvmStateError;
      if (data instanceof EvmStateError) return explainRevert(data, abi);
      try {
        return { ...summary, result: decode(data), data };
      } catch (error) {
        progress.note(`The call ran, so it is tracked. To undo that, run \`untrack ${call.to}\`.`);
        throw error;
      }
    }
    const calls = parseCalls(await readJsonFile(file as string, 'calls file', 80 << 20), `The calls file ${file}`);
    const { summary, results } = await run({ calls });
    const each = results.map((result, at) => {
      const { to } = calls[at] ?? {};
      if (!(result instanceof EvmStateError)) return { to, data: result };
      const { exitCode, ...error } = explain(result);
      progress.note(`error: Call ${at + 1}, to ${to}, is not tracked: ${inert(error.message)}`);
      process.exitCode ??= exitCode;
      return { to, error };
    });
    return { ...summary, calls: each };
  },
  brief: ({ result, data, calls, snapshot_id, header, accounts, partial_accounts }) => ({
    result: shownResult(result),
    data,
    calls,
    block: header.number,
    snapshot_id,
    complete: without(accounts, partial_accounts),
    partial: partial_accounts,
  }),
});
