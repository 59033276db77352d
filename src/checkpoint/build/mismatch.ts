import { VerificationError } from '../../chain/errors.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { provenState } from '../../proofs/bundle.js';
import type { Observed } from './build.js';

export interface Mismatch {
  address: Address;
  field: string;
  rebuilt: string;
  proven: string;
  suspects: string[];
}

/** Compares each field that is known with the proof. */
export function compareWithProof(
  account: ProvenAccount,
  rebuilt: Observed & { storage_root: Hash; exists?: boolean },
  suspects: string[],
): Mismatch[] {
  const proven = provenState(account);
  return (['storage_root', 'exists', 'nonce', 'balance', 'code_hash'] as const)
    .filter((field) => rebuilt[field] !== undefined && rebuilt[field] !== proven[field])
    .map((field) => ({
      address: account.address,
      field,
      rebuilt: `${rebuilt[field]}`,
      proven: `${proven[field]}`,
      suspects,
    }));
}

const SHOWN = 5;

/** State that disagrees with its proofs. The message shows the first few mismatches; `mismatches` has them all. */
export class MismatchError extends VerificationError {
  constructor(
    subject: string,
    readonly mismatches: Mismatch[],
  ) {
    const shown = mismatches.slice(0, SHOWN);
    const lines = shown.map(
      ({ address, field, rebuilt, proven }) =>
        `  ${address}: the ${field.replace('_', ' ')} is ${rebuilt}, but the proof has ${proven}`,
    );
    if (mismatches.length > SHOWN) lines.push(`  and ${mismatches.length - SHOWN} more`);
    const suspects = [...new Set(shown.flatMap((mismatch) => mismatch.suspects))];
    super('state_mismatch', [subject, ...lines, 'Likely causes:', ...suspects.map((text) => `  - ${text}`)].join('\n'));
  }
}
