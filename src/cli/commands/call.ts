import { summarizeHeader } from '../../catalog/manifest.js';
import { InputError } from '../../chain/errors.js';
import type { Hex } from '../../chain/hex.js';
import type { AbiCatalog } from '../../evm/abi/catalog.js';
import { threadEngine } from '../../evm/engine/thread-engine.js';
import { RevertError } from '../../evm/errors.js';
import { ethCall } from '../../evm/eth-call.js';
import { namesExport, openTarget, type ViewOptions } from '../../library/target.js';
import type { StateView } from '../../state/state-view.js';
import { action } from '../action.js';
import { addCallFlags, type CallFlags, explainRevert, readCall, shownResult } from '../call-arguments.js';
import { forkOption, upstreamOption } from '../options/calls.js';
import { expectedHashOption } from '../options/proofs.js';

interface Flags extends ViewOptions, CallFlags {
  trace?: boolean;
}

interface Output {
  output: Hex;
  trace?: object;
}

/** A call that fails has no result to print its tree with, so that goes before the error. */
async function traced(view: StateView, call: object, abi: AbiCatalog, json: boolean): Promise<Output> {
  const [{ traceCalls }, { treeJson, treeLines }] = await Promise.all([
    import('../../evm/simulate/requests.js'),
    import('../call-tree.js'),
  ]);
  const top = await traceCalls(view, { call }, { withLog: true });
  const { output = '0x', error } = top;
  if (!error) return { output, trace: json ? treeJson(top) : treeLines(top, abi) };
  process.stderr.write(`${treeLines(top, abi).join('\n')}\n`);
  throw error === 'execution reverted' ? new RevertError(output) : new InputError('execution_failed', error);
}

export const define = action<Flags, { result: unknown; data: Hex; trace?: object }>({
  flags: (command) =>
    addCallFlags(command)
      .argument('<id>', 'a snapshot id, a unique prefix of one, "latest", or an export directory')
      .argument('<to>', 'the contract')
      .argument('<signature>', "such as 'balanceOf(address)(uint256)', or raw 0x calldata")
      .argument('[args...]', 'arrays as [1,2], tuples as (1,2)')
      .option('--trace', 'print the tree of calls and logs')
      .addOption(upstreamOption())
      .addOption(forkOption())
      .addOption(expectedHashOption()),
  example: "call latest 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c 'balanceOf(address)(uint256)' 0x...",
  async run({ args: [id = '', to = '', signature = '', ...args], options, checkpoints, progress, json }) {
    const { call, abi, decode } = await readCall(to, signature, args, options);
    const target = namesExport(id)
      ? { directory: id }
      : { checkpoints: await checkpoints(), id, purpose: 'call', meanwhile: threadEngine };
    const { provider, close } = await openTarget(target, { ...options, progress });
    const { view } = provider.latest();
    const running: Promise<Output> = options.trace
      ? traced(view, call, abi, json)
      : ethCall(view, call).then((output) => ({ output }));
    const { output, trace } = await running.catch((error) => explainRevert(error, abi)).finally(close);
    return {
      snapshot_id: view.snapshotId,
      header: summarizeHeader(view.header),
      result: decode(output),
      data: output,
      trace,
    };
  },
  brief: ({ result, data, trace }) => ({
    result: shownResult(result),
    data,
    trace,
  }),
});
