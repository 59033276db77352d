import { inspect } from 'node:util';
import { codeOf, EvmStateError, EXIT_CODES, messageOf } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';

export function explain(error: unknown): { message: string; exitCode: number } {
  if (error instanceof EvmStateError) return { message: redact(error.message), exitCode: error.exitCode };
  if (codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT') {
    return { message: 'The disk is full. Free some space, then run the command again.', exitCode: EXIT_CODES.budget };
  }
  const message = `Unexpected failure: ${redact(messageOf(error))}\nRun the command again with --verbose for details.`;
  return { message, exitCode: EXIT_CODES.unexpected };
}

export function reportFailure(error: unknown, verbose: boolean): void {
  const { message, exitCode } = explain(error);
  process.stderr.write(`${redact(`error: ${message}${verbose ? `\n${inspect(error)}` : ''}`)}\n`);
  process.exitCode = exitCode;
}
