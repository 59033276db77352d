import type { AbiEvent } from 'viem';
import { decodeAbiParameters, toEventSelector } from 'viem/utils';
import { parseDeclaration } from '../chain/abi-declaration.js';
import { InputError } from '../chain/errors.js';
import { type Address, type Hash, type Hex, quote } from '../chain/hex.js';

export interface Log {
  topics: Hash[];
  data: Hex;
}

const EXAMPLE = '"PairCreated(address indexed token0, address indexed token1, address pair, uint256)"';
const ADDRESS_WORD = /^0x0{24}([0-9a-f]{40})$/;

function parseEvent(signature: string): AbiEvent {
  const text: string = `event ${signature
    .replace(/\s+/g, ' ')
    .replace(/^ ?(event )?|[ ;]+$/g, '')
    .replace(/ \(/, '(')}`;
  try {
    const item = parseDeclaration(text);
    if (item.type === 'event') return item;
  } catch {
    // viem's message speaks of its own API.
  }
  throw new InputError(
    'bad_event',
    `${quote(signature)} is not an event signature. Write it as in Solidity: ${EXAMPLE}.`,
  );
}

/** The event by which a factory announces a child. `child` is the name of an address argument, or its position from 0. */
export function creationEvent(signature: string, child: string) {
  const event = parseEvent(signature);
  const { inputs } = event;
  const argument = inputs.find(({ name }, position) => (name && name === child) || String(position) === child);
  if (argument?.type !== 'address') {
    const choices = inputs.flatMap(({ name, type }, position) => (type === 'address' ? name || String(position) : []));
    const advice = choices.length > 0 ? `Give --child as one of: ${choices.join(', ')}` : 'Give an event that has one';
    throw new InputError('bad_child', `${event.name} has no address argument ${quote(child)}. ${advice}.`);
  }
  const indexed = inputs.filter((input) => input.indexed);
  const unindexed = inputs.filter((input) => !input.indexed);
  // Read as a whole word, since decoding an address would hide that the word holds something else.
  const layout = unindexed.map((input) => (input === argument ? { type: 'bytes32' } : input));

  const wordOf = ({ topics, data }: Log): unknown => {
    if (topics.length !== indexed.length + 1) return undefined;
    if (argument.indexed) return topics[indexed.indexOf(argument) + 1];
    try {
      return decodeAbiParameters(layout, data)[unindexed.indexOf(argument)];
    } catch {
      return undefined;
    }
  };

  return {
    topic: toEventSelector(event) as Hash,
    childOf(log: Log, block: number): Address {
      const digits = ADDRESS_WORD.exec(String(wordOf(log)))?.[1];
      if (digits !== undefined) return `0x${digits}` as Address;
      throw new InputError(
        'event_mismatch',
        `The ${event.name} log in block ${block}, with ${log.topics.length - 1} indexed arguments, does not fit --event. ` +
          'Mark exactly those arguments as "indexed" that the contract does.',
      );
    },
  };
}
