// Whole commands, from spawn to exit, against a `node` that runs an empty script. `show` finds its engine running.
import assert from 'node:assert/strict';
import { CLI, inTurn, openBench, timeProgram } from '../harness.mjs';
import { Workload } from '../workload.mjs';

export async function measureStartup({ runs, note }) {
  note('Start-up');
  const bench = await openBench('startup');
  try {
    const workload = await Workload.create(1000);
    const { result } = await bench.cli('checkpoint', '--proofs', await bench.advance(workload, workload.history()));
    await bench.settle();
    const milliseconds = async (args, expected) => {
      const { stdout, seconds } = await timeProgram([process.execPath, ...args], { EVM_STATE_HOME: bench.home });
      assert.ok(stdout.includes(expected), `${args.join(' ')} did not print ${expected}`);
      return seconds * 1000;
    };
    const { node_ms, help_ms, show_ms } = await inTurn(7 * runs, {
      node_ms: () => milliseconds(['-e', ''], ''),
      help_ms: () => milliseconds([CLI, '--help'], 'checkpoint'),
      show_ms: () => milliseconds([CLI, 'show', 'latest'], result.state_checksum),
    });
    return {
      'startup-help': { ratio: help_ms / node_ms, help_ms, node_ms },
      'startup-show': { ratio: show_ms / node_ms, show_ms, node_ms },
    };
  } finally {
    await bench.close();
  }
}
