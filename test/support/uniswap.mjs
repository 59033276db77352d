// Compiled contracts from Uniswap's and OpenZeppelin's npm packages, which `make contracts` installs.
import { createRequire } from 'node:module';
import { encodeDeployData, encodeFunctionData, encodePacked, getContractAddress } from 'viem';

export const artifact = createRequire(new URL('../../bench/peers/contracts/package.json', import.meta.url));
export const periphery = (path) =>
  artifact(`@uniswap/v3-periphery/artifacts/contracts/${path}.sol/${path.split('/').at(-1)}`);
export const core = (name) => artifact(`@uniswap/v3-core/artifacts/contracts/${name}.sol/${name}`);
export const openZeppelin = (name) => artifact(`@openzeppelin/contracts/build/contracts/${name}`);

export const COIN = 10n ** 18n;
export const FEE = 3000;
export const PRICE_OF_ONE = 2n ** 96n;
export const NEVER = 2n ** 40n;

/** `contract.method(...args)` is a call, as `{ from, to, data }`. */
export function contractAt(to, { abi }, from) {
  const call = (functionName, args) => ({ from, to, data: encodeFunctionData({ abi, functionName, args }) });
  return new Proxy({}, { get: (_, name) => (name === 'address' ? to : (...args) => call(name, args)) });
}

/** `create` gives a contract, and adds to `creations` the transaction that makes it. These must be the sender's first. */
export function deployer(from) {
  const creations = [];
  const create = (compiled, args = [], library = undefined) => {
    const bytecode = `0x${compiled.bytecode.replace(/^0x/, '').replace(/__\$\w+\$__/g, library?.address.slice(2))}`;
    const nonce = BigInt(creations.push({ data: encodeDeployData({ abi: compiled.abi, bytecode, args }) }) - 1);
    return contractAt(getContractAddress({ from, nonce }).toLowerCase(), compiled, from);
  };
  return { create, creations };
}

/** The V3 path through these tokens. */
export function pathOf(tokens) {
  const parts = tokens.flatMap((token) => [FEE, token]).slice(1);
  return encodePacked(
    parts.map((part) => (part === FEE ? 'uint24' : 'address')),
    parts,
  );
}
