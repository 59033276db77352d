import * as z from 'zod';
import { InputError, VerificationError } from '../chain/errors.js';
import { type Address, sha256 } from '../chain/hex.js';
import {
  addressSchema,
  countSchema,
  finalitySchema,
  hashSchema,
  listOf,
  parseInput,
  parseOr,
} from '../chain/schemas.js';
import { PAGE_SLOTS } from './page-format.js';

export const EXPORT_FORMAT = 'evm-state-export';
const EXPORT_VERSION = 2;
export const MANIFEST_FILE = 'manifest.json';
export const PROOFS_FILE = 'proofs.json';

export type ExportManifest = z.infer<typeof manifestSchema>;
export type ExportedAccount = ExportManifest['accounts'][number];
export type PageEntry = ExportedAccount['pages'][number];
export type FileEntry = ExportManifest['proofs'];

export const pagePath = (address: Address, index: number): string =>
  `storage/${address}-${String(index).padStart(6, '0')}.bin.gz`;

export function fileEntry(path: string, content: Uint8Array): FileEntry {
  return { path, bytes: content.length, sha256: sha256(content) };
}

const file = { path: z.string(), bytes: countSchema, sha256: z.string() };

const manifestSchema = z.strictObject({
  format: z.literal(EXPORT_FORMAT),
  version: z.literal([1, EXPORT_VERSION]),
  snapshot_id: z.string().regex(/^[0-9a-f]{32}$/),
  chain_id: countSchema,
  cancun_time: countSchema.nullable().optional(),
  header: z.strictObject({
    number: countSchema,
    hash: hashSchema,
    parent_hash: hashSchema,
    state_root: hashSchema,
    timestamp: countSchema,
  }),
  finality: finalitySchema,
  state_checksum: hashSchema,
  proofs: z.strictObject(file),
  accounts: listOf(
    z.strictObject({
      address: addressSchema,
      exists: z.boolean(),
      nonce: z.string(),
      balance: z.string(),
      code_hash: hashSchema,
      storage_root: hashSchema,
      storage: z.enum(['complete', 'partial']).default('complete'),
      slot_count: countSchema,
      unknown_slot_count: countSchema,
      pages: listOf(z.strictObject({ ...file, slot_count: z.int().min(1).max(PAGE_SLOTS) })),
    }),
  ),
});

/** A file that does not claim to be an export is bad input. One that does, and is malformed, fails verification. */
export function parseExportManifest(json: unknown, path: string): ExportManifest {
  const { version } = parseInput(z.object({ format: z.literal(EXPORT_FORMAT), version: z.int() }), json, path);
  if (version > EXPORT_VERSION) {
    throw new InputError('newer_export', `${path} has format version ${version}, which needs a newer evm-state.`);
  }
  const malformed = (issue: string) =>
    new VerificationError('bad_export', `${path} is malformed: ${issue}. It was altered or damaged.`);
  return parseOr(manifestSchema, json, malformed);
}
