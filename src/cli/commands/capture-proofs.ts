import { summarizeHeader } from '../../catalog/manifest.js';
import { messageOf } from '../../chain/errors.js';
import { prepareOutput, writeOutputFile } from '../../disk/output-file.js';
import { openRpc } from '../../net/rpc/client.js';
import { readChainId } from '../../net/rpc/rpc.js';
import { encodeBundle } from '../../proofs/bundle.js';
import { type CaptureOptions, Capturer } from '../../proofs/capture.js';
import { describeMissingExtras } from '../../proofs/capture-extras.js';
import { assertSecondProvider } from '../../proofs/confirm.js';
import { recordVerified } from '../../proofs/consensus/verified-here.js';
import { resolveHome } from '../../store/settings.js';
import { action } from '../action.js';
import { accountsOption, readAccounts } from '../options/accounts.js';
import { forkOption } from '../options/calls.js';
import { expectedHashOption, noExtrasOption, trustedHashOption } from '../options/proofs.js';
import { addRpcFlags, confirmRpcOption, type RpcFlags, requiredRpcUrl } from '../options/rpc.js';
import { numberOr } from '../options/values.js';
import { toJson } from '../print.js';

interface Flags extends Omit<CaptureOptions, 'accounts' | 'confirmRpc'>, RpcFlags {
  accounts: string[];
  output: string;
  confirmRpc?: string;
}

export const define = action<Flags>({
  flags: (command) =>
    addRpcFlags(
      command
        .addOption(accountsOption())
        .requiredOption('--output <file>', 'the proof bundle to write')
        .option('--block <block>', '"finalized", or a number at or below it', numberOr('finalized'), 'finalized')
        .addOption(expectedHashOption())
        .addOption(trustedHashOption())
        .addOption(confirmRpcOption())
        .addOption(noExtrasOption())
        .addOption(forkOption()),
    ),
  example: 'capture-proofs --accounts @accounts.txt --output proofs.json   # with the node in RPC_URL',
  async run({ options, progress, finished }) {
    const { output, extras } = options;
    const url = requiredRpcUrl(options);
    assertSecondProvider(url, options.confirmRpc);
    const rpc = openRpc(url, { signal: finished });
    const accounts = await readAccounts(options.accounts, () => readChainId(rpc));
    const confirmRpc = options.confirmRpc === undefined ? undefined : openRpc(options.confirmRpc, { signal: finished });
    await prepareOutput(output);
    const bundle = await new Capturer(rpc, { ...options, confirmRpc }, progress).capture(accounts);
    const missing = extras ? describeMissingExtras(bundle) : undefined;
    if (missing) progress.note(missing);
    if (bundle.headerTrust === 'consensus') {
      await recordVerified(resolveHome(), bundle).catch((error) =>
        progress.note(`The home cannot be written, so \`checkpoint\` will not know of the votes. ${messageOf(error)}`),
      );
    }
    await writeOutputFile(output, toJson(encodeBundle(bundle)));
    return {
      output,
      chain_id: bundle.chainId,
      header: summarizeHeader(bundle.header),
      header_trust: bundle.headerTrust,
      accounts,
      extra_account_count: bundle.extras?.length ?? 0,
    };
  },
});
