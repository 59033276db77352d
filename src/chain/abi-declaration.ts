import type { Abi, AbiParameter } from 'viem';
import { parseAbiItem } from 'viem/utils';

/** viem takes a type such as `constructor`, which names something in every object, for a struct. */
const isSound = (parameter: AbiParameter): boolean =>
  !('components' in parameter) || (Array.isArray(parameter.components) && parameter.components.every(isSound));

/** The caller words the error, since viem's speak of its own API. */
export function parseDeclaration(text: string): Abi[number] {
  const item = parseAbiItem(text) as Abi[number];
  const { inputs = [], outputs = [] } = item as Partial<Record<'inputs' | 'outputs', readonly AbiParameter[]>>;
  if (![...inputs, ...outputs].every(isSound)) throw new Error('It has an unknown type.');
  return item;
}
