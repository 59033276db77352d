// The fees of a block, from its parent's header.

import type { HeaderFields } from '../../chain/header.js';
import { BLOB_SCHEDULES } from '../../chain/rules/descriptions.js';
import { baseFeeAfter, blobBaseFee, type Rules } from '../../chain/rules/fork-rules.js';
import { reaches } from '../../chain/rules/forks.js';
import { descriptionOf } from '../../chain/rules/schedule.js';
import { BLOB_GAS } from '../validity.js';

/** The target and the most blobs of a block, by the update fraction that Ethereum pairs with them. */
const BLOB_COUNTS = new Map(Object.values(BLOB_SCHEDULES).map((counts) => [counts.fraction, counts]));
/** EIP-7918: a blob costs at least as much as this much gas. */
const BLOB_RESERVE_GAS = 2n ** 13n;

const isParlia = ({ chainId, quirks }: Rules): boolean =>
  descriptionOf(chainId)?.parlia === true || quirks.noCodeAtCoinbase === true;

/** BSC keeps its base fee at zero. */
export const nextBaseFee = (rules: Rules, parent: HeaderFields): bigint =>
  isParlia(rules) ? 0n : baseFeeAfter(parent);

/** EIP-4844. Undefined where it depends on a blob schedule that is not known. */
export function nextExcessBlobGas(rules: Rules, parent: HeaderFields): bigint | undefined {
  const [excess, used] = [BigInt(parent.excessBlobGas ?? 0), BigInt(parent.blobGasUsed ?? 0)];
  if (excess + used === 0n) return 0n;
  const counts = isParlia(rules) ? undefined : BLOB_COUNTS.get(rules.blobFraction ?? 0n);
  const price = blobBaseFee({ ...rules, header: parent });
  if (!counts || price === undefined) return undefined;
  const { target, most } = counts;
  if (excess + used < target * BLOB_GAS) return 0n;
  const isCheap = BLOB_RESERVE_GAS * BigInt(parent.baseFeePerGas ?? 0) > BLOB_GAS * price;
  return (
    excess + (isCheap && reaches(rules.fork, 'osaka') ? (used * (most - target)) / most : used - target * BLOB_GAS)
  );
}
