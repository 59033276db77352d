import { getOrAdd } from './collections.js';

const formats = new Map<number | undefined, Intl.NumberFormat>();

/** A number for people to read, as in 12,300. Making a format is slow, so each is made once. */
export function figure(value: number | bigint, maximumSignificantDigits?: number): string {
  const make = () => new Intl.NumberFormat('en-US', { maximumSignificantDigits });
  return getOrAdd(formats, maximumSignificantDigits, make).format(value);
}
