import { Code, ConnectError } from '@connectrpc/connect';
import { type EvmStateError, InputError, messageOf, UnreachableError, VerificationError } from '../../chain/errors.js';
import { findRefusal } from '../../mapper/refusal.js';
import { Setback } from '../../net/gate/retry.js';
import { nodeText } from '../../net/rpc/rpc.js';

/** A stream that the client gave up on, or that ended with status OK before its last block. */
export class Interruption extends Error {
  constructor(
    readonly kind: 'no_answer' | 'silent' | 'ended',
    message: string,
  ) {
    super(message);
  }
}

/** The status that the server sent. Connect gives codes to local faults too: a cut message is InvalidArgument. */
function statusOf(error: unknown): Code | undefined {
  if (!(error instanceof ConnectError)) return undefined;
  if (error.rawMessage === 'HTTP 400') return Code.InvalidArgument;
  return error.metadata.has('grpc-status') || /^HTTP \d+$/.test(error.rawMessage) ? error.code : undefined;
}

export function isUnserved(error: unknown): boolean {
  const status = statusOf(error);
  return status === Code.Unimplemented || status === Code.NotFound;
}

export function isThrottled(error: unknown): boolean {
  return statusOf(error) === Code.ResourceExhausted;
}

export function providerText(text: string): string {
  return nodeText(text, 400).replace(/\.$/, '');
}

function reasonOf(error: unknown): string {
  if (!(error instanceof ConnectError)) return providerText(messageOf(error));
  const status = statusOf(error);
  // A host with several addresses fails with one error for each.
  const text = error.cause instanceof AggregateError ? messageOf(error.cause.errors[0]) : error.rawMessage;
  return providerText(status === undefined ? text : `${text} (${Code[status]})`);
}

/** The named error for the failure of a stream at `block`. It is a Setback if another attempt may cure it. */
export function judge(error: unknown, origin: string, hasAnswered: boolean, block: number): EvmStateError {
  const final = finalError(error, origin, hasAnswered);
  if (final) return final;
  if (!hasAnswered && statusOf(error) === undefined) {
    const next = 'Check --endpoint: HOST:PORT uses TLS, and http://HOST:PORT plain text.';
    return new Setback('endpoint_unreachable', `Cannot reach ${origin}: ${reasonOf(error)}. ${next}`);
  }
  const message = `${origin} does not deliver block ${block}: ${reasonOf(error)}. Check the provider, or use another source.`;
  return new Setback('stream_failed', message, { throttled: isThrottled(error) });
}

function finalError(error: unknown, origin: string, hasAnswered: boolean): EvmStateError | undefined {
  if (!(error instanceof ConnectError)) return undefined;
  // Servers differ in the status under which they report a module's failure.
  const refusal = findRefusal(error.rawMessage);
  if (refusal) return refusal;
  const said = (what: string, next: string): string => `${origin} ${what}: ${reasonOf(error)}. ${next}`;
  switch (statusOf(error)) {
    case Code.Unauthenticated:
    case Code.PermissionDenied: {
      const next = 'Check SUBSTREAMS_API_KEY, or renew SUBSTREAMS_API_TOKEN.';
      return new UnreachableError('not_authorized', said('refused access', next));
    }
    case Code.InvalidArgument:
    case Code.FailedPrecondition:
    case Code.OutOfRange:
      return new InputError('request_refused', said('refused the request', 'Check the block range and the endpoint.'));
    case Code.ResourceExhausted:
      if (!/quota exceeded/i.test(error.rawMessage)) return undefined;
      return new UnreachableError('quota_exceeded', said('stopped serving', 'Raise the quota, or use another source.'));
    case Code.Unimplemented:
    case Code.NotFound:
      // A proxy answers like this while the service behind it is being replaced.
      if (hasAnswered) return undefined;
      return new UnreachableError('not_served', said('does not offer this stream', 'Check --source and --endpoint.'));
    case undefined:
      if (!error.rawMessage.includes('readMaxBytes')) return undefined;
      return new InputError('block_too_large', said('sent too large a message', 'Use another source.'));
    default:
      return undefined;
  }
}

export function endedEarly(origin: string, block: number): UnreachableError {
  return new UnreachableError(
    'stream_ended_early',
    `${origin} keeps ending the stream before block ${block}. The blocks before it are stored. Check the range and the provider, then run the command again.`,
  );
}

export function notFinal(origin: string, what: string): VerificationError {
  return new VerificationError(
    'not_final',
    `${origin} ${what}, though only final blocks were asked for. The newest stored blocks may be on a dead fork. Use another endpoint, and \`rewind\` if it then reports a fork.`,
  );
}

export function badMessage(origin: string, what: string): InputError {
  return new InputError('bad_stream_message', `${origin} sent ${what}. Check --endpoint, or use another source.`);
}
