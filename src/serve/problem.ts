import type { ContentfulStatusCode } from 'hono/utils/http-status';
import {
  detailsOf,
  type ErrorCode,
  EvmStateError,
  InputError,
  messageOf,
  RefusedError,
  UnreachableError,
} from '../chain/errors.js';
import { redact } from '../chain/secrets.js';

export class HttpError extends InputError {
  constructor(
    readonly status: ContentfulStatusCode,
    code: ErrorCode,
    message: string,
  ) {
    super(code, message);
  }
}

function statusOf(error: unknown): ContentfulStatusCode {
  if (error instanceof HttpError) return error.status;
  if (error instanceof InputError) return error.code === 'no_checkpoint' ? 404 : 400;
  if (error instanceof RefusedError) return 409;
  return error instanceof UnreachableError ? 503 : 500;
}

export function problemOf(error: unknown) {
  const code = error instanceof EvmStateError ? error.code : 'unexpected';
  const details = error instanceof EvmStateError && detailsOf(error);
  const status = statusOf(error);
  const headers: Record<string, string> = status === 401 ? { 'www-authenticate': 'Bearer' } : {};
  return { status, headers, body: { error: { code, message: redact(messageOf(error)), ...details } } };
}
