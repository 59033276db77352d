import { VerificationError } from '../chain/errors.js';

export const alteredBundle = (what: string, how: string): VerificationError =>
  new VerificationError('altered_bundle', `${what} was altered: ${how}. Get a fresh copy, or capture it again.`);
