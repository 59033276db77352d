import * as z from 'zod';
import { type Address, type Hex, toQuantity } from '../../chain/hex.js';
import { addressSchema, bytesSchema, ONE_CALLDATA, parseInput, quantitySchema } from '../../chain/schemas.js';

export const MAX_CALLS = 1000;
const MAX_DATA_BYTES = 32_768;

/** A call whose needs are tracked, as the first parameter of eth_call. */
export interface TrackedCall {
  to: Address;
  data: Hex;
  from?: Address;
  value?: Hex;
  gas?: Hex;
  chainId?: Hex;
}

/** A call with every account that it has been seen to reach. */
export interface RememberedCall {
  call: TrackedCall;
  accounts: Address[];
}

/** A JSON number cannot hold most amounts of wei, so people write those as text. */
const decimal = z
  .string()
  .regex(/^\d{1,77}$/)
  .transform(BigInt);
const amount = z
  .union([quantitySchema, decimal, z.bigint().nonnegative(), z.int().nonnegative().transform(BigInt)], {
    error: 'expected a whole number, such as "0x10" or "16"',
  })
  .transform(toQuantity)
  .nullish();
const data = bytesSchema.refine(
  (hex) => hex.length <= 2 + 2 * MAX_DATA_BYTES,
  `expected up to ${MAX_DATA_BYTES} bytes`,
);
/** A price that was right once would fail at a later block, and no call's result should depend on these. */
const ignored = z.unknown().optional();

const callSchema = z
  .strictObject({
    ...{ to: addressSchema, from: addressSchema.nullish(), data: data.nullish(), input: data.nullish() },
    ...{ value: amount, gas: amount, chainId: amount },
    ...{ gasPrice: ignored, maxFeePerGas: ignored, maxPriorityFeePerGas: ignored, nonce: ignored },
    ...{ type: ignored, accessList: ignored },
  })
  .refine(...ONE_CALLDATA)
  .transform(
    ({ to, from, data, input, value, gas, chainId }): TrackedCall => ({
      to,
      data: input ?? data ?? '0x',
      ...(from && { from }),
      ...(value && { value }),
      ...(gas && { gas }),
      ...(chainId && { chainId }),
    }),
  );

const callsSchema = z
  .array(z.unknown(), { error: 'expected a list, such as [{"to": "0x…", "data": "0x…"}]' })
  .min(1, 'it lists no call')
  .max(MAX_CALLS, `it lists more than the limit of ${MAX_CALLS} calls`)
  .pipe(z.array(callSchema));

/** `what` opens the error: "The calls file x.json". */
export const parseCalls = (json: unknown, what: string): TrackedCall[] => parseInput(callsSchema, json, what);

/** The same for two calls that are the same. */
export const callKey = ({ to, data, from, value, gas, chainId }: TrackedCall): string =>
  [to, data, from, value, gas, chainId].join();
