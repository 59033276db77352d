// Puts names to calldata, results, errors and logs, by the declarations that a user has given.
import type { AbiEvent, AbiFunction, AbiParameter } from 'viem';
import { decodeAbiParameters, encodeAbiParameters, toEventSelector, toFunctionSelector } from 'viem/utils';
import { InputError, messageOf } from '../../chain/errors.js';
import type { Hex } from '../../chain/hex.js';
import type { Log } from '../transaction.js';
import { itemTypes } from './arguments.js';
import { type Decoded, present, scalarText, unnamed } from './call.js';

export interface Declaration {
  type: string;
  name?: string;
  inputs?: readonly (AbiParameter & { indexed?: boolean })[];
  outputs?: readonly AbiParameter[];
}

/** The kinds of entry that have a name and a selector. */
export const NAMED = ['function', 'error', 'event'];

/** Offsets in hostile data can make a few bytes stand for very many values. */
const MAX_DECODED_BYTES = 16_384;
const MAX_TEXT_PER_DIGIT = 8;

function spell(parameter: AbiParameter, value: unknown): string {
  if (!Array.isArray(value)) {
    if (parameter.type === 'string') return JSON.stringify(value);
    return scalarText(parameter, value);
  }
  const items = itemTypes(parameter, value.length)?.map((type, at) => spell(type, value[at]));
  return parameter.type === 'tuple' ? `(${items?.join(', ')})` : `[${items?.join(', ')}]`;
}

/** Each value as text. Gives nothing for data that does not fit the types. */
const decode = (types: readonly AbiParameter[], data: string): string[] | undefined =>
  decodeWith(types, data, (values) => types.map((type, at) => spell(type, values[at])));

/** Each value as `call` gives it, but only if the data is exactly their encoding, so that none hides other bytes. */
const decodeExactly = (types: readonly AbiParameter[], data: string): Decoded[] | undefined =>
  decodeWith(types, data, (values) => types.map((type, at) => present(type, values[at])), true);

function decodeWith<Shown>(
  types: readonly AbiParameter[],
  data: string,
  show: (values: readonly unknown[]) => Shown[],
  isExact = false,
): Shown[] | undefined {
  if (types.length === 0) return data === '' ? [] : undefined;
  if (data.length > 2 * MAX_DECODED_BYTES) return undefined;
  try {
    const bare = types.map(unnamed);
    const values = decodeAbiParameters(bare, `0x${data}`);
    const shown = show(values);
    if (shown.join('').length > MAX_TEXT_PER_DIGIT * data.length) return undefined;
    return isExact && encodeAbiParameters(bare, values) !== `0x${data}` ? undefined : shown;
  } catch {
    return undefined;
  }
}

function applied({ name, inputs = [] }: Declaration, values: string[]): string {
  return `${name}(${inputs.map((input, at) => (input.name ? `${input.name}: ` : '') + values[at]).join(', ')})`;
}

/** A topic holds only the hash of a value that may be longer than a word. */
const isHashed = ({ type }: AbiParameter): boolean => /^(string|bytes|tuple)$|]$/.test(type);

/** Each method gives nothing if no declaration fits. Strings in the text may have any characters. */
export class AbiCatalog {
  readonly #bySelector = new Map<string, Declaration[]>();

  constructor(declarations: readonly Declaration[]) {
    for (const item of declarations) {
      if (!item.name || !NAMED.includes(item.type)) continue;
      const key = item.type + AbiCatalog.#selectorOf(item);
      this.#bySelector.set(key, [...this.#find(key), item]);
    }
  }

  static #selectorOf(item: Declaration): Hex {
    try {
      if (item.type === 'event') return toEventSelector(item as AbiEvent);
      return toFunctionSelector({ ...item, type: 'function', outputs: [] } as unknown as AbiFunction);
    } catch (cause) {
      throw new InputError('bad_input', `The ABI's entry for ${item.name} is not valid: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  call(input: Hex): string | undefined {
    return this.#selected('function', input);
  }

  error(data: Hex): string | undefined {
    return this.#selected('error', data);
  }

  result(input: Hex, output: Hex): string | undefined {
    const items = this.#find(`function${input.slice(0, 10)}`);
    return items.map(({ outputs = [] }) => decode(outputs, output.slice(2))?.join(', ')).find(Boolean);
  }

  log(log: Log): string | undefined {
    const found = this.#event(log, decode);
    return found && applied(found.event, found.values);
  }

  /** An argument that has no name of its own goes by its position. */
  event(log: Log): { event: string; args: Record<string, Decoded> } | undefined {
    const found = this.#event(log, decodeExactly);
    if (!found) return undefined;
    const names = (found.event.inputs ?? []).map(({ name }) => name);
    const keyOf = (name: string | undefined, at: number) =>
      name && /^[a-z_$]/i.test(name) && names.indexOf(name) === at ? name : at;
    const args = Object.fromEntries(found.values.map((value, at) => [keyOf(names[at], at), value]));
    return { event: found.event.name as string, args };
  }

  #event<Shown>(
    { topics: [selector, ...topics], data }: Log,
    decoded: (types: readonly AbiParameter[], data: string) => Shown[] | undefined,
  ): { event: Declaration; values: Shown[] } | undefined {
    for (const event of this.#find(`event${selector}`)) {
      const { inputs = [] } = event;
      const [indexed, plain] = [inputs.filter((input) => input.indexed), inputs.filter((input) => !input.indexed)];
      if (indexed.length !== topics.length) continue;
      const topicTypes = indexed.map((input) => (isHashed(input) ? { type: 'bytes32' } : input));
      const inTopics = decoded(topicTypes, topics.map((topic) => topic.slice(2)).join(''));
      const inData = decoded(plain, data.slice(2));
      if (inTopics && inData)
        return { event, values: inputs.map((input) => (input.indexed ? inTopics : inData).shift() as Shown) };
    }
    return undefined;
  }

  #selected(type: string, data: Hex): string | undefined {
    const describe = (item: Declaration): string | undefined => {
      const values = decode(item.inputs ?? [], data.slice(10));
      return values && applied(item, values);
    };
    return this.#find(type + data.slice(0, 10))
      .map(describe)
      .find(Boolean);
  }

  #find(key: string): Declaration[] {
    return this.#bySelector.get(key) ?? [];
  }
}
