import type { Abi, AbiFunction, AbiParameter } from 'viem';
import { decodeAbiParameters, encodeFunctionData } from 'viem/utils';
import { parseDeclaration } from '../../chain/abi-declaration.js';
import { InputError } from '../../chain/errors.js';
import { type Hex, quote } from '../../chain/hex.js';
import { bytesSchema, parseInput } from '../../chain/schemas.js';
import { itemTypes, parseArgument } from './arguments.js';

/** Integers are decimal strings, addresses lower case, and tuples lists. */
export type Decoded = string | boolean | Decoded[];

export interface AbiCall {
  data: Hex;
  /** The function and the errors that the signature has declared. */
  declared: Abi;
  /** One value, a list of several, or null if the signature names no results. */
  decode(output: Hex): Decoded | null;
}

function parseSignature(signature: string): AbiFunction {
  const text = signature.trim().replace(/^function\s+/, '');
  try {
    const declaration: string = `function ${text.replace(/\)\s*\(/, ') returns (')}`;
    return parseDeclaration(declaration) as AbiFunction;
  } catch (cause) {
    throw new InputError(
      'bad_signature',
      `${quote(signature)} is not a signature. Write it like 'balanceOf(address)(uint256)', or give 0x calldata.`,
      { cause },
    );
  }
}

function parseError(declaration: string): Abi[number] {
  try {
    return parseDeclaration(declaration);
  } catch (cause) {
    const message = `${quote(declaration)} is not an error's declaration. Write it like 'error TooLow(uint256 least)'.`;
    throw new InputError('bad_signature', message, { cause });
  }
}

/** Without names, viem decodes every tuple as a list. */
export function unnamed(parameter: AbiParameter): AbiParameter {
  const { type } = parameter;
  return 'components' in parameter ? { type, components: parameter.components.map(unnamed) } : { type };
}

export function present(parameter: AbiParameter, value: unknown): Decoded {
  if (Array.isArray(value))
    return itemTypes(parameter, value.length)?.map((type, at) => present(type, value[at])) ?? [];
  if (typeof value === 'boolean') return value;
  return scalarText(parameter, value);
}

export const scalarText = ({ type }: AbiParameter, value: unknown): string =>
  type === 'address' ? String(value).toLowerCase() : String(value);

function decodeResults(outputs: AbiParameter[], output: Hex): Decoded | null {
  if (outputs.length === 0) return null;
  try {
    const values = decodeAbiParameters(outputs, output);
    const results = outputs.map((type, at) => present(type, values[at]));
    return results.length > 1 ? results : (results[0] ?? null);
  } catch (cause) {
    const message =
      output === '0x'
        ? 'The call returned nothing. Check that the address is a contract with this function.'
        : `The call returned ${quote(output)}, which does not fit the signature's results. Leave them out to see it all.`;
    throw new InputError('bad_result', message, { cause });
  }
}

/**
 * Encodes a call from a signature such as `balanceOf(address)(uint256)` and its arguments, or takes raw calldata.
 * Declarations such as `; error TooLow(uint256)` may follow either.
 */
export function abiCall(text: string, args: readonly string[]): AbiCall {
  const [signature = '', ...rest] = text.split(/;\s*(?=error\s)/);
  const errors = rest.map((declaration) => parseError(declaration.trim()));
  if (/^0x/i.test(signature.trim())) {
    if (args.length > 0) throw new InputError('bad_argument', 'Raw calldata takes no arguments. Give a signature.');
    return { data: parseInput(bytesSchema, signature, 'The calldata'), declared: errors, decode: () => null };
  }
  const item = parseSignature(signature);
  const { name, inputs } = item;
  if (args.length !== inputs.length) {
    const count = `${inputs.length} argument${inputs.length === 1 ? '' : 's'}`;
    throw new InputError('bad_argument', `${name} takes ${count}, not ${args.length}.`);
  }
  const values = inputs.map((input, at) => {
    try {
      return parseArgument(input, args[at] ?? '');
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      throw new InputError(error.code, `Argument ${at + 1} of ${name}: ${error.message}`);
    }
  });
  return {
    data: encodeFunctionData({ abi: [item], args: values }),
    declared: [item, ...errors],
    decode: (output) => decodeResults(item.outputs.map(unnamed), output),
  };
}
