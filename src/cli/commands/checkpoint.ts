import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { readSourcesFile } from '../../checkpoint/build/cohorts.js';
import { type CheckpointOptions, createCheckpoint } from '../../checkpoint/build/create-checkpoint.js';
import { prepareOutput, writeOutputFile } from '../../disk/output-file.js';
import { readBundleFile } from '../../proofs/bundle.js';
import { action } from '../action.js';
import { briefCheckpoint } from '../brief.js';
import { trustProviderOption } from '../options/proofs.js';
import { toJson } from '../print.js';

interface Flags extends Pick<CheckpointOptions, 'base' | 'full' | 'workDir' | 'trustProvider'> {
  proofs: string;
  sources?: string;
  output?: string;
}

export const define = action<Flags, CheckpointSummary>({
  flags: (command) =>
    command
      .requiredOption('--proofs <file>', 'a bundle from capture-proofs')
      .option('--sources <file>', 'a JSON array of the runs to join (default: the run in --database)')
      .option('--base <id>', 'continue from this checkpoint, hashing only what changed')
      .option('--full', "rewrite and rehash everything, trusting none of the base's subtree hashes")
      .option(
        '--work-dir <dir>',
        'where a failed build leaves its full list of mismatches (default: work in EVM_STATE_HOME)',
      )
      .addOption(trustProviderOption())
      .option('--output <file>', 'also write the result to this file'),
  example: 'checkpoint --proofs proofs.json --base latest',
  isBulk: true,
  brief: briefCheckpoint,
  async run({ options, progress, store }) {
    const { output } = options;
    const bundle = await readBundleFile(options.proofs);
    const sources = options.sources === undefined ? undefined : await readSourcesFile(options.sources);
    if (output !== undefined) await prepareOutput(output);
    const result = summarize(await createCheckpoint(await store(), { ...options, bundle, sources, progress }));
    if (output !== undefined) await writeOutputFile(output, toJson(result));
    return result;
  },
});
