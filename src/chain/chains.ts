import { InputError, RefusedError } from './errors.js';
import { quote } from './hex.js';
import { DESCRIPTIONS } from './rules/descriptions.js';
import { forkTimeOf } from './rules/schedule.js';

export interface Chain {
  id: number;
  name: string;
  /** Unix time from which SELFDESTRUCT follows EIP-6780; null if it never does. */
  cancunTime: number | null;
  /** Whether the chain runs BSC's Parlia consensus, with its system transactions and fast finality. */
  parlia: boolean;
}

const KNOWN: readonly Chain[] = DESCRIPTIONS.flatMap(({ id, name, upgrades, parlia = false }) =>
  upgrades ? [{ id, name, cancunTime: forkTimeOf(id, 'cancun') ?? null, parlia }] : [],
);

export function knownChain(id: number): Chain | undefined {
  return KNOWN.find((chain) => chain.id === id);
}

/** A chain id for messages: `bsc (56)`, or the bare id. */
export function describeChain(id: number): string {
  const known = knownChain(id);
  return known ? `${known.name} (${id})` : String(id);
}

/** Resolves a chain's name or id. An unknown id needs its Cancun time, since blocks carry no fork flag. */
export function resolveChain(nameOrId: string | number, cancunTime?: number | 'never'): Chain {
  const text = String(nameOrId).trim().toLowerCase();
  const given = cancunTime === 'never' ? null : cancunTime;
  const known = KNOWN.find((chain) => chain.name === text || String(chain.id) === text);
  if (known) {
    if (given !== undefined && given !== known.cancunTime) {
      throw new InputError('bad_chain', `Cancun began on ${known.name} at ${known.cancunTime}. Drop --cancun-time.`);
    }
    return known;
  }
  if (!/^[1-9]\d{0,14}$/.test(text)) {
    const names = KNOWN.map((chain) => chain.name).join(', ');
    throw new InputError('bad_chain', `Unknown chain ${quote(text)}. Use ${names} or a chain id.`);
  }
  if (given === undefined) {
    throw new InputError(
      'unknown_cancun_time',
      `Chain ${text} is not built in, and SELFDESTRUCT changed with Cancun. Add --cancun-time SECONDS or --cancun-time never.`,
    );
  }
  return { id: Number(text), name: text, cancunTime: given, parlia: false };
}

/** "The node serves chain bsc (56), but --chain says ethereum (1).", then the advice. */
export function wrongChain(subject: string, id: number, other: string, otherId: number, advice: string): RefusedError {
  const conflict = `${subject} chain ${describeChain(id)}, but ${other} ${describeChain(otherId)}`;
  return new RefusedError('wrong_chain', `${conflict}. ${advice}`);
}
