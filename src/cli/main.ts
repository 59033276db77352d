import { Command, CommanderError } from 'commander';
import { describeEndpoint, keepSecret, redact } from '../chain/secrets.js';
import { packageVersion } from '../disk/assets.js';
import { COMMAND_GROUPS } from './commands.js';
import { printFailure, reportFailure } from './failure.js';
import { refuseRepeats } from './options/repeats.js';
import { takeArguments, urlIn } from './url-arguments.js';

const words = takeArguments();

const FOOTER = `
Exit codes: 0 done, 1 unexpected, 2 bad usage or input, 3 verification failed,
4 refused by a guard or lock, 5 endpoint or database unreachable, 6 over the disk budget.`;

const program = new Command('evm-state')
  .description('Complete, proven state of chosen EVM accounts, without an archive node.')
  .version(packageVersion())
  .option('--database <name>', 'the ClickHouse database (default: CH_DATABASE, or evm_state)')
  .option(
    '--checkpoint-database <name>',
    'where checkpoints are (default: CH_CHECKPOINT_DATABASE, or the last one used)',
  )
  .option('--budget-bytes <size>', 'the disk budget, such as 50GB (default: EVM_STATE_BUDGET_BYTES, or 100GB)')
  .option('--json', 'print JSON even on a terminal, and a failure as JSON too')
  .option('--verbose', 'show stack traces')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('afterAll', FOOTER)
  // The value of a mistyped flag may be a key.
  .configureOutput({
    outputError(text, write) {
      const said = redact(text.replace(/(unknown option '[^=']*)=.*'/s, "$1'"));
      write(said);
      // The parser may not have come as far as this flag.
      if (words.includes('--json')) printFailure({ code: 'bad_usage', message: said.replace(/^error: /, '').trim() });
    },
  })
  .helpCommand(false)
  .exitOverride()
  // Only the command that runs is loaded.
  .hook('preSubcommand', async (_, command) => {
    const { define } = (await import(`./commands/${command.name()}.js`)) as { define(command: Command): void };
    define(command);
    refuseRepeats(command);
  });
refuseRepeats(program);

for (const [heading, commands] of Object.entries(COMMAND_GROUPS)) {
  program.commandsGroup(heading);
  for (const [name, summary] of Object.entries(commands)) program.command(name).description(summary);
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

// A URL may hold a key, and an error may quote any argument, also one that was given to the wrong flag.
for (const word of [...words, process.env.RPC_URL, process.env.CH_HTTP_URL]) {
  const url = urlIn(word ?? '');
  if (url) describeEndpoint(url);
}
for (const name of ['CH_PASSWORD', 'SUBSTREAMS_API_KEY', 'SUBSTREAMS_API_TOKEN', 'EVM_STATE_TOKEN'])
  keepSecret(process.env[name]);

const fail = (error: unknown): void => reportFailure(error, program.opts());
// Node's own report would print the error as it is, with any key that it holds.
process.on('uncaughtException', (error) => {
  fail(error);
  process.exit();
});
program.parseAsync(words[0] === 'help' ? [...words.slice(1), '--help'] : words, { from: 'user' }).catch((error) => {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else fail(error);
});
