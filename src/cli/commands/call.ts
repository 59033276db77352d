import { InvalidArgumentError } from 'commander';
import { summarizeHeader } from '../../catalog/manifest.js';
import { InputError } from '../../chain/errors.js';
import { type Address, type Hex, parseAddress } from '../../chain/hex.js';
import { abiCall } from '../../evm/abi-call.js';
import { RevertError } from '../../evm/errors.js';
import { ethCall } from '../../evm/eth-call.js';
import { namesExport, openTarget, type ViewOptions } from '../../library/target.js';
import { action } from '../action.js';
import { forkOption, upstreamOption } from '../options/calls.js';
import { expectedHashOption } from '../options/proofs.js';
import { inert } from '../print.js';

interface Flags extends ViewOptions {
  from?: Address;
  value?: Hex;
}

function wei(text: string): Hex {
  const isNumber = /^(\d+|0x[0-9a-f]+)$/i.test(text.trim());
  if (isNumber && BigInt(text) < 2n ** 256n) return `0x${BigInt(text).toString(16)}`;
  throw new InvalidArgumentError('Expected a whole number of wei, of up to 256 bits.');
}

/** A reason is the contract's text, so it is escaped. Without one, the data is all there is to show. */
function explainRevert(error: unknown): never {
  if (!(error instanceof RevertError)) throw error;
  const data = error.data === '0x' ? ' with no data' : ` with the data ${error.data}`;
  throw new InputError(error.code, inert(error.message) + (error.reason === undefined ? data : ''));
}

export const define = action<Flags, { result: unknown; data: Hex }>({
  flags: (command) =>
    command
      .argument('<id>', 'a snapshot id, a unique prefix of one, "latest", or an export directory')
      .argument('<to>', 'the contract')
      .argument('<signature>', "such as 'balanceOf(address)(uint256)', or raw 0x calldata")
      .argument('[args...]', 'arrays as [1,2], tuples as (1,2)')
      .option('--from <address>', 'the sender (default: the zero address)', parseAddress)
      .option('--value <wei>', 'the amount to send', wei)
      .addOption(upstreamOption())
      .addOption(forkOption())
      .addOption(expectedHashOption()),
  example: "call latest 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c 'balanceOf(address)(uint256)' 0x...",
  async run({ args: [id = '', to = '', signature = '', ...args], options, checkpoints, progress }) {
    const { data, decode } = abiCall(signature, args);
    const call = { to: parseAddress(to), from: options.from, value: options.value, data };
    const target = namesExport(id) ? { directory: id } : { checkpoints: await checkpoints(), id, purpose: 'call' };
    const { provider, close } = await openTarget(target, { ...options, progress });
    const { view } = provider.latest();
    const output = await ethCall(view, call).catch(explainRevert).finally(close);
    return {
      snapshot_id: view.snapshotId,
      header: summarizeHeader(view.header),
      result: decode(output),
      data: output,
    };
  },
  brief: ({ result, data }) =>
    result === null ? { data } : { result: Array.isArray(result) ? JSON.stringify(result) : result, data },
});
