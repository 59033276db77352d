import * as z from 'zod';
import { InputError, messageOf } from './errors.js';
import type { Finality } from './finality.js';
import { type Address, type Hash, type Hex, parseAddress, toWord } from './hex.js';

const lowerHex = <T extends Hex>(pattern: RegExp, expected: string): z.ZodType<T, string> =>
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(pattern, `expected ${expected}`)
    .transform((text) => text as T);

export const hashSchema: z.ZodType<Hash, string> = lowerHex(/^0x[0-9a-f]{64}$/, '0x and 64 hex digits');

export const bytesSchema: z.ZodType<Hex, string> = lowerHex<Hex>(/^0x[0-9a-f]*$/, '0x and hex digits').refine(
  (hex) => hex.length % 2 === 0,
  'expected whole bytes',
);

/** A JSON-RPC quantity of up to 256 bits. */
export const quantitySchema: z.ZodType<bigint, string> = lowerHex(/^0x[0-9a-f]{1,64}$/, 'a hex number').transform(
  (hex) => BigInt(hex),
);

/** A slot or its value, with or without its leading zeros. */
export const wordSchema: z.ZodType<Hash, string> = quantitySchema.transform(toWord);

/** An address as `parseAddress` takes it. */
export const addressSchema: z.ZodType<Address, string> = z.string().transform((text, context) => {
  try {
    return parseAddress(text);
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
});

export const finalitySchema: z.ZodType<Finality, string> = z
  .string()
  .regex(/^(finalized|confirmations:\d{1,9})$/, 'expected "finalized" or "confirmations:N"')
  .transform((text) => text as Finality);

export const countSchema: z.ZodType<number, number> = z.int().nonnegative();

/** The first thing wrong with a value, and where. */
export function firstIssue(error: z.ZodError): string {
  const issue = error.issues[0];
  const path = z.core.toDotPath(issue?.path ?? []);
  return `${path ? `${path}: ` : ''}${issue?.message}`.replace(/\.$/, '');
}

/** Checks an outside value; `what` names it in the error. */
export function parseInput<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new InputError('bad_input', `${what} is not valid: ${firstIssue(result.error)}.`);
  return result.data;
}
