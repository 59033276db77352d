import { KIND } from '../../chain/block-state.js';
import type { Finality } from '../../chain/finality.js';
import type { Address, Hash } from '../../chain/hex.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { type Fold, foldBlocks, layerShares } from '../layers/layer.js';
import type { Observed, StagedAccount } from './build.js';

export interface Folded {
  accounts: (Omit<StagedAccount, 'suspects'> & { observed: Observed })[];
  streams: Stream[];
}

/** Folds an interval of blocks into a layer. `before` gives an account's fields at the start, if it has a state there. */
export async function foldInterval(
  store: Store,
  layer: string,
  fold: Fold,
  before: (address: Address) => Observed | undefined,
): Promise<Folded> {
  await foldBlocks(store, layer, fold);
  const [observations, shares] = await Promise.all([
    readObservations(store.sibling(fold.source), fold.first, fold.last),
    layerShares(store, layer),
  ]);
  const accounts = fold.accounts.map((address) => ({
    address,
    inherits: fold.inherits && !wasDeleted(observations, address),
    layer: shares.get(address),
    observed: observedAfter(observations, address, before(address)),
  }));
  return { accounts, streams: observations.streams };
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
  last: Map<string, LastWord>;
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
  return { last: new Map(words.map((word) => [`0x${word.address}:${word.kind}`, word])), streams };
}

function wasDeleted({ last }: Observations, address: Address): boolean {
  return last.has(`${address}:${KIND.deletion}`);
}

/**
 * The fields whose values at the end of the interval follow from it and from those `before` it.
 * A value holds only while every block from its own on reports that kind of change, and deletions, completely.
 */
function observedAfter(observations: Observations, address: Address, before: Observed = {}): Observed {
  const field = <T>(kind: number, inherited: T | undefined, parse: (digits: string) => T): T | undefined => {
    const word = observations.last.get(`${address}:${kind}`);
    const needed = kind | KIND.deletion;
    const blind = observations.streams.filter((stream) => (stream.complete & needed) !== needed);
    if (blind.some((stream) => stream.last_block >= (word?.block ?? 0))) return undefined;
    if (!word) return inherited;
    return word.value === '' ? undefined : parse(word.value);
  };
  const decimal = (digits: string): string => BigInt(`0x${digits}`).toString();
  return {
    balance: field(KIND.balance, before.balance, decimal),
    nonce: field(KIND.nonce, before.nonce, decimal),
    code_hash: field(KIND.code, before.code_hash, (digits) => `0x${digits.toLowerCase()}` as Hash),
  };
}
