import { KIND } from '../../chain/block-state.js';
import type { Finality } from '../../chain/finality.js';
import type { Address, Hash } from '../../chain/hex.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { type Folding, type FoldStart, foldBlocks } from '../layers/fold-blocks.js';
import type { Observed, StagedAccount } from './build.js';

export interface Folded {
  accounts: (Omit<StagedAccount, 'suspects'> & { observed: Observed })[];
  streams: Stream[];
}

interface Fold extends Folding {
  /** The database of the blocks. */
  source: string;
  /** Whether earlier layers lie beneath. */
  inherits: boolean;
  /** With it, the result leaves out the other accounts, unless a block mentions them. */
  due?: ReadonlySet<Address>;
}

/** Folds an interval of blocks into a layer. `before` gives an account's fields at the start, if it has a state there. */
export async function foldInterval(
  store: Store,
  layer: string,
  fold: Fold,
  before: (address: Address) => Observed | undefined,
): Promise<Folded> {
  const source = store.sibling(fold.source);
  const { last, streams } = await readObservations(source, fold.first, fold.last);
  const startOf = (address: Address): FoldStart => {
    const deletion = last.get(address)?.get(KIND.deletion);
    return { inherits: fold.inherits && !deletion, since: deletion?.block ?? 0 };
  };
  const shares = await foldBlocks(store, layer, source, fold, startOf);
  const observedAfter = observer(streams);
  const isReported = (address: Address): boolean =>
    !fold.due || fold.due.has(address) || shares.has(address) || last.has(address);
  const accounts = fold.accounts.filter(isReported).map((address) => ({
    address,
    inherits: startOf(address).inherits,
    layer: shares.get(address),
    observed: observedAfter(last.get(address), before(address)),
  }));
  return { accounts, streams };
}

interface LastWord {
  /** Hex digits, or empty where the source has doubts. */
  value: string;
  block: number;
}

/** A source that delivered some of the blocks. */
export interface Stream {
  source: string;
  finality: Finality;
}

/** What an interval of blocks says besides storage. */
interface Observations {
  /** By address and KIND bit. */
  last: Map<string, Map<number, LastWord>>;
  /** The sources that delivered the blocks, each with the kinds that it reports completely and its last block. */
  streams: (Stream & { complete: number; last_block: number })[];
}

async function readObservations(store: Store, first: number, last: number): Promise<Observations> {
  const range = { first, last };
  const streamsQuery = `SELECT source, finality, complete, max(number) AS last_block FROM state_blocks
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64} GROUP BY ALL ORDER BY ALL`;
  const [words, streams] = await Promise.all([
    store.rows<LastWord & { address: string; kind: number }>(statement('checkpoint/last-observations'), range, {
      long: true,
    }),
    store.rows<Observations['streams'][number]>(streamsQuery, range, { long: true }),
  ]);
  const byAddress: Observations['last'] = new Map();
  for (const word of words) {
    const address = `0x${word.address}`;
    byAddress.set(address, (byAddress.get(address) ?? new Map()).set(word.kind, word));
  }
  return { last: byAddress, streams };
}

const decimal = (digits: string): string => BigInt(`0x${digits}`).toString();
const hash = (digits: string): Hash => `0x${digits.toLowerCase()}` as Hash;

/**
 * Gives the fields of an account whose values at the end of the interval follow from its last words and from those `before`.
 * A value holds only while every block from its own on reports that kind of change, and deletions, completely.
 */
function observer(streams: Observations['streams']): (words?: Map<number, LastWord>, before?: Observed) => Observed {
  const field = <T>(kind: number, parse: (digits: string) => T) => {
    const needed = kind | KIND.deletion;
    const blind = streams.filter((stream) => (stream.complete & needed) !== needed);
    const lastBlind = Math.max(...blind.map((stream) => stream.last_block));
    return (words: Map<number, LastWord> | undefined, inherited: T | undefined): T | undefined => {
      const word = words?.get(kind);
      if (lastBlind >= (word?.block ?? 0)) return undefined;
      if (!word) return inherited;
      return word.value === '' ? undefined : parse(word.value);
    };
  };
  const [balance, nonce, code] = [field(KIND.balance, decimal), field(KIND.nonce, decimal), field(KIND.code, hash)];
  return (words, before) => ({
    balance: balance(words, before?.balance),
    nonce: nonce(words, before?.nonce),
    code_hash: code(words, before?.code_hash),
  });
}
