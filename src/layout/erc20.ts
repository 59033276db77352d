// The balances of a token whose layout is not at hand, found by running its `balanceOf`.
import { findAccount } from '../chain/accounts.js';
import { hasCode, InputError } from '../chain/errors.js';
import { type Address, type Hash, type Hex, keccak, padWord, toAddress, toBytes, toWord } from '../chain/hex.js';
import { callManyOn } from '../evm/direct-call.js';
import { ethCall } from '../evm/eth-call.js';
import { createAccessList } from '../evm/simulate/requests.js';
import type { StateView } from '../state/state-view.js';
import { hashHex } from '../trie/kernel.js';
import { layoutOf, type MappingType, type Place, type StructType, UINT256, type ValueType } from './layout.js';
import type { Found } from './walk.js';

export const BALANCES = 'balanceOf';

const TOTAL_SUPPLY = '0x18160ddd';
const balanceCall = (key: Hex): Hex => `0x70a08231${key.slice(2)}`;
const ADDRESS: ValueType = { kind: 'value', label: 'address', abi: 'address', bytes: 20n, bits: 160 };
/** A holder that no token knows, and a word with no pattern in it. */
const PROBE = padWord(toAddress(BigInt(keccak(Buffer.from('a holder')))));
const NOISE = BigInt(keccak(Buffer.from('a balance')));
const ONES = 2n ** 256n - 1n;
/** How far from slot 0, and from a constant in the code, a mapping is looked for. */
const REACH = { first: 4096n, constant: 32n };
const CHECKS_AT_ONCE = 4096;
const [PUSH1, PUSH4, PUSH32] = [0x60, 0x63, 0x7f];

/** What is hashed for a holder's slot: by Solidity, by Vyper, and by Solady's assembly. */
const SCHEMES: ((seed: Hash) => (key: Hex) => Hex)[] = [
  (seed) => (key) => `${key}${seed.slice(2)}`,
  (seed) => (key) => `0x${seed.slice(2)}${key.slice(2)}`,
  (seed) => (key) => `0x${key.slice(-40)}${seed.slice(-24)}`,
];

/** Slots where a mapping may be. Namespaced storage begins at a constant of the code. */
function* seedsIn(codes: readonly Hex[]): Generator<bigint> {
  for (let slot = 0n; slot < REACH.first; slot++) yield slot;
  const constants = new Set<bigint>();
  for (const code of codes.map(toBytes)) {
    for (let at = 0; at < code.length; at++) {
      const opcode = code[at] as number;
      const size = opcode >= PUSH1 && opcode <= PUSH32 ? opcode - PUSH1 + 1 : 0;
      if (opcode >= PUSH4 && size > 0) constants.add(BigInt(`0x0${code.toString('hex', at + 1, at + 1 + size)}`));
      at += size;
    }
  }
  for (const constant of constants) for (let step = 0n; step < REACH.constant; step++) yield (constant + step) & ONES;
}

/** Nothing, if the call fails or returns no number. */
async function numberFrom(calling: Promise<Hex>): Promise<bigint | undefined> {
  const failed = (error: unknown) =>
    hasCode(error, ['execution_reverted', 'execution_failed']) ? '0x' : Promise.reject(error);
  const data = await calling.catch(failed);
  return data.length < 66 ? undefined : BigInt(data.slice(0, 66));
}

/** Which bits of a slot `balanceOf` returns, if that is all that it does with them. */
async function fieldOf(balanceWith: (word: bigint) => Promise<bigint | undefined>) {
  const [none, most, some] = [await balanceWith(0n), await balanceWith(ONES), await balanceWith(NOISE)];
  if (none !== 0n || !most || (most & (most + 1n)) !== 0n) return undefined;
  const bits = most.toString(2).length;
  for (let shift = 0; shift + bits <= 256; shift++)
    if (((NOISE >> BigInt(shift)) & most) === some) return { bits, shift };
  return undefined;
}

/** A layout with one variable, `balanceOf`. */
export async function findBalances(view: StateView, token: Address): Promise<Place<StructType>> {
  const { slots: proven } = await view.account(token);
  // A partial account does not prove the probe's slot, so the search runs on a copy of what it does prove.
  const isPartial = findAccount(view.accounts, token)?.storage === 'partial';
  const copy = Object.fromEntries([...(proven ?? [])].map(([slot, { value }]) => [slot, value]));
  const overridden = (slots: Record<Hash, Hash>) => ({
    [token]: isPartial ? { state: { ...copy, ...slots } } : { stateDiff: slots },
  });
  const call = { to: token, data: balanceCall(PROBE) };
  const { accessList } = await createAccessList(view, { call, stateOverrides: overridden({}) });
  const read = new Set(accessList.find(({ address }) => address === token)?.storageKeys);
  const accounts = await Promise.all(
    [token, ...accessList.map(({ address }) => address)].map((address) => view.account(address)),
  );

  for (const seed of read.size > 0 ? seedsIn(accounts.map(({ code }) => code)) : []) {
    for (const preimage of SCHEMES.map((scheme) => scheme(toWord(seed)))) {
      const slot = hashHex(preimage(PROBE));
      if (!read.delete(slot)) continue;
      const field = await fieldOf((word) => numberFrom(ethCall(view, call, overridden({ [slot]: toWord(word) }))));
      if (!field) continue;
      const value = { ...UINT256, bits: field.bits };
      const label = 'mapping(address => uint256)';
      const type: MappingType = {
        kind: 'mapping',
        label,
        bytes: 32n,
        key: ADDRESS,
        value,
        preimage,
        shift: field.shift,
      };
      return layoutOf([{ name: BALANCES, type, slot: seed, shift: 0 }]);
    }
  }
  throw new InputError(
    'no_balance_mapping',
    `${token} has no balanceOf that returns a stored balance as it is: it is no ERC-20 token, or it works its balances out. Give its --layout for what it stores, or \`call\` it.`,
  );
}

export const totalSupplyOf = (view: StateView, token: Address): Promise<bigint | undefined> =>
  numberFrom(ethCall(view, { to: token, data: TOTAL_SUPPLY }));

/** A token may treat some holders in its own way, so no balance is given unless `balanceOf` returns it too. */
export async function* confirmed(view: StateView, token: Address, balances: AsyncIterable<Found> | Iterable<Found>) {
  async function* check(batch: readonly Found[]): AsyncGenerator<Found> {
    const calls = batch.map(({ place }) => ({ to: token, data: balanceCall(place.step as Hex) }));
    for (const [at, { data }] of (await callManyOn(view, calls)).entries()) {
      const found = batch[at] as Found;
      const returned = `${BigInt(padWord(data.slice(0, 66)))}`;
      if (returned !== found.value) {
        throw new InputError(
          'no_balance_mapping',
          `${token} stores ${found.value} for ${toAddress(BigInt(found.place.step as Hex))}, but its balanceOf returns ${returned}. Give its --layout for what it stores, or \`call\` it.`,
        );
      }
      yield found;
    }
  }
  let batch: Found[] = [];
  for await (const found of balances) {
    if (batch.push(found) < CHECKS_AT_ONCE) continue;
    yield* check(batch);
    batch = [];
  }
  yield* check(batch);
}
