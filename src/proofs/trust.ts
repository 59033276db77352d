/** Why a header is taken to be the chain's, weakest first: an export, one node or two said so, or the user gave its hash. */
export const HEADER_TRUSTS = ['export', 'provider', 'two-providers', 'expected-hash'] as const;
export type HeaderTrust = (typeof HEADER_TRUSTS)[number];

export const isWeaker = (trust: HeaderTrust, than: HeaderTrust): boolean =>
  HEADER_TRUSTS.indexOf(trust) < HEADER_TRUSTS.indexOf(than);
