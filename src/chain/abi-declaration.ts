import type { Abi, AbiFunction } from 'viem';
import { parseAbiItem, toFunctionSignature } from 'viem/utils';

/** Throws viem's own error, whose message speaks of its API. */
export function parseDeclaration(text: string): Abi[number] {
  const item = parseAbiItem(text) as Abi[number];
  // The parser takes a type such as `constructor`, which every object has, for a struct. Spelling the item out fails then.
  toFunctionSignature(item as AbiFunction);
  return item;
}
