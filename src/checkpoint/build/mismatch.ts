import { VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import type { provenState } from '../../proofs/bundle.js';

export interface Mismatch {
  address: Address;
  field: string;
  rebuilt: string;
  proven: string;
  suspects: string[];
}

type Proven = ReturnType<typeof provenState>;

const FIELDS = ['storage_root', 'exists', 'nonce', 'balance', 'code_hash'] as const;

export const isAsProven = (proven: Proven, stated: Omit<Proven, 'address'>): boolean =>
  FIELDS.every((field) => stated[field] === proven[field]);

/** Compares each field that is known with the proof. */
export function compareWithProof(proven: Proven, rebuilt: Partial<Proven>, suspects: string[]): Mismatch[] {
  return FIELDS.filter((field) => rebuilt[field] !== undefined && rebuilt[field] !== proven[field]).map((field) => ({
    address: proven.address,
    field,
    rebuilt: `${rebuilt[field]}`,
    proven: `${proven[field]}`,
    suspects,
  }));
}

export const DAMAGED_BASE = "The base's stored layers are damaged. Check it with `verify`.";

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
