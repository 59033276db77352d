import { Option } from 'commander';
import { prepareOutput, writeOutputFile } from '../../disk/output-file.js';
import { type DiscoverOptions, discover } from '../../events/discover.js';
import { action } from '../action.js';
import { type RpcFlags, rateLimitOption, rpcOption, rpcUrl } from '../options/rpc.js';
import { wholeNumber } from '../options/values.js';

type Flags = DiscoverOptions & RpcFlags & { output?: string };

export const define = action<Flags>({
  flags: (command) =>
    command
      .requiredOption('--factory <address>', 'the contract that emits the event')
      .requiredOption('--event <signature>', 'the creation event as Solidity declares it, with its "indexed" marks')
      .requiredOption('--child <name>', "the event's argument that holds the child, or its position from 0")
      .addOption(
        new Option('--source <source>', 'where logs come from (default: rpc if a node is given, else portal)').choices([
          'portal',
          'rpc',
        ]),
      )
      .option('--endpoint <url>', "a Portal dataset (default: the public Portal's for the chain)")
      .addOption(rpcOption())
      .option('--chain <chain>', "bsc, bsc-testnet, ethereum or a chain id (default: the endpoint's, or else bsc)")
      .option('--start-block <n>', 'the first block to scan (default: 0)', wholeNumber())
      .option('--stop-block <n>', 'stop before this block (default: after the finalized one)', wholeNumber())
      .addOption(rateLimitOption())
      .option('--output <file>', 'write the children to this file, one a line'),
  example:
    'discover --factory 0xFACTORY --child pair --output pools.txt \\\n' +
    '    --event "PairCreated(address indexed token0, address indexed token1, address pair, uint256)"',
  async run({ options, progress, finished }) {
    const { output } = options;
    if (output !== undefined) await prepareOutput(output);
    const found = await discover({ ...options, rpc: rpcUrl(options), progress, signal: finished });
    if (output === undefined) return found;
    const { accounts, ...summary } = found;
    await writeOutputFile(output, accounts.map((address) => `${address}\n`).join(''));
    return { output, ...summary };
  },
});
