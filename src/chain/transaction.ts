// Signed transactions, between the bytes that a block commits to and the objects of JSON-RPC.

import { type Input, type NestedUint8Array, RLP } from '@ethereumjs/rlp';
import { type Hex, toBigInt, toBytes, toHex, toQuantity } from './hex.js';

const CALL = ['gas', 'to', 'value', 'input'];
const DYNAMIC_FEE = ['chainId', 'nonce', 'maxPriorityFeePerGas', 'maxFeePerGas', ...CALL, 'accessList'];
const SIGNATURE = ['yParity', 'r', 's'];

/** The RLP items of each type of EIP-2718, in order, under their JSON-RPC names. */
const LAYOUTS: readonly (readonly string[])[] = [
  ['nonce', 'gasPrice', ...CALL, 'v', 'r', 's'],
  ['chainId', 'nonce', 'gasPrice', ...CALL, 'accessList', ...SIGNATURE], // EIP-2930
  [...DYNAMIC_FEE, ...SIGNATURE], // EIP-1559
  [...DYNAMIC_FEE, 'maxFeePerBlobGas', 'blobVersionedHashes', ...SIGNATURE], // EIP-4844
  [...DYNAMIC_FEE, 'authorizationList', ...SIGNATURE], // EIP-7702
];

/** A deposit on an OP Stack chain, which has no signature. Each block there begins with one. */
const DEPOSIT = { type: 0x7e, layout: ['sourceHash', 'from', 'to', 'mint', 'value', 'gas', 'isSystemTx', 'input'] };

/** The items that are lists of objects. */
const ENTRY_LAYOUTS: Readonly<Record<string, readonly string[]>> = {
  accessList: ['address', 'storageKeys'],
  authorizationList: ['chainId', 'address', 'nonce', ...SIGNATURE],
};

/** The items that keep their leading zeros. All others are integers. */
const BYTES = new Set(['to', 'input', 'address', 'storageKeys', 'blobVersionedHashes', 'sourceHash', 'from']);

type Fields = Record<string, unknown>;
type Item = Uint8Array | NestedUint8Array;

function itemsOf(layout: readonly string[], fields: Fields): Input[] {
  const item = (name: string, value: unknown): Input => {
    const entry = ENTRY_LAYOUTS[name];
    if (Array.isArray(value)) return value.map((one) => (entry ? itemsOf(entry, one) : item(name, one)));
    return BYTES.has(name) ? toBytes((value ?? '0x') as Hex) : BigInt(value as Hex);
  };
  // Older nodes call the parity `v`.
  return layout.map((name) => item(name, name === 'yParity' ? (fields.yParity ?? fields.v) : fields[name]));
}

function fieldsOf(layout: readonly string[], items: NestedUint8Array): Fields {
  const field = (name: string, item: Item): unknown => {
    const entry = ENTRY_LAYOUTS[name];
    if (Array.isArray(item)) return item.map((one) => (entry ? fieldsOf(entry, one as Item[]) : field(name, one)));
    if (name === 'to' && item.length === 0) return null;
    return BYTES.has(name) ? toHex(item) : toQuantity(toBigInt(item));
  };
  return Object.fromEntries(layout.map((name, at) => [name, field(name, items[at] as Item)]));
}

export const envelope = (type: number, items: Input[]): Uint8Array =>
  type === 0 ? RLP.encode(items) : Buffer.concat([Uint8Array.of(type), RLP.encode(items)]);

/** A node's transaction as bytes, which only a transactions root can vouch for. It throws if they cannot be had. */
export function encodeTransaction(fields: Fields): Hex {
  const type = Number(fields.type ?? 0);
  const layout = LAYOUTS[type];
  if (!layout) throw new RangeError(`Transactions of type ${type} are not known.`);
  return toHex(envelope(type, itemsOf(layout, fields)));
}

/** As `encodeTransaction`, and for a deposit too. It gives nothing for any other type. */
export function encodeIfKnown(fields: Fields): Uint8Array | undefined {
  const type = Number(fields.type ?? 0);
  if (type === DEPOSIT.type)
    return envelope(
      type,
      itemsOf(DEPOSIT.layout, { ...fields, mint: fields.mint ?? 0, isSystemTx: fields.isSystemTx ?? 0 }),
    );
  return type in LAYOUTS ? toBytes(encodeTransaction(fields)) : undefined;
}

/** A transaction as geth shows it in a block, but for the hashes and the sender. `block` has the header's JSON-RPC fields. */
export function minedFields(fields: Record<string, Hex>, block: Partial<Record<string, Hex>>, index: number): object {
  const { gasPrice = 0, maxFeePerGas = gasPrice, maxPriorityFeePerGas = gasPrice } = fields;
  const [cap, bid] = [BigInt(maxFeePerGas), BigInt(block.baseFeePerGas ?? 0) + BigInt(maxPriorityFeePerGas)];
  return {
    ...fields,
    gasPrice: toQuantity(cap < bid ? cap : bid),
    blockNumber: block.number,
    blockTimestamp: block.timestamp,
    transactionIndex: toQuantity(index),
  };
}

/** The `fields` of JSON-RPC that the bytes spell out, and what the sender `signed`. Undefined for an unknown type. */
export function decodeTransaction(encoded: Hex) {
  const bytes = toBytes(encoded);
  const isLegacy = (bytes[0] as number) >= 0xc0;
  const type = isLegacy ? 0 : (bytes[0] as number);
  const layout = LAYOUTS[type];
  if (!layout) return undefined;
  const items = RLP.decode(isLegacy ? bytes : bytes.subarray(1)) as NestedUint8Array;
  const fields = { ...fieldsOf(layout, items), type: `0x${type}` } as Record<string, Hex>;
  const unsigned: Input[] = items.slice(0, -SIGNATURE.length);
  fields.v ??= fields.yParity as Hex;
  const [v, r, s] = (items.slice(-SIGNATURE.length) as Uint8Array[]).map(toBigInt) as [bigint, bigint, bigint];
  // EIP-155 folds the chain id into `v`.
  if (isLegacy && v >= 35n) {
    const chainId = (v - 35n) / 2n;
    fields.chainId = toQuantity(chainId);
    unsigned.push(chainId, 0, 0);
  }
  return { fields, signed: envelope(type, unsigned), parity: isLegacy ? (v + 1n) % 2n : v, r, s };
}
