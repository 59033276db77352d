// From one validator set to the next. A set is believed only once the one before has finalized the header that names it.
import { VerificationError } from '../../../chain/errors.js';
import type { Header } from '../../../chain/header.js';
import { type Attestation, readExtraData, unknownRules, type ValidatorSet } from './extra-data.js';
import { missingHeader, type NodeHeaders } from './node-headers.js';
import { finalizes, nextEpoch, nextSwitch, speaksFor, votersOf } from './rules.js';
import { type TrustedSet, withSet } from './trusted-set.js';
import { assertVotes } from './votes.js';

/** The votes that finalize a block are in its grandchild at the earliest. */
export const CARRIER_DISTANCE = 2;

/** The attestations in the headers that could finalize block `first` or a later one, up to header `last` or the node's newest. */
export async function* attestationsFor(chainId: number, node: NodeHeaders, first: number, last: number) {
  for (let number = first + CARRIER_DISTANCE; number <= last; number++) {
    const header = await node.at(number);
    if (!header) return;
    const { attestation } = readExtraData(chainId, header);
    if (attestation) yield attestation;
  }
}

/** The header that verified votes finalize. A `likely` one spares the request. */
export async function sourceOf({ source }: Attestation, node: NodeHeaders, likely?: Header): Promise<Header> {
  const header = likely?.hash === source.hash ? likely : await node.withHash(source.hash);
  if (!header) throw missingHeader(source.number);
  if (header.number !== source.number) throw unknownRules(header.number, `its votes call it block ${source.number}`);
  return header;
}

function setOf(chainId: number, header: Header): ValidatorSet {
  const { set } = readExtraData(chainId, header);
  if (!set) throw unknownRules(header.number, 'it begins an epoch, but names no validators');
  return set;
}

/** Usually two headers and one signature. */
export async function nextTrustedSet(chainId: number, node: NodeHeaders, trusted: TrustedSet): Promise<TrustedSet> {
  const [number, firstTarget] = [nextEpoch(chainId, trusted.set), nextSwitch(chainId, trusted.set)];
  const header = await node.at(number);
  if (!header) throw missingHeader(number);
  const claimed = setOf(chainId, header);
  for await (const votes of attestationsFor(chainId, node, number, nextEpoch(chainId, claimed))) {
    if (!finalizes(votes) || votes.source.number < number) continue;
    // If nothing was finalized before the switch, the old validators can still vouch as members of the new set.
    const isLate = votes.target.number >= firstTarget;
    if (isLate && !speaksFor(trusted.set, votersOf(votes, claimed), trusted.known)) continue;
    await assertVotes(votes, isLate ? claimed : trusted.set);
    const final = await node.ancestorOf(await sourceOf(votes, node, header), number);
    if (final.hash === header.hash) return withSet(trusted, claimed, Math.max(trusted.floor, firstTarget - 1));
    throw replacedBlock(header, final);
  }
  throw new VerificationError(
    'unproven_validators',
    `Block ${number} names new validators, and the node shows no votes of the trusted ones that finalize it. Use another node. If finality had stalled there, give --trusted-hash with a later block.`,
  );
}

export function replacedBlock(given: Header, final: Header): VerificationError {
  return new VerificationError(
    'wrong_block',
    `The node gives ${given.hash} as block ${given.number}, but the validators finalized ${final.hash}. Use another node.`,
  );
}
