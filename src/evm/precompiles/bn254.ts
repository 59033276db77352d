// EIP-196 and EIP-197.
import { checkPairing, groupsOf, multiplyPoint, readPoint, writePoint } from './curves.js';
import { itemsOf, load, type Precompile, padded, unlessInvalid } from './precompile.js';

const PAIR_BYTES = 192;

function open() {
  const { bn254 } = load<typeof import('@noble/curves/bn254.js')>('@noble/curves/bn254.js');
  return { bn254, groups: groupsOf(bn254, 32, true) };
}

export const bn254Add = (gas: number): Precompile => ({
  gas: () => gas,
  run(input) {
    const [group] = open().groups;
    const pointAt = (start: number) => readPoint(group, padded(input, start, 64), false);
    return unlessInvalid(() => writePoint(group, pointAt(0).add(pointAt(64))));
  },
});

export const bn254Multiply = (gas: number): Precompile => ({
  gas: () => gas,
  run(input) {
    const [group] = open().groups;
    return unlessInvalid(() => writePoint(group, multiplyPoint(group, padded(input, 0, 96))));
  },
});

export const bn254Pairing = (base: number, perPair: number): Precompile => ({
  quickGas: base,
  gas: (input) => base + perPair * Math.floor(input.length / PAIR_BYTES),
  run(input) {
    const [{ bn254, groups }, items] = [open(), itemsOf(input, PAIR_BYTES)];
    return items && unlessInvalid(() => checkPairing(bn254, groups, items));
  },
});
