import type { ErrorCode } from './error-codes.js';
import type { Address, Hash } from './hex.js';

export type { ErrorCode };

export const EXIT_CODES = { unexpected: 1, input: 2, verification: 3, refused: 4, unreachable: 5, budget: 6 } as const;

/** The accounts and slots that a failure is about. */
export interface ErrorDetails {
  accounts?: Address[];
  slots?: { address: Address; slot: Hash }[];
}

/** A foreseen failure. Its message names the cause and the next step; `code` is a stable snake_case name for it. */
export abstract class EvmStateError extends Error {
  abstract readonly exitCode: number;
  readonly code: ErrorCode;
  declare readonly accounts?: ErrorDetails['accounts'];
  declare readonly slots?: ErrorDetails['slots'];

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & ErrorDetails) {
    super(message, options);
    Object.assign(this, detailsOf(options));
    this.name = new.target.name;
    this.code = code;
  }
}

/** Bad usage, or input that cannot be read. */
export class InputError extends EvmStateError {
  readonly exitCode = EXIT_CODES.input;
}

/** Data that is readable but disagrees with a hash, a proof or the chain. */
export class VerificationError extends EvmStateError {
  readonly exitCode = EXIT_CODES.verification;
}

/** A guard or a lock said no. */
export class RefusedError extends EvmStateError {
  readonly exitCode = EXIT_CODES.refused;
}

/** An endpoint or the database cannot be reached, or will not serve the request. */
export class UnreachableError extends EvmStateError {
  readonly exitCode = EXIT_CODES.unreachable;
}

/** The disk budget or the free space would be exceeded. */
export class BudgetError extends EvmStateError {
  readonly exitCode = EXIT_CODES.budget;
}

export const detailsOf = ({ accounts, slots }: ErrorDetails = {}): ErrorDetails => ({
  ...(accounts && { accounts }),
  ...(slots && { slots }),
});

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of our own error, or that of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): ErrorCode | `E${Uppercase<string>}` | undefined {
  return error instanceof Error && 'code' in error ? (error.code as ErrorCode) : undefined;
}

export const hasCode = (error: unknown, codes: readonly ErrorCode[]): error is EvmStateError =>
  codes.includes(codeOf(error) as ErrorCode);
