import { inspect } from 'node:util';
import { codeOf, detailsOf, type ErrorDetails, EvmStateError, EXIT_CODES, messageOf } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';
import { toJson } from './print.js';

export function explain(error: unknown): { code: string; message: string; exitCode: number } & ErrorDetails {
  if (error instanceof EvmStateError)
    return { code: error.code, message: redact(error.message), exitCode: error.exitCode, ...detailsOf(error) };
  if (codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT') {
    const message = 'The disk is full. Free some space, then run the command again.';
    return { code: 'disk_full', message, exitCode: EXIT_CODES.budget };
  }
  const message = `Unexpected failure: ${redact(messageOf(error))}\nRun the command again with --verbose for details.`;
  return { code: 'unexpected', message, exitCode: EXIT_CODES.unexpected };
}

export function reportFailure(error: unknown, { verbose, json }: { verbose?: boolean; json?: boolean }): void {
  const { exitCode, ...failure } = explain(error);
  process.stderr.write(`${redact(`error: ${failure.message}${verbose ? `\n${inspect(error)}` : ''}`)}\n`);
  if (json) printFailure(failure);
  process.exitCode = exitCode;
}

export function printFailure(error: { code: string; message: string }): void {
  process.stdout.write(toJson({ error }));
}
