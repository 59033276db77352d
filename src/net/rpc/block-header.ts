import { RLP } from '@ethereumjs/rlp';
import * as z from 'zod';
import { VerificationError } from '../../chain/errors.js';
import { decodeHeader, fits, type Header, ITEMS, ORIGINAL_COUNT, type Shape } from '../../chain/header.js';
import { keccak, toBytes, toHex } from '../../chain/hex.js';
import { avalancheKin } from '../../chain/rules/unprovable.js';
import { bytesSchema, quantitySchema } from '../../chain/schemas.js';
import { claimedHashOf, parseReply } from './rpc.js';

const AVALANCHE_ITEMS = ['extDataHash', 'blockGasCost'];

function itemSchema(shape: Shape, isAppended: boolean) {
  const item =
    shape === 'quantity'
      ? quantitySchema
      : bytesSchema.transform(toBytes).refine((bytes) => fits(bytes.length, shape), `expected ${shape} bytes`);
  return isAppended ? item.nullish() : item;
}

const itemsSchema = z.object(
  Object.fromEntries(ITEMS.map(([name, shape], at) => [name, itemSchema(shape, at >= ORIGINAL_COUNT)])),
);

/** Encodes the header of a JSON-RPC block, and checks it against the hash that the block gives for itself. */
export function headerFromBlock(block: unknown): Header {
  const hash = claimedHashOf(block, 'block');
  const fields = parseReply(itemsSchema, block, 'block');
  const items = ITEMS.flatMap(([name]) => fields[name] ?? []);
  // A node may fill in fields of forks that came after the block. The hash tells how many belong.
  for (let count = items.length; count >= ORIGINAL_COUNT; count--) {
    const rlp = RLP.encode(items.slice(0, count));
    if (keccak(rlp) === hash) return decodeHeader(toHex(rlp));
  }
  if (AVALANCHE_ITEMS.some((name) => name in (block as object))) throw avalancheKin();
  throw new VerificationError(
    'header_hash_mismatch',
    `The header of block ${fields.number} hashes to ${keccak(RLP.encode(items))}, but the node calls it ${hash}. ` +
      "Try another node. If that fails too, this chain is not supported: its headers are not laid out like Ethereum's.",
  );
}
