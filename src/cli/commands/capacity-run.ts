import { EXIT_CODES } from '../../chain/errors.js';
import { prepareOutput, writeOutputFile } from '../../disk/output-file.js';
import { runSampled } from '../../store/capacity-run.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';
import { toJson } from '../print.js';
import { hideArguments } from '../url-arguments.js';

export const define = action<{ intervalMs: number; output?: string }>({
  flags: (command) =>
    command
      .argument('<command...>', 'the command to run, after --; its exit code is passed on')
      .option('--interval-ms <n>', 'time between samples', wholeNumber(10, 3_600_000), 500)
      .option('--output <file>', 'also write the report to this file'),
  example: 'capacity-run --output peak.json -- evm-state checkpoint --proofs proofs.json',
  async run({ args, options: { intervalMs, output }, store, progress, stopSignal }) {
    if (output !== undefined) await prepareOutput(output);
    const { command: words, env } = hideArguments(args);
    const report = await runSampled(await store(), words, { intervalMs, signal: stopSignal(), env });
    if (output !== undefined) await writeOutputFile(output, toJson(report));
    if (report.over_budget) progress.note(report.over_budget);
    process.exitCode = report.over_budget ? EXIT_CODES.budget : report.exit_code;
    return report;
  },
});
