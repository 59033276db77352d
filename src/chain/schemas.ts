import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { InputError, messageOf } from './errors.js';
import type { Finality } from './finality.js';
import { type Hash, type Hex, parseAddress, toWord } from './hex.js';

const lowerHex = <T extends Hex>(pattern: RegExp, expected: string): z.ZodType<T, string> =>
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(pattern, `expected ${expected}`)
    .transform((text) => text as T);

export const hashSchema = lowerHex<Hash>(/^0x[0-9a-f]{64}$/, '0x and 64 hex digits');

export const bytesSchema = lowerHex(/^0x[0-9a-f]*$/, '0x and hex digits').refine(
  (hex) => hex.length % 2 === 0,
  'expected whole bytes',
);

const hexNumberSchema = lowerHex(/^0x[0-9a-f]{1,64}$/, 'a hex number');

/** A JSON-RPC quantity of up to 256 bits. */
export const quantitySchema = hexNumberSchema.transform((hex) => BigInt(hex));

/** A slot or its value, with or without its leading zeros. */
export const wordSchema = hexNumberSchema.transform((hex) => (hex.length === 66 ? hex : toWord(BigInt(hex))) as Hash);

/** A slot or a key as nodes spell them, which may have no digits at all. */
export const shortHexSchema = z.string().regex(/^0x[0-9a-f]{0,64}$/i, 'expected 0x and up to 64 hex digits');

export const addressSchema = z.string().transform((text, context) => {
  try {
    return parseAddress(text);
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
});

/** Nodes ignore the EIP-55 checksum, so what speaks JSON-RPC need not keep it. */
export const anyCaseAddressSchema = z.string().toLowerCase().pipe(addressSchema);

export const finalitySchema = z
  .string()
  .regex(/^(finalized|confirmations:\d{1,9})$/, 'expected "finalized" or "confirmations:N"')
  .transform((text) => text as Finality);

export const countSchema = z.int().nonnegative();

/**
 * A list that is read only up to its first bad item. `z.array` describes every bad item before it looks at the length,
 * which takes a thousand times the memory of the input.
 */
export function listOf<Item>(item: z.ZodType<Item>, max = Number.MAX_SAFE_INTEGER, min = 0): z.ZodType<Item[]> {
  return z
    .array(z.unknown())
    .min(min)
    .max(max)
    .transform((values, context) => {
      const items: Item[] = [];
      for (const value of values) {
        const result = item.safeParse(value);
        if (!result.success) {
          const [{ message, path }] = result.error.issues as [z.core.$ZodIssue];
          context.addIssue({ code: 'custom', message, path: [items.length, ...path] });
          return z.NEVER;
        }
        items.push(result.data);
      }
      return items;
    });
}

export function firstIssue(error: z.ZodError): string {
  const issue = error.issues[0];
  const path = toDotPath(issue?.path ?? []);
  return `${path ? `${path}: ` : ''}${issue?.message}`.replace(/\.$/, '');
}

export function parseOr<T>(schema: z.ZodType<T>, value: unknown, failure: (issue: string) => Error): T {
  const result = schema.safeParse(value);
  if (!result.success) throw failure(firstIssue(result.error));
  return result.data;
}

/** Gives the schema, compiled once it has been asked for often enough to be worth that. */
export function whenHot<T>(schema: z.ZodType<T>): () => z.ZodType<T> {
  let [current, uses] = [schema, 0];
  return () => {
    if (++uses === 100) current = z.compile(schema);
    return current;
  };
}

/** Checks an outside value; `what` names it in the error. */
export function parseInput<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  return parseOr(schema, value, (issue) => new InputError('bad_input', `${what} is not valid: ${issue}.`));
}

/** The arguments of `refine` for a call, whose calldata has two names. */
export const ONE_CALLDATA = [
  ({ data, input }: { data?: Hex | null; input?: Hex | null }) => !data || !input || data === input,
  'data and input are both given, and differ',
] as const;
