import * as z from 'zod';
import { type Address, type Hash, type Hex, toAddress } from '../chain/hex.js';
import {
  anyCaseAddressSchema as address,
  bytesSchema,
  hashSchema,
  listOf,
  ONE_CALLDATA,
  parseInput,
  quantitySchema,
  whenHot,
} from '../chain/schemas.js';
import { lesser } from './bigints.js';

/** More gas is lowered to this, as it is to a node's `--rpc.gascap`. */
export const GAS_CAP = 50_000_000n;

export const optional = <T>(schema: z.ZodType<T>) => schema.nullish().transform((value) => value ?? undefined);
export const uint64 = quantitySchema.refine((value) => value < 2n ** 64n, 'expected at most 64 bits');
export const flag = optional(z.boolean());
const slots = z.record(hashSchema, hashSchema);

const authorizationSchema = z.object({
  chainId: quantitySchema,
  address,
  nonce: uint64,
  yParity: quantitySchema,
  r: quantitySchema,
  s: quantitySchema,
});
export type Authorization = z.output<typeof authorizationSchema>;

export const callSchema = z
  .object({
    from: optional(address),
    to: optional(address),
    gas: optional(uint64),
    gasPrice: optional(quantitySchema),
    maxFeePerGas: optional(quantitySchema),
    maxPriorityFeePerGas: optional(quantitySchema),
    value: optional(quantitySchema),
    data: optional(bytesSchema),
    input: optional(bytesSchema),
    chainId: optional(quantitySchema),
    accessList: optional(listOf(z.object({ address, storageKeys: listOf(hashSchema) }))),
    nonce: optional(uint64),
    authorizationList: optional(listOf(authorizationSchema)),
    blobVersionedHashes: optional(listOf(hashSchema)),
    maxFeePerBlobGas: optional(quantitySchema),
  })
  .refine(...ONE_CALLDATA)
  .refine(
    (call) => call.gasPrice === undefined || (call.maxFeePerGas ?? call.maxPriorityFeePerGas) === undefined,
    'both gasPrice and (maxFeePerGas or maxPriorityFeePerGas) specified',
  );

const overrideSchema = z
  .strictObject({
    balance: optional(quantitySchema),
    nonce: optional(uint64),
    code: optional(bytesSchema),
    state: optional(slots),
    stateDiff: optional(slots),
    movePrecompileToAddress: optional(address),
  })
  .refine(({ state, stateDiff }) => !state || !stateDiff, 'state and stateDiff are both given');

export const overridesSchema = z.record(address, overrideSchema);

export interface Override {
  balance?: bigint;
  nonce?: bigint;
  code?: Hex;
  /** The whole storage. */
  state?: Record<Hash, Hash>;
  stateDiff?: Record<Hash, Hash>;
  movePrecompileToAddress?: Address;
}

export type Overrides = Record<Address, Override>;

export interface Call {
  from: Address;
  /** Absent for a contract creation. */
  to: Address | undefined;
  gas: bigint;
  /** A legacy gas price is both the cap and the tip. */
  feeCap: bigint;
  tip: bigint;
  value: bigint;
  data: Hex;
  chainId?: bigint;
  nonce?: bigint;
  accessList?: { address: Address; storageKeys: Hash[] }[];
  authorizations?: Authorization[];
  blobHashes?: Hash[];
  blobFeeCap?: bigint;
}

/** A call as it was given, without defaults. */
export type CallFields = z.output<typeof callSchema>;

const hotCallSchema = whenHot(callSchema);
export const NOBODY = toAddress(0);

/** The first parameter of eth_call. */
export const parseCallFields = (raw: unknown): CallFields => parseInput(hotCallSchema(), raw, 'The call');

export const parseCall = (raw: unknown): Call => withDefaults(parseCallFields(raw));

/** The defaults are geth's. */
export function withDefaults(call: CallFields): Call {
  return {
    from: call.from ?? NOBODY,
    to: call.to,
    gas: lesser(call.gas ?? GAS_CAP, GAS_CAP),
    feeCap: call.gasPrice ?? call.maxFeePerGas ?? 0n,
    tip: call.gasPrice ?? call.maxPriorityFeePerGas ?? 0n,
    value: call.value ?? 0n,
    data: call.input ?? call.data ?? '0x',
    chainId: call.chainId,
    nonce: call.nonce,
    accessList: call.accessList,
    authorizations: call.authorizationList,
    blobHashes: call.blobVersionedHashes,
    blobFeeCap: call.maxFeePerBlobGas,
  };
}

/** The third parameter of eth_call. */
export function parseOverrides(raw: unknown): Overrides {
  return parseInput(overridesSchema, raw ?? {}, 'The state override');
}
