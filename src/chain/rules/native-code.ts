import type { Address, Hex } from '../hex.js';
import { LOW_ADDRESSES, type NativeCode } from './descriptions.js';

/** The native code that calls to this address are routed to. */
export function nativeAt(native: readonly NativeCode[], address: Address): NativeCode | undefined {
  return native.find(({ addresses }) => addresses?.some((prefix) => address.startsWith(prefix)));
}

/** The native code that an account's stored code stands for. */
export function nativeBehind(native: readonly NativeCode[], stored: Hex): NativeCode | undefined {
  return native.find(({ code, codePrefix }) => code?.includes(stored) || (codePrefix && stored.startsWith(codePrefix)));
}

export const isLowAddress = (address: Address): boolean =>
  address >= LOW_ADDRESSES.first && address <= LOW_ADDRESSES.last;
