import { InvalidArgumentError } from 'commander';
import { summarizeHeader } from '../../catalog/manifest.js';
import { InputError } from '../../chain/errors.js';
import { type Address, type Hex, parseAddress, toQuantity } from '../../chain/hex.js';
import { abiCall } from '../../evm/abi/call.js';
import { AbiCatalog } from '../../evm/abi/catalog.js';
import { threadEngine } from '../../evm/engine/thread-engine.js';
import { RevertError } from '../../evm/errors.js';
import { ethCall } from '../../evm/eth-call.js';
import { namesExport, openTarget, type ViewOptions } from '../../library/target.js';
import type { StateView } from '../../state/state-view.js';
import { action } from '../action.js';
import { forkOption, upstreamOption } from '../options/calls.js';
import { expectedHashOption } from '../options/proofs.js';
import { ListOption } from '../options/repeats.js';
import { inert } from '../print.js';

interface Flags extends ViewOptions {
  from?: Address;
  value?: Hex;
  trace?: boolean;
  abi?: string[];
}

interface Output {
  output: Hex;
  trace?: object;
}

function wei(text: string): Hex {
  const isNumber = /^(\d+|0x[0-9a-f]+)$/i.test(text.trim());
  if (isNumber && BigInt(text) < 2n ** 256n) return toQuantity(BigInt(text));
  throw new InvalidArgumentError('Expected a whole number of wei, of up to 256 bits.');
}

/** A reason is the contract's text, so it is escaped. Without one, the data is all there is to show. */
function explainRevert(error: unknown, abi: AbiCatalog): never {
  if (!(error instanceof RevertError)) throw error;
  const custom = error.reason === undefined ? abi.error(error.data) : undefined;
  if (custom) throw new InputError(error.code, inert(`${error.message}: ${custom}`));
  const data = error.data === '0x' ? ' with no data' : ` with the data ${error.data}`;
  throw new InputError(error.code, inert(error.message) + (error.reason === undefined ? data : ''));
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
    command
      .argument('<id>', 'a snapshot id, a unique prefix of one, "latest", or an export directory')
      .argument('<to>', 'the contract')
      .argument('<signature>', "such as 'balanceOf(address)(uint256)', or raw 0x calldata")
      .argument('[args...]', 'arrays as [1,2], tuples as (1,2)')
      .option('--from <address>', 'the sender (default: the zero address)', parseAddress)
      .option('--value <wei>', 'the amount to send', wei)
      .option('--trace', 'print the tree of calls and logs')
      .addOption(new ListOption('--abi <file>', 'a JSON ABI that names errors, and calls and logs in a trace'))
      .addOption(upstreamOption())
      .addOption(forkOption())
      .addOption(expectedHashOption()),
  example: "call latest 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c 'balanceOf(address)(uint256)' 0x...",
  async run({ args: [id = '', to = '', signature = '', ...args], options, checkpoints, progress, json }) {
    const { data, declared, decode } = abiCall(signature, args);
    const read = async (path: string) => (await import('../../evm/abi/file.js')).readAbi(path);
    const abi = new AbiCatalog([...(await Promise.all((options.abi ?? []).map(read))).flat(), ...declared]);
    const call = { to: parseAddress(to), from: options.from, value: options.value, data };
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
    result: Array.isArray(result) ? JSON.stringify(result) : (result ?? undefined),
    data,
    trace,
  }),
});
