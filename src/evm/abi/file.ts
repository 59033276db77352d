// An ABI as compilers, explorers and people save it.
import { parseAbi } from 'viem/utils';
import * as z from 'zod';
import { InputError } from '../../chain/errors.js';
import { quote } from '../../chain/hex.js';
import { listOf, parseInput } from '../../chain/schemas.js';
import { readJsonFile } from '../../disk/input-file.js';
import { parseJsonText } from '../../disk/json.js';
import { optional } from '../call-params.js';
import { type Declaration, NAMED } from './catalog.js';

const MAX_ABI_BYTES = 64 * 2 ** 20;
/** Where an artifact, solc's metadata and an explorer's reply have the ABI. */
const WRAPPERS = ['abi', 'output', 'result'];

type Parameter = NonNullable<Declaration['inputs']>[number];

const text = z.string().trim();
const parameters = optional(z.lazy(() => listOf(parameterSchema)));
const parameterSchema: z.ZodType<Parameter> = z
  .object({
    // A selector hashes the full name of a type.
    type: text.transform((type) => type.replace(/^u?int(?=$|\[)/, '$&256')),
    name: optional(text),
    indexed: optional(z.boolean()),
    components: parameters,
  })
  .transform(({ components, ...parameter }) => ({ ...parameter, ...(components && { components }) }));
const entrySchema = z
  .object({
    type: text.pipe(z.enum([...NAMED, 'constructor', 'fallback', 'receive'])).default('function'),
    name: optional(text),
    inputs: parameters,
    outputs: parameters,
  })
  .refine(({ type, name = '' }) => !NAMED.includes(type) || /^[a-z_$][\w$]*$/i.test(name), {
    path: ['name'],
    error: 'expected the name as the contract spells it',
  })
  .transform(({ inputs = [], ...entry }) => ({ ...entry, inputs }));

function fromDeclarations(lines: string[], what: string): unknown {
  const structs = lines.filter((line) => line.startsWith('struct '));
  const parse = (line: string): readonly unknown[] => {
    try {
      return parseAbi([...structs, line]);
    } catch (cause) {
      const message = `${what} has ${quote(line)}, which is not a declaration. Write it like 'error TooLow(uint256 least)'.`;
      throw new InputError('bad_input', message, { cause });
    }
  };
  return lines.filter((line) => !line.startsWith('struct ')).flatMap(parse);
}

function entriesIn(json: unknown, what: string): unknown {
  if (typeof json === 'string' && json.trim().startsWith('[')) return entriesIn(parseJsonText(json, what), what);
  if (Array.isArray(json)) {
    if (!json.every((entry) => typeof entry === 'string')) return json;
    const lines = json.map((line) => line.trim().replace(/;$/, ''));
    return fromDeclarations(lines, what);
  }
  const fields: Record<string, unknown> = Object(json);
  const wrapper = WRAPPERS.find((name) => name in fields);
  if (wrapper) return entriesIn(fields[wrapper], what);
  if ('inputs' in fields) return [json];
  throw new InputError('bad_input', `${what} is not a list of entries, and has none under "abi". Save that list.`);
}

export async function readAbi(path: string): Promise<Declaration[]> {
  const what = `The ABI in ${path}`;
  return parseInput(listOf(entrySchema), entriesIn(await readJsonFile(path, 'ABI', MAX_ABI_BYTES), what), what);
}

const EVENT_TYPE = /^(address|bool|string|function|tuple|bytes\d*|u?int\d+|u?fixed[\dx]*)(\[\d*])*$/;

const typesOf = (parameters: readonly Parameter[] = []): string[] =>
  parameters.flatMap((one) => [one.type, ...typesOf('components' in one ? one.components : [])]);

/** An ABI's events. A misspelt type would only change a selector, and so leave logs undecoded with no word of why. */
export async function readEvents(path: string): Promise<Declaration[]> {
  const events = (await readAbi(path)).filter(({ type }) => type === 'event');
  if (events.length === 0) {
    const message = `The ABI in ${path} has no event. Give that of the contract whose code emits them.`;
    throw new InputError('bad_input', message);
  }
  for (const { name, inputs } of events) {
    const odd = typesOf(inputs).find((type) => !EVENT_TYPE.test(type));
    if (odd === undefined) continue;
    const message = `The ABI in ${path} gives ${name} the type ${quote(odd)}. Write it as Solidity does, such as uint256.`;
    throw new InputError('bad_input', message);
  }
  return events;
}
