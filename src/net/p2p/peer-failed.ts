import { UnreachableError } from '../../chain/errors.js';

/** A peer is of no use. The message completes "the peer ...", and has no full stop. */
export class PeerFailed extends UnreachableError {
  constructor(reason: string, options?: ErrorOptions) {
    super('peer_failed', reason, options);
  }
}

/** The connection has ended, and another may work. */
export class PeerLost extends PeerFailed {}

/** What no honest peer sends. */
export class PeerLied extends PeerFailed {}

export const malformed = (cause?: unknown): PeerLied => new PeerLied('sent a malformed message', { cause });

/** No peer is left. The message says what is wrong with each, and has no full stop. */
export class NoPeer extends UnreachableError {
  constructor(reasons: string) {
    super('peer_failed', reasons);
  }
}
